package place

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func rulesOf(t testing.TB, text string, runtimes ...launch.Runtime) *Rules {
	path := filepath.Join(t.TempDir(), "yarngate.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := config.Load(config.Flags{File: path})
	if err != nil {
		t.Fatal(err)
	}
	return NewRules(settings, runtimes...)
}

func memory(mb int64) cache.Resources { return cache.Resources{yarn.Memory: {Value: mb}} }

func node(host string, attributes ...string) Node {
	n := Node{Host: host, Rack: "/r", Live: true, Capacity: memory(8192), FreeMemory: 8192}
	n.Attributes = map[string]string{}
	for pair := range slices.Chunk(attributes, 2) {
		n.Attributes["nm.yarn.io/"+pair[0]] = pair[1]
	}
	return n
}

// view returns a cluster whose CapacityScheduler's settings have been read, so that its queues are known for certain.
// keys alternates the names and the values of further settings.
func view(r *Rules, name, release string, report ClusterReport, keys ...string) Cluster {
	schema, _ := schemas.Embedded().Find(release)
	values := map[string]string{"yarn.scheduler.capacity.root.queues": "default"}
	for pair := range slices.Chunk(keys, 2) {
		values[pair[0]] = pair[1]
	}
	snapshot, _ := cache.Build(cache.Inputs{
		Release:        schema,
		CapacitySource: "files",
		Maximum:        memory(8192),
		Sources:        []cache.Source{{Values: values}},
	})
	setting := func(key string) string { return values[key] }
	return Cluster{
		Name:           name,
		Up:             true,
		SchedulerKnown: true,
		Release:        schema,
		Snapshot:       snapshot,
		Queues:         snapshot.Model(),
		Inventory:      r.NewInventory(name, report),
		Setting:        setting,
		NodeSetting:    setting,
		Runtimes:       ReadRuntimes(setting),
	}
}

func reportOf(nodes ...Node) ClusterReport { return ClusterReport{Nodes: nodes} }

func job(env ...string) Job {
	j := Job{
		User:   "alice",
		Queue:  "default",
		AM:     memory(1024),
		Launch: &yarnpb.ContainerLaunchContext{},
		Client: schemas.Newest(),
	}
	for pair := range slices.Chunk(env, 2) {
		launchedit.Set(j.Launch, pair[0], pair[1])
	}
	return j
}

// with returns a changed copy of a job or a cluster.
func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

// reading returns a job that has a local resource at url.
func reading(url string, env ...string) Job {
	j := job(env...)
	launchedit.Resource{Name: "app.jar", URL: files.Split(url).URL()}.AddTo(j.Launch)
	return j
}

// decided returns the eligible clusters and the refusal, and then a line for each verdict.
func decided(r *Rules, j Job, clusters ...Cluster) string {
	request, err := r.Read(j)
	if err != nil {
		return err.Error()
	}
	d := request.Decide(clusters)
	text := fmt.Sprint(d.Eligible, " ", d.Refusal)
	for _, v := range d.Verdicts {
		text += fmt.Sprintf("\n%s %s: %s%q%q", v.Cluster, v.Eligibility, v.Reason, v.Notes, v.Warnings)
	}
	return text
}

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in\n%s", part, got)
		}
	}
}

func TestRoutesAndHints(t *testing.T) {
	rules := rulesOf(t, `
clusters: [{name: old, rpc: a}, {name: new, rpc: b}, {name: gpu, rpc: c}]
routes:
  - {match: {queue: [etl*, r*], user: bob}, to: gpu}
  - {match: {queue: root.etl*}, to: [new, old]}
  - {match: {type: spark, tag: "ml-?"}, to: [gpu, new]}
  - {match: {name: ["[nightly]*", 'a\*']}, to: old}`)
	hint := func(names string) Job { return with(job(ClusterVariable, names), func(j *Job) { j.Queue = "etl" }) }
	for _, c := range []struct {
		job  Job
		want string
	}{
		{Job{Queue: "etl", User: "bob"}, "[gpu]"},
		{Job{Queue: "root.etl.daily"}, "[new old]"},
		{Job{Queue: "root.default", User: "bob"}, "no route"},
		{Job{Type: "SPARK", Tags: []string{"x", "ml-1"}}, "[gpu new]"},
		{Job{Type: "SPARK", Tags: []string{"ml-10"}}, "no route"},
		{Job{Name: "[nightly] a/b\nc"}, "[old]"},
		{Job{Name: `a\b`}, "[old]"},
		{Job{Name: "n"}, "no route"},
		{hint(` "old", gpu,new,old`), "[new old]"},
		{hint("old"), `cluster "new" is not in the job's YARNGATE_CLUSTER`},
		{hint("gpu"), "route leads only to new, old"},
		{hint("nwe"), `the nearest is "new"`},
		{hint(strings.Repeat("old,", 101)), "over the limit of 100"},
	} {
		wantIn(t, decided(rules, c.job, Cluster{Name: "old"}, Cluster{Name: "new"}, Cluster{Name: "gpu"}), c.want)
	}
}

