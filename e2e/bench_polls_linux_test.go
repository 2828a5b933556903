package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

var chartFlag = flag.String("chart", "", "a file for the polls' chart")

func startHAProxy(b *testing.B, backend string) *path {
	program, err := exec.LookPath("haproxy")
	if err != nil {
		program = "/usr/sbin/haproxy"
	}
	if _, err := os.Stat(program); err != nil {
		Need(b, errors.New("the benchmark needs HAProxy: apt-get install haproxy"))
	}
	address, file := proc.FreeAddress(), filepath.Join(b.TempDir(), "haproxy.cfg")
	Check(b,
		os.WriteFile(file,
			fmt.Appendf(nil,
				"global\n maxconn 5000\nlisten rm\n mode tcp\n timeout connect 5s\n timeout client 1m\n"+
					" timeout server 1m\n bind %s\n server rm %s\n", address, backend), 0o600))
	return startPath(b, "HAProxy, TCP mode", address, exec.Command(program, "-db", "-f", file))
}

func startForwarder(b *testing.B, backend string) *path {
	address, program := proc.FreeAddress(), filepath.Join(b.TempDir(), "forwarder")
	build := exec.Command("go", "build", "-o", program, "./forwarder")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	Check(b, build.Run())
	return startPath(b, "our RPC layer alone", address, exec.Command(program, address, backend, "alice"))
}

func startPath(b *testing.B, name, address string, command *exec.Cmd) *path {
	process := Must(proc.Start(command, filepath.Join(b.TempDir(), "log")))(b)
	b.Cleanup(process.Kill)
	Check(b, process.Await(b.Context(), name, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			err = conn.Close()
		}
		return err
	}))
	return plainPath(b, name, address, process.PID())
}

func plainPath(b *testing.B, name, address string, pid int) *path {
	dial := func() Caller { return Dial(b, address, "3.4.2", "alice") }
	return &path{name: name, address: address, pid: pid, dial: dial}
}

// startedJob has its AM on a node, and lasts through a race.
func startedJob(b *testing.B, g *gate.Gateway) string {
	awaitSchedulers(b, g)
	return Must(Dial(b, g.Address, "3.4.2", "alice").SubmitCarrying(nil, Doc{"command": []string{untilKilled}}))(b)
}

// BenchmarkPolls polls one report of a real 3.4.2 RM. Like the others here it runs once: use -benchtime 1x.
func BenchmarkPolls(b *testing.B) {
	rm := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true})
	federation := Must(rm.StartRouter(b.Context()))(b)
	b.Cleanup(federation.Kill)
	settings := "clusters:\n" + realEntry("a", rm, "")
	g := StartGateway(b, "%s", uncached+settings)
	translating := StartGateway(b, "%s", uncached+settings)
	sharing := StartGateway(b, "%s", settings)
	id := startedJob(b, g)
	var (
		direct  = plainPath(b, "the RM itself", rm.RPC, rm.RMs[0].Process.PID())
		haproxy = startHAProxy(b, rm.RPC)
		bare    = startForwarder(b, rm.RPC)
		router  = plainPath(b, "Federation Router", federation.Address, federation.PID())
		ours    = plainPath(b, "yarngate", g.Address, g.PID())
		alpha   = &path{
			name: "yarngate, alpha client",
			pid:  translating.PID(),
			dial: func() Caller { return Dial(b, translating.Address, "2.0.5-alpha", "alice") },
		}
		shared = plainPath(b, "yarngate, response cache", sharing.Address, sharing.PID())
	)
	race(b, id, 32, 20, 1, router) // two JVMs to warm
	race(b, id, 32, 2, 25, direct, bare, haproxy, ours, alpha, router, shared)
	compared := map[string]*path{"": ours, "bare-": bare}
	for prefix, p := range compared {
		showMetric(b, p.against(haproxy, "rate"), prefix+"rate/haproxy")
		showMetric(b, p.against(router, "rate"), prefix+"rate/router")
		showMetric(b, p.against(haproxy, "cpu"), prefix+"cpu/haproxy")
	}
	if rate := ours.against(haproxy, "rate"); rate < 0.9 {
		b.Errorf("the rate is %.2f of HAProxy's, and the target is at least 0.9", rate)
	}
	showMetric(b, slices.Max(ours.figures["resident"]), "resident-MB")
	showMetric(b, alpha.against(ours, "rate"), "alpha/pass-through")
	showMetric(b, shared.against(direct, "rate"), "shared/direct")
	if *chartFlag != "" {
		Check(b, os.WriteFile(*chartFlag, chart(direct, haproxy, router, ours, alpha, shared), 0o600))
	}
	race(b, id, 1, 1, 13, direct, bare, haproxy, ours, router)
	added := func(p *path) float64 { return median(p.figures["p50"]) - median(direct.figures["p50"]) }
	for prefix, p := range compared {
		showMetric(b, added(p)/added(router), prefix+"added-latency/router")
	}
}

// chart draws each path's median rate as a bar, and its range as a line.
func chart(paths ...*path) []byte {
	most := 0.0
	for _, p := range paths {
		most = max(most, slices.Max(p.figures["rate"]))
	}
	svg := fmt.Appendf(nil,
		`<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d"
 font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
<text x="12" y="22" font-weight="bold">Report polls a second, 32 connections: median and range</text>
`, 44+28*len(paths))
	for i, p := range paths {
		rates := p.figures["rate"]
		y := 36 + 28*i
		scale := 460 / most
		colour := map[bool]string{true: "#74a5ff", false: "#c3c9d4"}[p.name[0] == 'y']
		svg = fmt.Appendf(svg,
			`<text x="12" y="%d">%s</text><rect x="190" y="%d" width="%.0f" height="20" fill="%s"/>`+
				`<path d="M%.0f %dH%.0f" stroke="#1b2130"/><text x="%.0f" y="%[1]d">%.0[10]f</text>`+"\n",
			y+15, p.name, y, median(rates)*scale, colour, 190+slices.Min(rates)*scale, y+10,
			190+slices.Max(rates)*scale, 198+slices.Max(rates)*scale, median(rates))
	}
	return append(svg, "</svg>\n"...)
}

