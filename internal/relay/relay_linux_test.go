package relay

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
)

var (
	self    = must(os.Executable())
	nowhere = relayplan.Plan{Schedulers: []string{"127.0.0.1:1"}}
)

func awaitText(c *container, text func() string, part string) {
	c.t.Helper()
	check(c.t, c.Await(c.t.Context(), part, func() error {
		if !strings.Contains(text(), part) {
			return fmt.Errorf("it is not in %q", text())
		}
		return nil
	}))
}

func TestThePortServesOnlyItsAM(t *testing.T) {
	rm := startPeer(t)
	a := startAM(t, self, relayplan.Plan{Schedulers: []string{rm.address}})
	expect(t, a.env, "CONTAINER_ID=container_5_0006_01_000001\n", "AM_CONTAINER_ID=container_5_", "!YARNGATE_AM")
	expect(t, a.read(".yarngate/tokens"), "HDFS_DELEGATION_TOKEN", "!"+realPassword)
	to := hrpc.Peer{Dialect: hrpc.IPC9, Protocol: "P", User: "alice"}
	guess := hrpc.TokenLogin(nil, []byte("guess"), hrpc.AnyProtection)
	expect(t, fmt.Sprint(guess.Dial(t.Context(), a.through(rm.address), to)), "Mismatched response")
	for _, to.Dialect = range []hrpc.Dialect{hrpc.IPC9, hrpc.IPC8} {
		client := must(hrpc.Dial(t.Context(), a.through(rm.address), to))
		expect(t, fmt.Sprint(second(client.Call(t.Context(), yarn.Allocate, nil))),
			"SIMPLE authentication is not enabled")
	}

	if os.Geteuid() != 0 {
		t.Skip("only root can connect as another user")
	}
	const greet = `exec 3<>/dev/tcp/${1/:/\/}; printf '\5\1\0' >&3; head -c 2 <&3 2>/dev/null | wc -c`
	for uid, want := range []string{"2\n", "0\n"} {
		command := exec.Command("bash", "-c", greet, "bash", a.socks)
		command.Dir = "/"
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid)}}
		if output, _ := command.Output(); string(output) != want && (uid == 0 || len(output) > 0) {
			t.Errorf("uid %d read %s bytes", uid, output)
		}
	}
	awaitText(a.container, func() string { return a.read("yarngate-am.log") }, "it belongs to uid 1")
}

func ask(priority, id, count int) string {
	const form = `ask {priority {priority: %d} allocation_request_id: %d resource_name: "*" num_containers: %d} `
	return fmt.Sprintf(form, priority, id, count)
}

func id(number int64) string { return fmt.Sprintf("{app_attempt_id {attemptId: 1} id: %d}", number) }

func given(number int64, priority int, node string) string {
	host, port, _ := net.SplitHostPort(node)
	const form = `allocated_containers {id %s priority {priority: %d} nodeId {host: %q port: %s} ` +
		`container_token {identifier: "c%d" password: "real"}} `
	return fmt.Sprintf(form, id(number), priority, host, port, number)
}

func token(identifier string) string {
	return fmt.Sprintf(`{identifier: %q password: %q} `, identifier, realPassword)
}

func nodeToken(nm *peer, identifier string) string {
	host, port, _ := net.SplitHostPort(nm.address)
	return fmt.Sprintf(`nm_tokens {nodeId {host: %q port: %s} token %s} `, host, port, token(identifier))
}

func startRequest(number int64, context string) string {
	const form = `start_container_request {container_token {identifier: "c%d" password: "" kind: "" service: ""} ` +
		`container_launch_context {%s}}`
	return fmt.Sprintf(form, number, context)
}

func ended(number int64) string {
	return "completed_container_statuses {container_id " + id(number) + "} "
}

func registered(t testing.TB, binary string, plan relayplan.Plan, env ...string) (*am, *peer) {
	rm := startPeer(t)
	plan.Schedulers = []string{proc.FreeAddress(), rm.address}
	plan.Queue = "etl"
	a := startAM(t, binary, plan, env...)
	expect(t, a.call(rm, yarn.RegisterApplicationMaster, `host: "h"`), `queue:"etl"`)
	return a, rm
}

