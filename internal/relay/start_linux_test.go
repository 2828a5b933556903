package relay

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
)

// status returns the fields of /proc/PID/stat from the state on, or nil.
func status(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
}

func awaitGone(t *testing.T, pid int) {
	t.Helper()
	check(t, proc.Until(t.Context(), "the relay's end", func() error {
		if fields := status(pid); len(fields) > 0 && fields[0] != "Z" {
			return fmt.Errorf("its state is %s", fields[0])
		}
		return nil
	}))
}

// An NM charges a container for its first process's descendants, and for the orphans in that process's session.
func TestTheRelayIsNoPartOfTheContainersTree(t *testing.T) {
	a := startAM(t, self, nowhere)
	relay := a.relayPID()
	const parent, session = 1, 3
	if fields := status(relay); fields[parent] == fmt.Sprint(a.PID()) || fields[session] != fmt.Sprint(relay) {
		t.Errorf("the container is %d, and the relay %d has the parent %s and the session %s", a.PID(), relay,
			fields[parent], fields[session])
	}
	check(t, proc.Until(t.Context(), "the container's first process to be the AM's command", func() error {
		command := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", a.PID()))))
		if !strings.HasPrefix(command, "sleep") {
			return fmt.Errorf("it is %.100q", command)
		}
		return nil
	}))
	a.Kill()
	awaitGone(t, relay)
}

func TestOutputAndTheExitCodeAreTheAMsOwn(t *testing.T) {
	c := startContainer(t, staged(self), nowhere, `echo out \$host \$log; echo err >&2; exit 7`, "host=mine", "log=too")
	expect(t, fmt.Sprint(c.Wait(t.Context()))+c.Output(), "exit status 7", "out mine too\n", "err")
	awaitGone(t, c.relayPID())
}

func TestAnAMDoesNotOutliveItsRelay(t *testing.T) {
	a := startAM(t, self, nowhere)
	check(t, syscall.Kill(a.relayPID(), syscall.SIGKILL))
	expect(t, fmt.Sprint(a.Wait(t.Context())), "signal: I/O possible")
}

// fails checks how a container has ended, and the first line of its stderr.
func fails(c *container, end, want string) {
	c.t.Helper()
	err := c.Wait(c.t.Context())
	line, _, _ := strings.Cut(c.read("stderr"), "\n")
	expect(c.t, fmt.Sprint(err, " ", line), end+" yarngate-am: ", want)
	expect(c.t, c.Output(), line, "!the AM ran")
}

func TestAFailureIsTheFirstLineOfStderr(t *testing.T) {
	constrained := relayplan.Plan{Schedulers: nowhere.Schedulers, Rule: onlyOn("steady*")}
	for variable, want := range map[string]string{
		"HOSTTYPE=sparc":                   "this node is sparc",
		relayplan.Variable + "=":           "is not set",
		relayplan.Variable + "=AAAA":       "cannot be read",
		"CONTAINER_ID=x":                   "not a container's id",
		"NM_HOST=spot1":                    "started on spot1, which does not satisfy",
		tokenFileVariable + "=/missing":    "no such file",
		tokenFileVariable + "=/etc/passwd": "not a whole token file",
		tokenFileVariable + "=/dev/null":   "has no YARN_AM_RM_TOKEN",
	} {
		fails(startContainer(t, staged(self), constrained, "echo the AM ran", variable), "exit status 1", want)
	}
	fails(startContainer(t, staged("/etc/passwd"), nowhere, "echo the AM ran"), "exit status 1", "did not start")

	ancient := startAM(t, self, nowhere)
	conn := ancient.connect(nowhere.Schedulers[0])
	must(conn.Write([]byte("hrpc\x05\x50\x00")))
	conn.Close()
	fails(ancient.container, "I/O possible", "client version 5")
	expect(t, ancient.read("stderr"), "\nearlier\n")

	web := &peer{address: listen(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
	})}
	misled := startAM(t, self, relayplan.Plan{Schedulers: []string{web.address}})
	misled.call(web, yarn.RegisterApplicationMaster, "")
	fails(misled.container, "I/O possible", "is not the scheduler")
}

// skipSleeps returns a variable under which the start script's `sleep` moves bash's clock on by half the patience,
// and takes no time. So a fetch is repeated and given up at once, and yet no try has to be quick.
func skipSleeps(t *testing.T, patience int) string {
	const form = `command() { if [[ $2 == sleep ]]; then ((SECONDS += %d)); else builtin command "$@"; fi; }`
	path := filepath.Join(t.TempDir(), "bash_env")
	check(t, os.WriteFile(path, fmt.Appendf(nil, form, patience/2+1), 0o600))
	return "BASH_ENV=" + path
}

