// Package relay is what yarngate-am does: it runs an application master, and stands between it and its cluster.
//
//	AM ─ SOCKS ─ hrpc ─ AM's adapter ─┬─ master ─ cluster's adapter ─ hrpc ─ ResourceManager
//	       └─ all else, unread        └─ nodes ── cluster's adapter ─ hrpc ─ NodeManagers
//
// The AM gets tokens that are good only here. The relay needs nothing of the gateway once it has started.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const tokenFileVariable, javaOptionsVariable = "HADOOP_TOKEN_FILE_LOCATION", "JAVA_TOOL_OPTIONS" //nolint:gosec // names

type relay struct {
	*Plan
	log      *slog.Logger
	fail     context.CancelCauseFunc // ends the container
	user     string
	attempt  *yarnpb.ApplicationAttemptId
	password []byte // of every token that the AM is given
	release  *schemas.Release
	cluster  func() *translators.Adapter
	am       atomic.Pointer[translators.Adapter] // for the releases that the AM could be; nil until it has called
	book     *book
	master   *master
	// steering is what was added to the AM's environment, by variable. Workers get none of it.
	steering map[string]string
}

// Run runs a command as the AM, and returns its exit code. If the relay fails, the cause is the first line of the container's stderr.
func Run(command []string) int {
	logDir := os.Getenv(logDirVariable)
	code, err := run(command, logDir)
	if err == nil {
		return code
	}
	cause := "yarngate-am: " + strings.Join(strings.Fields(err.Error()), " ") + "\n"
	fmt.Fprint(os.Stderr, cause)
	if logDir != "" {
		prepend(filepath.Join(logDir, "stderr"), cause)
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

func run(command []string, logDir string) (int, error) {
	plan, err := readPlan(os.Getenv(planVariable))
	if err != nil {
		return 0, err
	} else if len(command) == 0 {
		return 0, errors.New("no command is given")
	}
	logFile, err := os.OpenFile(filepath.Join(logDir, "yarngate-am.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o640) //nolint:gosec // the NM serves logs by its group
	if err != nil {
		return 0, err
	}
	defer logFile.Close()
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	r := &relay{Plan: plan, log: slog.New(slog.NewTextHandler(logFile, nil)), fail: fail, user: os.Getenv("USER"), password: []byte(rand.Text())}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	if err := r.prepare(ctx, listener.Addr().String()); err != nil {
		return 0, err
	}
	go r.listen(ctx, listener)
	return r.supervise(ctx, command)
}

var containerName = regexp.MustCompile(`^container_(?:e\d+_)?((\d+)_(\d+)_(\d+)_(\d+))$`)

// prepare changes this process's environment into the AM's, and writes the files that it names.
func (r *relay) prepare(ctx context.Context, address string) (err error) {
	release, badRelease := schemas.Embedded().Find(r.Release)
	job, badJob := schemas.Embedded().Find(r.Job)
	here, lost := os.Getwd()
	if err := cmp.Or(badRelease, badJob, lost); err != nil {
		return err
	}
	name := cmp.Or(os.Getenv("CONTAINER_ID"), os.Getenv("AM_CONTAINER_ID"))
	parts := containerName.FindStringSubmatch(name)
	if parts == nil {
		return fmt.Errorf("CONTAINER_ID is %.100q, which is not a container's id", name)
	}
	number := func(i int) int64 {
		value, _ := strconv.ParseInt(parts[i], 10, 64) // they are digits
		return value
	}
	r.attempt = &yarnpb.ApplicationAttemptId{ApplicationId: yarn.AppID{Timestamp: number(2), Number: int32(number(3))}.Proto(), AttemptId: new(int32(number(4)))}
	if !job.Has(schemas.Epochs) {
		name = "container_" + parts[1]
	}
	r.release, r.cluster = release, sync.OnceValue(func() *translators.Adapter { return translators.NewMaster(release) })
	r.book = newBook(r.password, containerKey{r.attempt.GetAttemptId(), number(5)})

	folder := filepath.Join(here, launch.OverlayFolder)
	token, tokenFile, err := r.swapToken(os.Getenv(tokenFileVariable))
	if err != nil {
		return err
	}
	r.master = newMaster(ctx, r, token)
	own := ""
	if _, err := os.Stat(launch.OverlayFile); err == nil {
		own = "file://" + filepath.Join(here, launch.OverlayFile)
	}
	overlay, options := steer(r.Overlay, address)
	if !job.Has(schemas.AlwaysTokens) { // with Kerberos on, it would look for tokens that later RMs do not give; the relay holds the real ones
		overlay["hadoop.security.authentication"] = "simple"
	}
	r.steering = map[string]string{tokenFileVariable: filepath.Join(folder, "tokens"), javaOptionsVariable: "-Xbootclasspath/a:" + folder + " " + options}
	return errors.Join(
		os.MkdirAll(folder, 0o700),
		os.WriteFile(r.steering[tokenFileVariable], tokenFile, 0o600),
		os.WriteFile(filepath.Join(folder, launch.OverlayFile), []byte(overlay.XML(own)), 0o600),
		os.Setenv(tokenFileVariable, r.steering[tokenFileVariable]),
		os.Setenv(javaOptionsVariable, strings.TrimSpace(r.steering[javaOptionsVariable]+" "+os.Getenv(javaOptionsVariable))),
		os.Setenv("CONTAINER_ID", name), os.Setenv("AM_CONTAINER_ID", name),
		os.Unsetenv(planVariable), os.Unsetenv(logDirVariable),
	)
}

// steer sends the AM's RPC through a SOCKS server. The settings refer to system properties that only the AM's JVM has.
// So where an AM hands its settings on, as Spark's does, workers fall back to plain sockets.
func steer(pins launch.Overlay, address string) (overlay launch.Overlay, javaOptions string) {
	const factory, server, standard = "yarngate.socket.factory", "yarngate.socks.server", "org.apache.hadoop.net.StandardSocketFactory"
	overlay = launch.Overlay{
		"hadoop.rpc.socket.factory.class.default": "${" + factory + "}", factory: standard,
		"hadoop.socks.server": "${" + server + "}",
		// HDFS reads blocks through channels, which a SOCKS socket lacks.
		"hadoop.rpc.socket.factory.class.ClientProtocol": standard,
	}
	maps.Copy(overlay, pins)
	return overlay, "-D" + factory + "=org.apache.hadoop.net.SocksSocketFactory -D" + server + "=" + address
}