func TestRequestIDsAreEmulatedInTheAMsOrderOfPriority(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{Release: "2.7.7"})
	heard := rm.will("response_id: 1 " + given(2, 131073, "h:1") + given(3, 65536, "h:1") + given(4, 999999, "h:1"))
	reply := a.call(rm, yarn.Allocate, ask(1, 70, 1)+ask(1, 71, 1)+ask(0, -1, 1))
	expect(t, heard(), "priority:131072", "priority:131073", "priority:65536", "!allocation_request_id")
	expect(t, reply, "priority:{priority:1} container_token:{identifier:\"c2\"", "allocation_request_id:71",
		"allocation_request_id:-1", "!id:4", `!"real"`)
	if again := a.call(rm, yarn.Allocate, ""); again != reply {
		t.Errorf("a lost reply came again as %s", again)
	}
	heard = rm.will(ended(4) + ended(2))
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1"), "id:2", "!id:4")
	expect(t, heard(), "release:{app_attempt_id:{attemptId:1} id:4}", "response_id:1")

	expect(t, a.call(rm, yarn.Allocate, "response_id: 2 "+ask(40000, 1, 1)),
		"YarnException", "only at priorities from 0 to 32766")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 2 "+ask(1, 72, 1)+"scheduling_requests {allocationRequestId: 1}"),
		"YarnException", `cluster "a" runs Hadoop 2.7.7`, "scheduling_requests")
}

func TestRequestsFromBeforeTheFirstIDKeepTheirPlace(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{Release: "2.7.7"})
	a.call(rm, yarn.Allocate, ask(5, 0, 1))
	heard := rm.will(given(2, 5, "h:1"))
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1 "+ask(1, 1, 1)+ask(5, -1, 2)),
		"priority:{priority:5}", "allocation_request_id:0")
	expect(t, heard(), `priority:5} resource_name:"*" num_containers:0`,
		`priority:393216} resource_name:"*" num_containers:1`, "priority:131072", "priority:393217")
}

func TestARefusedFirstIDMovesNoRequest(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{Release: "2.7.7"})
	a.call(rm, yarn.Allocate, ask(5, 0, 1))
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1 "+ask(40000, 1, 1)), "not at 40000")
	heard := rm.will("")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1 "+ask(50000, 0, 1)), "response_id:2")
	expect(t, heard(), "priority:50000", "!priority:393216")

	// An open request that fits no band keeps ids out each time, and one that is met does not.
	for range 2 {
		expect(t, a.call(rm, yarn.Allocate, "response_id: 2 "+ask(1, 1, 1)), "not at 50000")
	}
	heard = rm.will(given(2, 50000, "h:1"))
	expect(t, a.call(rm, yarn.Allocate, "response_id: 2"), "priority:50000")
	expect(t, heard(), "!ask")
	heard = rm.will("")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 3 "+ask(1, 1, 1)), "response_id:4")
	expect(t, heard(), "priority:131072", "priority:393216")
}

func TestRepeatedRegistrationsAndRefusals(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{PerNode: 1})
	heard := rm.will("response_id: 1 "+given(2, 1, "h:1"), "!refused", "!"+yarn.NotRegisteredException,
		"!already registered", "")
	expect(t, a.call(rm, yarn.RegisterApplicationMaster, `host: "h"`)+heard(),
		`queue:"etl"`, "!registerApplicationMaster")
	a.call(rm, yarn.Allocate, ask(1, 0, 2))
	expect(t, a.call(rm, yarn.Allocate, `response_id: 1 blacklist_request {blacklist_additions: "*"}`), "refused")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1 release "+id(2)), "response_id:2")
	expect(t, strings.Split(heard(), "\n")[4], "response_id:0", "num_containers:1", "!blacklist_additions")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 2 scheduling_requests {}"), "cannot be held to")
}

func TestUpdatesAndPreemptionsHaveTheAMsPriorityAndID(t *testing.T) {
	for _, c := range []struct{ atAM, id, atRM int }{{1, 70, 131072}, {200000, 0, 200000}} {
		a, rm := registered(t, self, relayplan.Plan{Release: "2.8.5"})
		rm.will(given(2, c.atRM, "h:1"))
		a.call(rm, yarn.Allocate, ask(c.atAM, c.id, 1))
		priority := fmt.Sprintf("priority:{priority:%d}", c.atAM)
		container := strings.TrimPrefix(given(2, c.atRM, "h:1"), "allocated_containers")
		for beat := 1; beat <= 2; beat++ {
			rm.will("updated_containers {update_type: INCREASE_RESOURCE container" + container + "}")
			expect(t, a.call(rm, yarn.Allocate, fmt.Sprint("response_id: ", beat)),
				priority, fmt.Sprint("allocation_request_id:", c.id))
		}
		rm.will(fmt.Sprintf("preempt {contract {resource {resource {priority {priority: %d}}}}}", c.atRM))
		expect(t, a.call(rm, yarn.Allocate, "response_id: 3"), priority)
	}
}