func TestTheRelayIsFetchedAndChecked(t *testing.T) {
	required := relayplan.Need{Required: true}
	source := serving(t, self)
	source.Patience = int(proc.Patience.Seconds())
	c := startContainer(t, start{need: required, source: source}, nowhere, `echo \$CONTAINER_ID`, "PATH=/nowhere")
	expect(t, fmt.Sprint(c.Wait(t.Context()))+c.Output(), "<nil>container_5_0006_01_000001")

	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	for _, failure := range []struct {
		gateway, hash, want string
		patience            int
	}{
		{gateway: proc.FreeAddress(), want: "Connection refused; set `advertise`"},
		{gateway: silent, patience: 1, want: "no answer in 1 s"},
		{hash: "unknown", want: "it answers 404 Not Found"},
		{hash: "damaged", want: "does not have the SHA-256 damaged"},
	} {
		t.Run(failure.want, func(t *testing.T) {
			t.Parallel()
			broken := relayplan.Source{
				Gateway:  cmp.Or(failure.gateway, source.Gateway),
				Patience: cmp.Or(failure.patience, source.Patience),
				Hashes:   map[string]string{runtime.GOARCH: cmp.Or(failure.hash, source.Hashes[runtime.GOARCH])},
			}
			clock := skipSleeps(t, broken.Patience)
			stops := startContainer(t, start{need: required, source: broken}, nowhere, "echo the AM ran", clock)
			wanted := start{need: relayplan.Need{Wanted: true}, source: broken}
			goesOn := startContainer(t, wanted, nowhere, `echo \$CONTAINER_ID`, clock)
			fails(stops, "exit status 1", "cannot fetch the relay from the gateway at "+broken.Gateway)
			expect(t, stops.read("stderr"), failure.want)
			expect(t, fmt.Sprint(goesOn.Wait(t.Context()))+goesOn.Output(), "<nil>", failure.want, "container_e17_")
		})
	}
}

// jarOf returns a class path with a release's jar on it.
func jarOf(t testing.TB, release string) string {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "hadoop-yarn-api-"+release+".jar"), nil, 0o600))
	return "'/missing/hadoop-yarn-api-1.0.jar:" + dir + "/*'"
}

func TestTheAMsJarsDecideWhereTheNeedIsNotKnown(t *testing.T) {
	const oldEngine = "<name>rpc.engine.x.ClientNamenodeProtocolPB</name>" +
		"<value>org.apache.hadoop.ipc.ProtobufRpcEngine"
	for _, c := range []struct {
		need              relayplan.Need
		release, settings string
		relayed           bool
	}{
		{relayplan.Need{Before: 206}, "2.2.0", "", true},
		{relayplan.Need{Before: 206}, "2.5.0-cdh5.3.0", "", true},
		{relayplan.Need{Before: 206}, "2.6.5", "", false},
		{relayplan.Need{Before: 206}, "2.10.2", "", false},
		{relayplan.Need{Before: 206}, "unknown", "", false},
		{relayplan.Need{Since: 209}, "3.4.2", "", true},
		{relayplan.Need{Since: 209}, "2.8.5", "", false},
		{relayplan.Need{OldEngine: true}, "3.4.2", oldEngine + "</value>", true},
		{relayplan.Need{OldEngine: true}, "3.4.2", oldEngine + "2</value>", false},
		{relayplan.Need{OldEngine: true}, "2.10.2", oldEngine + "</value>", false},
	} {
		how := start{need: c.need, binary: self}
		dir, launcher := prepareContainer(t, how, nowhere, "cat .yarngate/pins", "CLASSPATH="+jarOf(t, c.release))
		check(t, os.WriteFile(filepath.Join(dir, "job.xml"), []byte(c.settings), 0o600))
		if pins := string(must(launcher.Output())); strings.Contains(pins, "relay=") != c.relayed {
			t.Errorf("%+v: its pins are %q", c, pins)
		}
	}
}

func TestAnAMLosesNothingByARelayThatItMayNotNeed(t *testing.T) {
	const command = `echo \$CONTAINER_ID; cat .yarngate/pins; grep -ac 'the real password' \$HADOOP_TOKEN_FILE_LOCATION`
	for binary, want := range map[string][]string{
		self:          {"container_5_", "relay="},
		"/etc/passwd": {"did not start", "container_e17_", "!relay="},
	} {
		c := startContainer(t, start{need: relayplan.Need{Wanted: true}, binary: binary}, nowhere, command)
		expect(t, fmt.Sprint(c.Wait(t.Context()))+c.Output(), append(want, "<nil>", "\n1\n")...)
	}
}