func TestFilters(t *testing.T) {
	rules := rulesOf(t, `
clusters:
  - {name: a, rpc: a, filesystems: ["hdfs://NN:8020", "http://"], resources: {libs: {path: /libs.tgz}}}
  - {name: b, rpc: b}`)
	a := view(rules, "a", "3.4.2", reportOf(node("h")))
	a.Files = map[string]File{"file:///libs.tgz": {}}
	b := view(rules, "b", "2.7.7", reportOf(node("h")))
	kerberized := with(a, func(c *Cluster) { c.NeedsKerberosConfig = true })
	wantIn(t, decided(rules, job(), kerberized, b), "[b]", "needs Kerberos")

	large := with(job(), func(j *Job) { j.AM = memory(9000) })
	wantIn(t, decided(rules, large, a, b), "no cluster can run", "above the maximum")
	wantsGPU := with(job(), func(j *Job) { j.AM["yarn.io/gpu"] = cache.Quantity{Value: 1} })
	wantIn(t, decided(rules, wantsGPU, a, b), "no resource type")

	for url, want := range map[string]string{
		"hdfs://nn/a":      "[a b]",
		"hdfs://nn:8020/a": "[a b]",
		"http://any:80/a":  "[a b]",
		"hdfs://nn:9000/a": "[b]",
		"s3a://bucket/a":   `"app.jar" is on s3a://bucket`,
	} {
		wantIn(t, decided(rules, reading(url), a, b), want)
	}

	// A cluster that has no node is eligible only if there is no better one.
	wantIn(t, decided(rules, job(), a, view(rules, "b", "2.7.7", reportOf())), "[a]", `"b" has no live node`)

	// A job that was accepted is not failed for a transient reason.
	accepted := func(j Job) Job {
		j.Accepted = true
		j.LastEligible = []string{"b"}
		return j
	}
	wantIn(t, decided(rules, accepted(job(affinityVariable, "ended")), a, b), "[b] <nil>")
	missing := with(a, func(c *Cluster) { c.Files = map[string]File{"file:///libs.tgz": {Err: fs.ErrNotExist}} })
	only := job(ClusterVariable, "a")
	wantIn(t, decided(rules, only, missing, b), "no cluster can run", `lacks its resource "libs"`)
	wantIn(t, decided(rules, with(only, func(j *Job) { j.Accepted = true }), missing, b), "[] <nil>", "a waits")
}

func TestConstraints(t *testing.T) {
	rules := rulesOf(t, `
attribute_types: {Disks: long}
clusters:
  - {name: a, rpc: a, attributes: {os: linux, disks: 1}, hosts: [{match: "BIG*", attributes: {disks: 12}}]}
  - {name: b, rpc: b, hosts: [{match: "big*", attributes: {disks: 12}}]}`)
	small := with(node("big3", "arch", "arm"), func(n *Node) { n.Capacity = memory(512) })
	labelled := with(node("big4", "arch", "sparc"), func(n *Node) { n.Label = "gpu" })
	a := view(rules, "a", "3.4.2", reportOf(node("h"), node("big1"), node("big2", "disks", "2"), small, labelled))
	b := view(rules, "b", "2.7.7", reportOf(node("h"), node("big1")))
	needs := func(text string, more ...string) Job { return job(append(more, constraintVariable, text)...) }

	wantIn(t, decided(rules, needs("disks >= 8"), a, b),
		"[a]", "only 2 of its 4 nodes", "pinned", "2.7.7, which cannot pin an AM")
	wantIn(t, decided(rules, needs("disks >= 8", ClusterVariable, "b"), a, b), "no cluster can run", "cannot pin an AM")
	wantIn(t, decided(rules, needs(`os == \"linux\"`), a, b), "[a]", "a in: [][]")
	wantIn(t, decided(rules, needs("arch == arm"), a, b), "[] <nil>", "large enough")
	wantIn(t, decided(rules, needs("arch == sparc"), a, b), "no cluster can run")
	wantIn(t, decided(rules, needs("disks == 2 && disks == 12"), a, b), "no cluster can run")
	wantIn(t, decided(rules, needs("ark"), a, b), `the nearest is "arch"`)
	wantIn(t, decided(rules, with(needs("disks >= 8"), func(j *Job) { j.OwnHosts = true }), a), "both on the hosts")

	// Clusters whose nodes may be still to come.
	empty := view(rules, "b", "2.7.7", reportOf())
	wantIn(t, decided(rules, needs("os"), view(rules, "a", "2.7.7", reportOf())), "[a]", "has no live node")
	wantIn(t, decided(rules, needs("os"), empty), "b out")
	wantIn(t, decided(rules, needs("disks > 8"), Cluster{Name: "a"}, empty), "a waits", "b waits")
	settling := view(rules, "b", "2.7.7", reportOf(node("h")))
	settling.Settling = true
	wantIn(t, decided(rules, needs("disks > 8"), settling), "b waits")
	lost := with(node("h"), func(n *Node) { n.Live = false })
	wantIn(t, decided(rules, needs("disks > 8"), view(rules, "a", "3.4.2", reportOf(lost, node("big1")))),
		"pinned", "the relay runs")

	const mappings = "yarn.scheduler.capacity.queue-mappings"
	mapped := view(rules, "a", "3.4.2", reportOf(node("h"), labelled), mappings, "g:a:default")
	wantIn(t, decided(rules, needs("arch == sparc"), mapped), "only on labelled nodes")

	edits := editsFor(t, rules, needs(`os == "Red Hat" || os == "5"`), Cluster{
		Name:           "a",
		SchedulerKnown: true,
		Release:        a.Release,
		Setting:        a.Setting,
		Inventory:      rules.NewInventory("a", reportOf(node("h", "os", "5"))),
	})
	if edits.Quoted[constraintVariable] == "" {
		t.Errorf("the constraint is not quoted in %+v", edits)
	}
	if pinned := editsFor(t, rules, needs("disks >= 8"), a).PinnedTo(); len(pinned) != 1 || pinned[0].Host != "big1" {
		t.Errorf("the AM is pinned to %+v", pinned)
	}
}

