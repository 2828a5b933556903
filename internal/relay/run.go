// Package relay is what yarngate-am does: it stands between an application master and its cluster.
//
//	AM ─ SOCKS ─ hrpc ─ AM's adapter ─┬─ master ─ cluster's adapter ─ hrpc ─ ResourceManager
//	                                  └─ nodes ── cluster's adapter ─ hrpc ─ NodeManagers
//
// The AM gets tokens that are good only here. The relay needs nothing of the gateway once it has started.
//
// It runs beside the container's processes, and not among them. An NM adds up the virtual memory of a container's
// process tree, and a Go program reserves over a gigabyte that it never uses. start.sh sets it apart.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	tokenFileVariable = "HADOOP_TOKEN_FILE_LOCATION" //nolint:gosec // a name
)

type relay struct {
	*relayplan.Plan
	log      *slog.Logger
	fail     context.CancelCauseFunc // ends the container
	user     string
	attempt  *yarnpb.ApplicationAttemptId
	password []byte        // of every token that the AM is given
	kept     *yarnpb.Token // the AM's real token, if it was left that
	release  *schemas.Release
	cluster  func() *translators.Adapter
	am       atomic.Pointer[translators.Adapter] // for the releases that the AM could be; nil until it has called
	book     *book
	master   *master
	arguments
	job    *schemas.Release // the oldest that the AM could be, before it has called
	folder string           // the container's
}

// arguments are what start.sh tells of the container that the relay serves.
type arguments struct {
	process   int  // the container's first, which becomes the AM's command
	hadoop    int  // the line of the AM's jars, as [schemas.Feature.Since] gives one; 0 if it is not known
	oldEngine bool // its workers need the agent
	logDir    string
}

func readArguments(words []string) (c arguments, err error) {
	if len(words) != 4 {
		return c, errors.New("the gateway adds this program to jobs, and it is not run by hand")
	}
	c.oldEngine = words[2] == "1"
	c.logDir = words[3]
	c.hadoop, _ = strconv.Atoi(words[1])
	c.process, err = strconv.Atoi(words[0])
	return c, err
}

// Run serves an AM until it has ended, and returns an exit code. If the relay fails, the container ends too,
// and the cause is the first line of its stderr.
func Run(words []string) int {
	c, err := readArguments(words)
	if err == nil {
		err = run(c)
	}
	if err == nil {
		return 0
	}
	cause := "yarngate-am: " + strings.Join(strings.Fields(err.Error()), " ") + "\n"
	fmt.Fprint(os.Stderr, cause)
	if c.logDir != "" {
		prepend(filepath.Join(c.logDir, "stderr"), cause)
	}
	return 1
}

// prepend does what it can: the cause has also gone to the NM.
func prepend(path, line string) {
	file, err := os.Create(path + ".new")
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.WriteString(line)
	if earlier, err := os.Open(path); err == nil {
		defer earlier.Close()
		_, _ = file.ReadFrom(earlier)
	}
	_ = os.Rename(file.Name(), path)
}

func run(c arguments) error {
	leaveSession()
	plan, err := relayplan.Read(os.Getenv(relayplan.Variable))
	if err != nil {
		return err
	}
	logPath := filepath.Join(c.logDir, "yarngate-am.log")
	logFile, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640) //nolint:gosec // the NM serves logs by its group
	if err != nil {
		return err
	}
	defer logFile.Close()
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	r := &relay{
		Plan: plan, arguments: c, fail: fail, user: os.Getenv("USER"), password: []byte(rand.Text()),
		log: slog.New(slog.NewTextHandler(logFile, nil)),
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	shownID, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	if err := endWithThisProcess(c.process); err != nil {
		return fmt.Errorf("the container cannot be tied to its relay: %w", err)
	}
	if err := r.steer(listener.Addr().String()); err != nil {
		return err
	}
	go r.listen(ctx, listener)
	r.log.Info("started", "cluster", r.Cluster, "release", r.Release, "pid", os.Getpid())
	fmt.Println(shownID) // start.sh waits for this line
	go r.cluster()       // while the AM's JVM starts
	go func() {
		awaitEnd(c.process)
		fail(errEnded)
	}()
	<-ctx.Done()
	if cause := context.Cause(ctx); !errors.Is(cause, errEnded) {
		return cause
	}
	return nil
}

var errEnded = errors.New("the AM has ended")

var containerName = regexp.MustCompile(`^container_(?:e\d+_)?((\d+)_(\d+)_(\d+)_(\d+))$`)

// prepare writes the AM's token file. It returns the container's id as the AM is to see it.
func (r *relay) prepare(ctx context.Context) (shownID string, err error) {
	if r.release, err = schemas.Embedded().Find(r.Release); err != nil {
		return "", err
	}
	if r.job, err = schemas.Embedded().Find(r.Job); err != nil {
		return "", err
	}
	if r.folder, err = os.Getwd(); err != nil {
		return "", err
	}
	r.cluster = sync.OnceValue(func() *translators.Adapter { return translators.NewMaster(r.release) })
	host := os.Getenv("NM_HOST")
	for i, scheduler := range r.Schedulers {
		if strings.HasPrefix(scheduler, ":") {
			r.Schedulers[i] = host + scheduler
		}
	}

	shownID = cmp.Or(os.Getenv("CONTAINER_ID"), os.Getenv("AM_CONTAINER_ID"))
	parts := containerName.FindStringSubmatch(shownID)
	if parts == nil {
		return "", fmt.Errorf("CONTAINER_ID is %.100q, which is not a container's id", shownID)
	}
	number := func(i int) int64 {
		value, _ := strconv.ParseInt(parts[i], 10, 64) // they are digits
		return value
	}
	application := yarn.AppID{Timestamp: number(2), Number: int32(number(3))}
	r.attempt = &yarnpb.ApplicationAttemptId{ApplicationId: application.Proto(), AttemptId: new(int32(number(4)))}
	r.book = newBook(r.password, containerKey{r.attempt.GetAttemptId(), number(5)})
	if !r.readsEpochs(r.job) {
		shownID = "container_" + parts[1]
	}

	// An RM before 2.10 starts an AM wherever it likes, also on a node that has joined since the job was sent.
	if host != "" && !r.satisfies(ctx, host) {
		return "", fmt.Errorf("the AM was started on %s, which does not satisfy the job's constraint", host)
	}
	token, tokens, err := r.swapToken(os.Getenv(tokenFileVariable))
	if err != nil {
		return "", err
	}
	r.master = newMaster(ctx, r, token)
	return shownID, os.WriteFile(relayplan.TokenFile, tokens, 0o600)
}

// readsEpochs tells whether the AM is known to keep a container's whole id. Its jars say more than its client's release,
// or than its own calls, both of which look alike from 2.2 to 2.7.
func (r *relay) readsEpochs(atLeast *schemas.Release) bool {
	if r.hadoop > 0 {
		return r.hadoop >= schemas.Epochs.Since()
	}
	return atLeast.Has(schemas.Epochs)
}

// steer has the agent send the AM's calls for the scheduler and the NMs to this address.
func (r *relay) steer(address string) error {
	pins := "relay=" + address + "\n"
	if !r.job.Has(schemas.AlwaysTokens) {
		// With Kerberos on, an alpha would look for tokens that later RMs do not give. The relay holds the real ones.
		pins += "set.hadoop.security.authentication=simple\n"
	}
	file, err := os.OpenFile(launchedit.PinsFile, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(pins)
	return errors.Join(err, file.Close())
}
