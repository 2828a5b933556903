// Package relay is what yarngate-am does: it stands between an application master and its cluster.
//
//	AM ─ SOCKS ─ hrpc ─ AM's adapter ─┬─ amrmProxy ─ cluster's adapter ─ hrpc ─ ResourceManager
//	                                  └─ callNode ── cluster's adapter ─ hrpc ─ NodeManagers
//
// The AM gets local tokens, which only the relay accepts. The relay needs nothing of the gateway once it has started.
//
// It runs outside the container's process tree, because an NM adds up the virtual memory of that tree, and a Go program
// reserves over a gigabyte that it never uses. The script in package relayplan starts it that way.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const tokenFileVariable = "HADOOP_TOKEN_FILE_LOCATION" //nolint:gosec // a name

type relay struct {
	*relayplan.Plan
	arguments
	log       *slog.Logger
	fail      context.CancelCauseFunc // ends the container
	user      string
	folder    string // the container's working directory
	attempt   *yarnpb.ApplicationAttemptId
	password  []byte        // of every local token
	realToken *yarnpb.Token // set if the AM has kept its real token, as it does where the relay is optional

	release *schemas.Release // the cluster's
	job     *schemas.Release // the oldest release that the AM could be, as known before it has called
	cluster func() *translators.Adapter
	am      atomic.Pointer[translators.Adapter] // for the releases that the AM could be; nil until it has called

	containers *containerTable
	proxy      *amrmProxy
}

// arguments are what start.sh tells of the container that the relay serves.
type arguments struct {
	process   int  // the id of the container's first process, which becomes the AM's command
	hadoop    int  // the minor line of the AM's jars, as [schemas.Feature.Since] gives one; 0 if it is not known
	oldEngine bool // its settings name the old RPC engine, so its workers need the agent too
	logDir    string
}

func readArguments(words []string) (args arguments, err error) {
	if len(words) != 4 {
		return args, errors.New("the gateway adds this program to jobs, and it is not run by hand")
	}
	args.oldEngine = words[2] == "1"
	args.logDir = words[3]
	args.hadoop, _ = strconv.Atoi(words[1])
	args.process, err = strconv.Atoi(words[0])
	return args, err
}

// Run serves an AM until it has ended, and returns an exit code. If the relay fails, the container ends too,
// and the cause is the first line of its stderr.
func Run(words []string) int {
	args, err := readArguments(words)
	if err == nil {
		err = run(args)
	}
	if err == nil {
		return 0
	}
	cause := "yarngate-am: " + strings.Join(strings.Fields(err.Error()), " ") + "\n"
	fmt.Fprint(os.Stderr, cause)
	if args.logDir != "" {
		prepend(filepath.Join(args.logDir, "stderr"), cause)
	}
	return 1
}

// prepend puts a line at the start of a file. It ignores errors, since the line has also gone to the NM.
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

func run(args arguments) error {
	leaveSession()
	plan, err := relayplan.Read(os.Getenv(relayplan.Variable))
	if err != nil {
		return err
	}
	logPath := filepath.Join(args.logDir, "yarngate-am.log")
	// The NM reads logs through their group.
	logFile, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640) //nolint:gosec // as above
	if err != nil {
		return err
	}
	defer logFile.Close()
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	r := &relay{
		Plan:      plan,
		arguments: args,
		log:       slog.New(slog.NewTextHandler(logFile, nil)),
		fail:      fail,
		user:      os.Getenv("USER"),
		password:  []byte(rand.Text()),
	}
	listener, err := network.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	amVisibleID, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	if err := endWithThisProcess(args.process); err != nil {
		return fmt.Errorf("the container cannot be tied to its relay: %w", err)
	}
	if err := r.addSocksSettings(listener.Addr().String()); err != nil {
		return err
	}
	go r.listen(ctx, listener)
	r.log.Info("started", "cluster", r.Cluster, "release", r.Release, "pid", os.Getpid())
	fmt.Println(amVisibleID) // start.sh waits for this line
	go r.cluster()           // builds the adapter while the AM's JVM starts
	go func() {
		awaitEnd(args.process)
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
func (r *relay) prepare(ctx context.Context) (amVisibleID string, err error) {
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

	amVisibleID = cmp.Or(os.Getenv("CONTAINER_ID"), os.Getenv("AM_CONTAINER_ID"))
	parts := containerName.FindStringSubmatch(amVisibleID)
	if parts == nil {
		return "", fmt.Errorf("CONTAINER_ID is %.100q, which is not a container's id", amVisibleID)
	}
	number := func(i int) int64 {
		value, _ := strconv.ParseInt(parts[i], 10, 64) // they are digits
		return value
	}
	application := yarn.AppID{Timestamp: number(2), Number: int32(number(3))}
	r.attempt = &yarnpb.ApplicationAttemptId{ApplicationId: application.Proto(), AttemptId: new(int32(number(4)))}
	r.containers = newContainerTable(r.password, containerKey{r.attempt.GetAttemptId(), number(5)})
	if !r.readsEpochs(r.job) {
		amVisibleID = "container_" + parts[1]
	}

	// An RM before 2.9 starts an AM wherever it likes, also on a node that has joined since the job was sent.
	if host != "" && !r.satisfies(ctx, host) {
		return "", fmt.Errorf("the AM was started on %s, which does not satisfy the job's constraint", host)
	}
	token, tokens, err := r.swapToken(os.Getenv(tokenFileVariable))
	if err != nil {
		return "", err
	}
	r.proxy = newAMRMProxy(ctx, r, token)
	return amVisibleID, os.WriteFile(relayplan.TokenFile, tokens, 0o600)
}

// readsEpochs tells whether the AM is known to keep a container's whole id. Its jars decide if they are known,
// because a client's submission and an AM's calls look alike from 2.2 to 2.7. Otherwise atLeast, its oldest possible
// release, does.
func (r *relay) readsEpochs(atLeast *schemas.Release) bool {
	if r.hadoop > 0 {
		return r.hadoop >= schemas.Epochs.Since()
	}
	return atLeast.Has(schemas.Epochs)
}

// addSocksSettings has the agent send the AM's calls for the scheduler and the NMs to this address.
func (r *relay) addSocksSettings(address string) error {
	pins := "relay=" + address + "\n"
	if !r.job.Has(schemas.AlwaysTokens) {
		// With Kerberos on, an alpha would look for tokens that later RMs do not give. The relay has the real ones.
		pins += "set.hadoop.security.authentication=simple\n"
	}
	file, err := os.OpenFile(launchedit.PinsFile, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(pins)
	return errors.Join(err, file.Close())
}
