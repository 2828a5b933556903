package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// lookUp runs a JVM with the agent on a release's jars, as an NM would. Keys are given without "yarn.resourcemanager.".
func lookUp(t *testing.T, release, launcher string, pins launchedit.Pins, keys string) string {
	const rm = "yarn.resourcemanager."
	am := &yarnpb.ContainerLaunchContext{Command: []string{launcher, hadoop.ContainerJava, "Lookup"}}
	for key := range strings.FieldsSeq(keys) {
		am.Command = append(am.Command, rm+key)
	}
	launchedit.Wrap(am, launchedit.AddAgent(am, pins)+"exec")
	container := exec.Command("bash", "-c", `exec /bin/bash -c "`+strings.Join(am.GetCommand(), " ")+`"`)
	container.Dir = t.TempDir()
	container.Env = append(os.Environ(), "NM_HOST=node7", "CLASSPATH="+Must(hadoop.Lookup(t.Context(), release))(t))
	output, err := container.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return strings.ReplaceAll(string(output), rm, "")
}

var pairPins = launchedit.Pins{
	Schedulers: []string{"rm1:30", "rm2:30"}, Webs: []string{"rm1:88", "rm2:88"}, RMs: []string{"rm1:8032", "rm2:8032"},
	Admins: []string{"rm1:33", "rm2:33"},
}

func TestTheAgentPinsSettingsThatAreMadeInCode(t *testing.T) {
	needHadoop(t)
	for _, release := range releases() {
		seen := lookUp(t, release, "java", pairPins,
			"scheduler.address=own:30 ha.enabled=false scheduler.address ha.enabled scheduler.address.yarngate1")
		answers, handedOn, _ := strings.Cut(seen, "handed on:")
		WantText(t, answers, "scheduler.address is rm1:30\n", "ha.enabled is true\n",
			"scheduler.address.yarngate1 is rm2:30\n")
		WantText(t, handedOn, "own:30", "false")
		WantNoText(t, handedOn, "rm1")
		WantNoText(t, seen, "JAVA_TOOL_OPTIONS", "yarngate: ", "VM warning")
	}
}

func TestTheAgentSendsAJobsOwnCallsToTheGateway(t *testing.T) {
	needHadoop(t)
	single := launchedit.Pins{Schedulers: []string{":8049"}, RMs: []string{"rm1:8032"}}
	reached := pairPins
	unreached := pairPins
	loopback := pairPins
	reached.Gateway = silentServer(t)
	unreached.Gateway = proc.FreeAddress()
	loopback.Unusable = []string{"127.0.0.1:1"}
	for _, c := range []struct {
		name string
		pins launchedit.Pins
		keys string
		want []string
	}{
		{"no address", reached, "address.yarngate1", []string{"is " + reached.Gateway}},
		{
			"a gateway that the node cannot reach", unreached, "address.yarngate1",
			[]string{"is rm2:8032", "cannot be reached"},
		},
		{
			"a gateway on another host's loopback", loopback, "address=127.0.0.1:1 address.yarngate1",
			[]string{"is rm2:8032"},
		},
		{
			"the other addresses of our ids", pairPins, "hostname.yarngate1 admin.address.yarngate1",
			[]string{"is rm2\n", "is rm2:33\n"},
		},
		{
			"a node's settings", reached,
			"ha.enabled=true ha.rm-ids=a,b hostname.a=rm1 hostname.b=rm2 address.yarngate0",
			[]string{"is " + reached.Gateway},
		},
		{"some other cluster", reached, "address=elsewhere:32 address.yarngate1", []string{"is elsewhere:32"}},
		{
			"three replicas", pairPins,
			"ha.enabled=true ha.rm-ids=a,b,c address.a=g1:1 address.b=g2:1 address.c=g3:1 ha.rm-ids " +
				"address.yarngate2 scheduler.address.yarngate2",
			[]string{"is yarngate0,yarngate1,yarngate2\n", "is g3:1\n", "is rm1:30\n"},
		},
		{
			"replicas before one RM", single,
			"ha.enabled=true ha.rm-ids=a,b address.b=g2:1 ha.rm-ids address.b scheduler.address.b",
			[]string{"is a,b\n", "is g2:1\n", "is node7:8049\n"},
		},
	} {
		t.Run(c.name, func(t *testing.T) { WantText(t, lookUp(t, "3.4.2", "java", c.pins, c.keys), c.want...) })
	}
}

// An AM may copy its environment to workers, whose JVMs would not start without the agent's file.
func TestAScriptsJVMHasTheAgentAndDoesNotHandItOn(t *testing.T) {
	needHadoop(t)
	WantText(t, lookUp(t, "2.7.7", "cd /; java", pairPins, "scheduler.address"),
		"scheduler.address is rm1:30\n", "its environment: null\n")
	WantText(t, lookUp(t, "2.7.7", `JAVA_TOOL_OPTIONS+=' -ea'; java`, pairPins, "scheduler.address"),
		"its environment: -ea\n")
}

func TestTheAgentWorksUnderASecurityManager(t *testing.T) {
	needHadoop(t)
	grants := ""
	for entry := range strings.SplitSeq(Must(hadoop.Lookup(t.Context(), "3.4.2"))(t), ":") {
		grants += `grant codeBase "file:` + entry + `" { permission java.security.AllPermission; };` + "\n"
	}
	policy := filepath.Join(t.TempDir(), "policy")
	Check(t, os.WriteFile(policy, []byte(grants), 0o600))
	java := "java -Djava.security.manager -Djava.security.policy=" + policy
	WantText(t, lookUp(t, "3.4.2", java, pairPins, "scheduler.address"), "scheduler.address is rm1:30\n")
}