type embedded struct{}

func (embedded) Name() string                         { return "own" }
func (embedded) Requested(env map[string]string) bool { return env["OWN"] != "" }
func (embedded) Prepare(map[string]string) (launch.Preparation, error) {
	return launch.Preparation{Wrapper: "own"}, nil
}

func TestRuntimes(t *testing.T) {
	const (
		executor = "yarn.nodemanager.container-executor.class"
		linux    = "yarn.nodemanager.runtime.linux."
		kind     = launch.RuntimeVariable
		image    = "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"
	)
	permissive := []string{linux + "sandbox-mode", "permissive"}
	enforcing := []string{linux + "sandbox-mode", "enforcing"}
	for _, c := range []struct {
		release, configured, listed string
		keys, env                   []string
		want                        string
	}{
		{"3.4.2", "", "default,docker", nil, []string{kind, "docker", image, "i"}, "runtime docker\"]"},
		{"3.4.2", "", "default,docker", nil, []string{kind, "docker"}, "no default image"},
		{"3.4.2", "", "default,docker", []string{linux + "docker.image-name", "i"}, []string{kind, "docker"}, "[a]"},
		{"3.4.2", "", "default", nil, []string{image, "i"}, "allows only default"},
		{"3.4.2", "", "default", nil, []string{"YARN_CONTAINER_RUNTIME_RUNC_IMAGE", "i", kind, "default"}, "[a]"},
		{"3.4.2", "", "docker", nil, nil, "does not allow the default runtime"},
		{"3.4.2", "", "default", nil, []string{kind, "Dokcer"}, "runtime Dokcer"},
		{"3.4.2", "", "default,kata", []string{linux + "kata.class", "x.Kata"}, []string{kind, "kata"}, "[a]"},
		{"3.4.2", "", "default,Kata", []string{linux + "Kata.class", "x.Kata"}, []string{kind, "Kata"}, "[a]"},
		{"3.4.2", "default, docker", "", []string{executor, ""}, []string{image, "i"}, "DefaultContainerExecutor"},
		{"3.4.2", "", "docker,javasandbox", permissive, []string{image, "i"}, "every container in the Java sandbox"},
		{"3.4.2", "", "javasandbox", enforcing, nil, "goes by its own settings, because its Java sandbox"},
		{"3.4.2", "", "default,javasandbox", nil, []string{kind, "javasandbox"}, "sandbox-mode is disabled"},
		{"3.4.2", "default, docker, podman", "", nil, []string{image, "i", "OWN", "1"}, "runtime docker\" \"the relay"},
		{"2.7.7", "default, docker, podman", "", nil, []string{image, "i"}, "runtime podman\" \"the relay"},
		{"2.7.7", "default, docker", "", nil, []string{image, "i"}, "2.7.7 has no such runtime"},
		{"2.7.7", "default, kata", "", nil, []string{kind, "kata"}, "2.7.7 has no such runtime"},
		{"3.4.2", "default, podman", "", nil, []string{kind, "podman"}, "does not request it as it is defined"},
		{"2.2.0", "own, podman", "", nil, []string{image, "i", "OWN", "1"}, "runtime podman\" \"the relay"},
		{"2.2.0", "own", "", nil, []string{image, "i", "OWN", "1"}, "runtime own\" \"the relay"},
		{"2.2.0", "default", "", nil, []string{"OWN", "1"}, "cannot run the runtime own"},
	} {
		key := ""
		if c.configured != "" {
			key = "runtimes: [" + c.configured + "]"
		}
		text := "runtimes: [{name: podman, when: {" + image + ": '*'}, command: podman}]\n" +
			"clusters: [{name: a, rpc: a, " + key + "}]"
		rules := rulesOf(t, text, embedded{})
		keys := []string{linux + "allowed-runtimes", cmp.Or(c.listed, "default"), executor, "x.LinuxContainerExecutor"}
		cluster := view(rules, "a", c.release, reportOf(node("h")), append(keys, c.keys...)...)
		wantIn(t, decided(rules, job(c.env...), cluster), c.want)
	}
}