// BenchmarkTelemetry sends to a real collector.
func BenchmarkTelemetry(b *testing.B) {
	rm := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true})
	c := startCollector(b)
	with := func(name string, env ...string) (*path, *gate.Gateway) {
		g := StartAsWritten(b, uncached+"clusters:\n"+realEntry("a", rm, ""), env...)
		return plainPath(b, name, g.Address, g.PID()), g
	}
	off, g := with("telemetry off", "OTEL_SDK_DISABLED=true")
	on, _ := with("metrics, and 1% traced",
		append(c.env("grpc")[:2], "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01")...)
	race(b, Dial(b, g.Address, "3.4.2", "alice").Submit("", nil), 32, 8, 25, off, on)
	WantText(b, c.received(), "translate reply")
	b.ReportMetric(on.against(off, "rate"), "on/off")
}

// BenchmarkKerberos has each protection on both of the gateway's sides.
// Its simple RM is another JVM than the Kerberized one.
func BenchmarkKerberos(b *testing.B) {
	r := sharedRealm(b)
	simpleRM := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true})
	rm := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true, KDC: r.KDC})
	g := StartGateway(b, "%sclusters:\n%s", uncached, realEntry("a", simpleRM, ""))
	id := Dial(b, g.Address, "3.4.2", "alice").Submit("", nil)
	paths := []*path{plainPath(b, "yarngate, simple", g.Address, g.PID())}
	for level := hrpc.Authentication; level <= hrpc.Privacy; level <<= 1 {
		g := StartGateway(b, "%s%sclusters:\n%s", uncached, r.settings(""),
			realEntry("a", rm, "kerberos: {principal: rm/_HOST, protection: "+level.String()+"}"))
		ours, theirs := r.ticket("alice"), r.ticket("alice")
		ours.Levels = level
		theirs.Levels = level
		theirs.Server = "rm/localhost"
		paths = append(paths,
			&path{
				name: "yarngate, " + level.String(),
				pid:  g.PID(),
				dial: func() Caller { return dialWith(b, ours, g.Address, "3.4.2") },
			},
			&path{
				name: "the RM itself, " + level.String(),
				pid:  rm.RMs[0].Process.PID(),
				dial: func() Caller { return dialWith(b, theirs, rm.RPC, "3.4.2") },
			})
	}
	paths[2].dial().Invoke("submitApplication", native.Submission(id, nil, nil))
	race(b, id, 32, 9, 11, paths[:2]...)
	b.ReportMetric(paths[1].against(paths[0], "rate"), "authentication/simple")
	race(b, id, 32, 2, 5, paths[1:]...)
	b.ReportMetric(paths[3].against(paths[4], "rate"), "integrity/direct")
	b.ReportMetric(paths[5].against(paths[6], "rate"), "privacy/direct")
}

// BenchmarkRules has one RM with all its rules on, and a client that each of them must judge. One gateway reads the
// rules, and the other is told that there are none.
func BenchmarkRules(b *testing.B) {
	const policy = "security.applicationclient.protocol."
	rm := ownCluster(b, hadoop.Options{
		Release: "3.4.2", FullSpeed: true, NoNode: true,
		Groups: map[string]string{"alice": "etl"},
		Site: hadoop.Settings{
			"hadoop.security.authorization":          "true",
			"hadoop.security.group.mapping":          "org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
			"hadoop.security.auth_to_local":          "RULE:[2:$1@$0](nn@.*)s/.*/hdfs/ RULE:[1:$1] RULE:[2:$1]",
			"hadoop.proxyuser.oozie.groups":          "etl",
			"hadoop.proxyuser.oozie.hosts":           "localhost",
			policy + "acl":                           " etl,users",
			policy + "acl.blocked":                   " banned",
			policy + "hosts":                         "10.0.0.0/8,localhost",
			policy + "hosts.blocked":                 "127.0.0.3",
			"yarn.acl.enable":                        "true",
			"yarn.webapp.filter-entity-list-by-user": "true",
		},
	})
	id := Dial(b, rm.RPC, "3.4.2", "alice").Submit("", nil)
	through := func(name, settings string) *path {
		g := StartGateway(b, "%s", settings)
		return &path{name: name, pid: g.PID(), dial: func() Caller {
			release := native.Release("3.4.2")
			peer := hrpc.Peer{
				Dialect: hrpc.IPC9, Protocol: release.ClientProtocol(), User: "alice@LAB", RealUser: "oozie/host@LAB",
			}
			conn := Must(hrpc.Dial(b.Context(), g.Address, peer))(b)
			return NewCaller(b, &native.Client{Client: conn, Release: release})
		}}
	}
	for name, cache := range map[string]string{"forwarded": uncached, "cached": ""} {
		// Both know the release. Guessing it loads more schemas, and a larger heap is collected less often.
		off := through("no rules",
			fmt.Sprintf("%sclusters: [{name: a, rpc: %q, release: 3.4.2, rules: none}]", cache, rm.RPC))
		on := through("all rules", cache+"clusters:\n"+realEntry("a", rm, ""))
		race(b, id, 32, 8, 25, off, on)
		b.ReportMetric(on.against(off, "rate"), name+"-on/off")
	}
}
