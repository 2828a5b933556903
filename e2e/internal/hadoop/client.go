package hadoop

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/yarngate/yarngate/internal/kdctest"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// A JVM runs one release's own client library, for any number of callers at once.
type JVM struct {
	Release string
	dir     string
	process *proc.Process
	input   io.WriteCloser
	lastID  atomic.Int64
	waiting sync.Map // command id → chan native.Doc
	ended   chan struct{}
}

// StartJVM starts a release's client, with its settings, log and jobs' files in dir.
func StartJVM(ctx context.Context, release, dir string) (*JVM, error) {
	return StartJVMIn(ctx, nil, release, dir)
}

// StartJVMIn is StartJVM in a realm. Its clients need the option "keytab=PATH".
func StartJVMIn(ctx context.Context, kdc *kdctest.KDC, release, dir string) (*JVM, error) {
	lib, err := Fetch(ctx, release)
	if err != nil {
		return nil, err
	}
	driver, err := compile(ctx, "Driver")
	if err != nil {
		return nil, err
	}
	site := Settings{"yarn.resourcemanager.hostname": "127.0.0.1", "yarn.resourcemanager.address": "${rm.address}"}
	err = errors.Join(joinRealm(dir, kdc),
		writeConf(dir, "WARN", map[string]Settings{"yarn-site.xml": site, "core-site.xml": secure(kdc)}),
		writeJobScript(dir))
	if err != nil {
		return nil, err
	}
	j := &JVM{Release: release, dir: dir, ended: make(chan struct{})}
	command := java(dir, []string{driver, lib}, quickStart, "Driver")
	if j.input, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if j.process, err = proc.Start(command, filepath.Join(dir, "client.log")); err != nil {
		return nil, err
	}
	go j.read(answers)
	return j, nil
}

// Stop ends the JVM.
func (j *JVM) Stop() { j.process.Kill() }

func (j *JVM) read(answers io.Reader) {
	defer close(j.ended)
	lines := bufio.NewScanner(answers)
	lines.Buffer(nil, 256<<20)
	for lines.Scan() {
		id, text, _ := strings.Cut(lines.Text(), " ")
		var answer native.Doc
		if err := json.Unmarshal([]byte(text), &answer); err != nil {
			answer = native.Doc{"error": err.Error()}
		}
		if waiter, found := j.waiting.LoadAndDelete(id); found {
			waiter.(chan native.Doc) <- answer
		}
	}
}

// A Client is a YarnClient in a JVM.
type Client struct {
	*JVM
	options string
}

// Client returns a client of the RM at address, or of an HA pair if that is two addresses with a comma.
// An option is "real=NAME" to proxy for user, "token=1" to hold a token, or a Hadoop setting as "key=value".
func (j *JVM) Client(address, user string, options ...string) Client {
	return Client{j, strings.Join(append([]string{"rm=" + address, "user=" + user}, options...), ";")}
}

// Impatient is the options of a client that gives up in seconds, not in a quarter of an hour.
var Impatient = []string{
	"yarn.resourcemanager.connect.max-wait.ms=1000", "yarn.resourcemanager.connect.retry-interval.ms=500",
	"yarn.resourcemanager.connect.max.wait.secs=1", "yarn.resourcemanager.connect.retry_interval.secs=1",
	"yarn.client.application-client-protocol.poll-timeout-ms=15000", "ipc.client.connect.max.retries=1",
}

// run returns a Doc whose "value" is the result. Getters give the names in it, and all scalars are text.
func (c Client) run(ctx context.Context, words ...string) (native.Doc, error) {
	ctx, cancel := context.WithTimeout(ctx, proc.Patience)
	defer cancel()
	id := strconv.FormatInt(c.lastID.Add(1), 10)
	waiter := make(chan native.Doc, 1)
	c.waiting.Store(id, waiter)
	line := []string{id}
	for _, word := range append([]string{c.options}, words...) {
		line = append(line, url.QueryEscape(word))
	}
	if _, err := io.WriteString(c.input, strings.Join(line, " ")+"\n"); err != nil {
		return nil, err
	}
	select {
	case answer := <-waiter:
		if failure := answer.Get("error"); failure != "" {
			return nil, errors.New(failure)
		}
		return answer, nil
	case <-c.ended:
		return nil, fmt.Errorf("the client's JVM ended:\n%s", c.process.Output())
	case <-ctx.Done():
		return nil, fmt.Errorf("%s did not return: %w", words[:2], ctx.Err())
	}
}

// Call calls a method of YarnClient.
func (c Client) Call(ctx context.Context, method string, args ...string) (native.Doc, error) {
	return c.run(ctx, slices.Concat([]string{"call", method}, args)...)
}

// Raw calls a method of the protocol, with its request in protobuf's text format.
func (c Client) Raw(ctx context.Context, method, request string) (native.Doc, error) {
	return c.run(ctx, "raw", method, request)
}

// BecomeMaster makes Raw speak the AM protocol for an unmanaged AM. It fails until the RM has launched that.
func (c Client) BecomeMaster(ctx context.Context, id string) error {
	_, err := c.run(ctx, "master", id)
	return err
}

// Yarn runs a class of the `yarn` command, such as "ApplicationCLI", and returns what it printed.
func (c Client) Yarn(ctx context.Context, class string, args ...string) (string, error) {
	answer, err := c.run(ctx, slices.Concat([]string{"yarn", class}, args)...)
	return answer.Get("value"), err
}