func TestANewRMIsToldAllThatIsOutstanding(t *testing.T) {
	const e17, e18 = 17 << 40, 18 << 40
	a, rm := registered(t, self, relayplan.Plan{Rule: onlyOn("127.*"), IneligibleHosts: []string{"unfit"}})
	nm := startPeer(t)
	const plain = `ask {priority {priority: 1} resource_name: "*" num_containers: 3} `
	heard := rm.will("response_id: 1 " + given(e17|2, 1, nm.address) + given(e17|3, 1, "new:1") +
		"am_rm_token " + token("second") + nodeToken(nm, "node"))
	expect(t, a.call(rm, yarn.Allocate, plain+`blacklist_request {blacklist_additions: "bad"}`),
		`"c`+fmt.Sprint(e17|2), `identifier:"node"`, "!new", "!am_rm_token", "!"+realPassword)
	expect(t, heard(), `blacklist_additions:"unfit"`, `blacklist_additions:"bad"`)

	// A refused ask is forgotten. A returned container is asked for again.
	heard = rm.will("!"+yarn.InvalidResourceRequestException, "!"+yarn.NotRegisteredException, "",
		"response_id: 1 "+given(e18|2, 1, nm.address))
	const refused = `response_id: 1 ask {priority {priority: 9} resource_name: "*" num_containers: 1}`
	expect(t, a.call(rm, yarn.Allocate, refused), "InvalidResourceRequestException: the peer's own words")
	const alias = e18 | firstAlias + 1
	expect(t, a.call(rm, yarn.Allocate, "response_id: 1"), "response_id:2", fmt.Sprint("id:", alias))
	calls := strings.Split(heard(), "\n")
	expect(t, calls[2], `registerApplicationMaster host:"h"`)
	expect(t, calls[3], "response_id:0", "num_containers:2", `"unfit"`, `"bad"`, `"new"`, fmt.Sprint("id:", e17|3),
		"!priority:9")
	expect(t, fmt.Sprint(rm.logins), "[first second]")

	// An old AM sends back only the low bits of an id.
	heard = nm.will("succeeded_requests " + id(e18|2))
	expect(t, a.call(nm, yarn.StopContainers, "container_id "+id(firstAlias+1)+" container_id "+id(2)),
		fmt.Sprint("id:", alias))
	expect(t, heard()+fmt.Sprint(nm.logins), fmt.Sprint("id:", e18|2), fmt.Sprint("id:", e17|2), "[node]")
	expect(t, a.call(nm, yarn.StopContainers, "container_id "+id(77)), "was not given")
	// With that node's token, it may ask about its own container.
	own := &am{
		container: a.container,
		socks:     a.socks,
		token:     proto.CloneOf(a.token),
		clients:   map[string]*hrpc.Client{},
	}
	own.token.Identifier = []byte("node")
	heard = nm.will("")
	own.call(nm, yarn.GetContainerStatuses, "container_id "+id(e17|1))
	expect(t, heard(), fmt.Sprint("id:", e17|1))

	// An RM goes away again between the registration and the first heartbeat.
	rm.will("!"+yarn.NotRegisteredException, "", "!"+yarn.NotRegisteredException, "", ended(e17|2), ended(e17|2),
		"!"+yarn.AttemptNotFoundException, "!"+yarn.AttemptNotFoundException)
	expect(t, a.call(rm, yarn.Allocate, "response_id: 2"), "completed")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 3"), "!completed")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 4"), "AM_SHUTDOWN")
	expect(t, a.call(rm, yarn.Allocate, "response_id: 4"), "ApplicationAttemptNotFoundException")

	heard = rm.will("isUnregistered: false", "!"+yarn.NotRegisteredException, "", "isUnregistered: true")
	expect(t, a.call(rm, yarn.FinishApplicationMaster, "")+heard(), "isUnregistered:true", "registerApplicationMaster")
	expect(t, a.read("yarngate-am.log"), "!"+realPassword, "!"+base64.StdEncoding.EncodeToString([]byte(realPassword)),
		"!"+string(a.token.GetPassword()))
}

func TestARefusedHeartbeatLeavesTheBlacklistAsItWas(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{})
	a.call(rm, yarn.Allocate, `blacklist_request {blacklist_additions: "bad"}`)
	const change = `response_id: 1 blacklist_request {blacklist_additions: "other" blacklist_removals: "bad"}`
	rm.will("!" + yarn.InvalidResourceRequestException)
	expect(t, a.call(rm, yarn.Allocate, change), "InvalidResourceRequestException")
	heard := rm.will("")
	a.call(rm, yarn.Allocate, "response_id: 1")
	expect(t, heard(), "allocate", "!bad", "!other")
}