// Each node has a value of its own, so nothing is gained by nodes being alike.
func BenchmarkDecideOver20ClustersOf10000Nodes(b *testing.B) {
	text := "attribute_types: {glibc.version: version, jdk.version: version, disks: long, serial: long}\nclusters:\n"
	for i := range 20 {
		text += fmt.Sprintf("  - {name: c%d, rpc: rm%[1]d, attributes: {x86_64: true}, env: {A: b}, "+
			"hosts: [{match: '*7', attributes: {spot: true}}]}\n", i)
	}
	rules := rulesOf(b, text)
	var clusters []Cluster
	for _, name := range rules.names {
		var report ClusterReport
		for i := range 10_000 {
			report.Nodes = append(report.Nodes, node(fmt.Sprint("host", i),
				"serial", strconv.Itoa(i*7919%10_007),
				"disks", strconv.Itoa(i%24),
				"glibc.version", fmt.Sprint("2.", i%40),
				"jdk.version", fmt.Sprint("8u", i%400),
				"os", []string{"linux", "freebsd", "aix"}[i%3],
			))
		}
		clusters = append(clusters, view(rules, name, "3.4.2", report))
	}
	const expression = "glibc.version >= 2.20 && JDK.version >= 8u20 && x86_64 && disks >= 8 && " +
		"os in (linux, freebsd) && !spot && serial > 4321"
	j := job(constraintVariable, expression, "CLASSPATH", strings.Repeat("{{HADOOP_HOME}}/share/lib/*<CPS>", 20))
	for b.Loop() {
		if request, err := rules.Read(j); err != nil || len(request.Decide(clusters).Eligible) != 20 {
			b.Fatal(decided(rules, j, clusters...))
		}
	}
	if each := b.Elapsed().Seconds() * 1000 / float64(b.N); each > 1 {
		b.Errorf("a decision takes %.2f ms, and the target is 1", each)
	}
}

func TestAJobGoesWhereItsTokensCanBeRenewed(t *testing.T) {
	r := rulesOf(t, "clusters: [{name: a, rpc: a}, {name: b, rpc: b}]")
	var clusters []Cluster
	for name, rm := range map[string]string{"a": "yarn", "b": "rm"} {
		r.clusters[name].Kerberos.Principal = rm + "/_HOST"
		c := view(r, name, "3.4.2", reportOf(node("n")))
		c.UsesKerberos = true
		c.RMName = rm
		clusters = append(clusters, c)
	}
	for renewer, want := range map[string][]string{"rm": {"b"}, "yarn": {"a"}, "": {"a", "b"}, "other": {"a", "b"}} {
		request, err := r.Read(with(job(), func(j *Job) { j.Tokens = []Token{{"HDFS_DELEGATION_TOKEN", renewer}} }))
		if err != nil {
			t.Fatal(err)
		}
		if got := request.Decide(clusters).Eligible; !slices.Equal(got, want) {
			t.Errorf("with the renewer %q, the job may go to %v", renewer, got)
		}
	}
}

func TestNowhereLeavesOutClustersThatAreOffTheRoute(t *testing.T) {
	r := rulesOf(t, "clusters: [{name: a, rpc: [a:8032]}, {name: b, rpc: [b:8032]}]\nroutes: [{to: [a]}]")
	request, err := r.Read(job())
	if err != nil {
		t.Fatal(err)
	}
	decision := request.Decide([]Cluster{{Name: "a", State: Drained}, {Name: "b", State: Active}})
	if got := decision.Nowhere(func(string) bool { return false }); got != `cluster "a" is drained` {
		t.Errorf("the reason is %q", got)
	}
}