func TestWorkersGetThePlanAndNothingOfTheRelaysOwn(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{
		Release:       "2.2.0",
		PerNode:       1,
		KnowsRuntimes: true,
		RuntimeType:   "box",
		Runtime:       launch.Preparation{Wrapper: "box", Env: map[string]string{"IMAGE": "a"}},
		Workers:       launchedit.Plan{Env: map[string]string{"SITE": "here"}},
	})
	nm := startPeer(t)
	rm.will(given(2, 0, nm.address) + given(3, 0, nm.address) + nodeToken(nm, "n"))
	expect(t, a.call(rm, yarn.Allocate, ""), `"c2"`, `!"c3"`)
	start := func(extra string) string {
		context := fmt.Sprintf(`command: "{{JAVA_HOME}}/java" tokens: %q `, a.read(".yarngate/tokens")) + extra
		for line := range strings.Lines(a.env) { // as an AM does that hands on all that it has
			if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name == tokenFileVariable {
				context += fmt.Sprintf("environment {key: %q value: %q}", name, value)
			}
		}
		return a.call(nm, yarn.StartContainers, startRequest(2, context))
	}
	heard := nm.will("")
	start("")
	expect(t, heard(), "${JAVA_HOME}/java", "exec box", `value:"here"`, `password:"real"`, "HDFS_DELEGATION_TOKEN",
		"!.yarngate", "!"+amTokenKind)
	expect(t, start(`environment {key: "IMAGE" value: "b"}`), "sets IMAGE otherwise")
	expect(t, start(`environment {key: "YARN_CONTAINER_RUNTIME_TYPE" value: "docker"}`),
		`a worker asks for the runtime "docker"`)

	heard = rm.will(ended(2), "")
	a.call(rm, yarn.Allocate, "response_id: 1")
	a.call(rm, yarn.Allocate, "response_id: 2")
	expect(t, heard(), `blacklist_additions:"127.0.0.1"`, `blacklist_removals:"127.0.0.1"`)
}

func onlyOn(pattern string) *constraint.Rule {
	return &constraint.Rule{
		Expressions: []string{"fit"},
		Hosts:       []constraint.Hosts{{Match: []string{pattern}, Attributes: map[string]string{"fit": "true"}}},
	}
}

func TestNodesThatJoinLaterAreJudgedLikeTheRest(t *testing.T) {
	a, rm := registered(t, self, relayplan.Plan{Rule: onlyOn("steady*"), IneligibleHosts: []string{"spot1"}})
	heard := rm.will(given(2, 1, "steady9:1")+given(3, 1, "spot9:1"), "")
	expect(t, a.call(rm, yarn.Allocate, ask(1, 0, 2)), "steady9", "!spot9")
	a.call(rm, yarn.Allocate, "response_id: 1")
	expect(t, heard(), `blacklist_additions:"spot9"`, `!blacklist_additions:"steady9"`)

	// The RM is asked for the attributes that a node reports.
	clients := startPeer(t)
	clients.open.Store(true)
	const report = `nodeReports {nodeId {host: %q} ` +
		`node_attributes {attributeKey {attributePrefix: "nm.yarn.io" attributeName: "fit"} attributeValue: %q}} `
	nodes := fmt.Sprintf(report, "steady8", "no") + fmt.Sprintf(report, "other", "yes")
	clients.will(nodes, nodes, nodes)
	a, rm = registered(t, self, relayplan.Plan{
		Rule:          onlyOn("steady*"),
		EligibleHosts: []string{"known"},
		RMs:           []string{proc.FreeAddress(), clients.address},
	})
	rm.will(given(2, 1, "known:1") + given(3, 1, "steady8:1") + given(4, 1, "other:1") + given(5, 1, "unlisted:1"))
	expect(t, a.call(rm, yarn.Allocate, ask(1, 0, 4)), `"known"`, `"other"`, "!steady8", "!unlisted")
}

func TestOnlyTheWorkersOfAnOldAMLoseTheEpoch(t *testing.T) {
	for release, cut := range map[string]bool{"2.4.1": true, "2.7.7": false} {
		a, rm := registered(t, self, relayplan.Plan{}, "CLASSPATH="+jarOf(t, release))
		nm := startPeer(t)
		rm.will(given(17<<40|2, 0, nm.address) + nodeToken(nm, "n"))
		a.call(rm, yarn.Allocate, "")
		heard := nm.will("")
		a.call(nm, yarn.StartContainers, startRequest(17<<40|2, `command: "work"`))
		got := heard()
		amHasEpoch := strings.Contains(a.env, "_e17_")
		if !strings.Contains(got, "work") || strings.Contains(got, "CONTAINER_ID") != cut || amHasEpoch == cut {
			t.Errorf("an AM of %s has an epoch: %v, and started %s", release, amHasEpoch, got)
		}
	}
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte{5, 1, 0, 5, 1, 0, 3, 1, 'h', 0, 80})
	f.Fuzz(func(t *testing.T, input []byte) {
		host, port, err := readTarget(struct {
			io.Reader
			io.Writer
		}{strings.NewReader(string(input)), io.Discard})
		if err == nil && (len(input) < 9 || len(host) > 255 || port != port&0xffff) {
			t.Fatalf("got %q and %d from %x", host, port, input)
		}
	})
}
