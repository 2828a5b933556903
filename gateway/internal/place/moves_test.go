package place

import (
	"testing"

	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/internal/launchedit"
)

func TestOnlyTheSameFlawOnBothClustersLetsAJobMove(t *testing.T) {
	rules := rulesOf(t, `
clusters: [{name: a, rpc: a, env: {key.a: x}}, {name: b, rpc: b, env: {key.b: x}}, {name: c, rpc: c}]
routes: [{to: [a]}]`)
	cluster := func(name string, keys ...string) Cluster {
		return view(rules, name, "3.4.2", reportOf(node("h")), keys...)
	}
	const one, two = "dfs.ha.namenodes.one", "dfs.ha.namenodes.two"
	reader := reading("hdfs://one/app.jar")
	launchedit.Resource{Name: "lib.jar", URL: files.Split("hdfs://two/lib.jar").URL()}.AddTo(reader.Launch)
	older := func(name string) Cluster { return view(rules, name, "2.7.7", reportOf(node("h"))) }
	having := func(name string, paths ...string) Cluster { return withQueues(cluster(name), leaves(paths...)...) }
	for name, c := range map[string]struct {
		job      Job
		from, to Cluster
		obstacle string
	}{
		"the same name service": {reader, cluster("a", one, "x"), cluster("b", one, "x"), ""},
		"one name service less": {reader, cluster("a"), cluster("b", one, "x"), ""},
		"another name service":  {reader, cluster("a", one, "x"), cluster("b", two, "x"), "hdfs://one"},
		"one name service more": {reader, cluster("a", one, "x"), cluster("b"), "hdfs://one"},
		"the same rejection":    {jobIn("x", ""), having("a", "y"), having("b", "z"), ""},
		"another rejection":     {jobIn("x", ""), having("a", "y.x", "z.x"), having("b", "z"), "has no leaf queue"},
		"the same setting":      {job("C", "${key.c}"), older("a"), older("b"), ""},
		"another setting":       {job("A", "${key.a}", "B", "${key.b}"), older("a"), older("b"), "${key.a}"},
	} {
		t.Run(name, func(t *testing.T) {
			request, err := rules.Read(c.job)
			if err != nil {
				t.Fatal(err)
			}
			request.Moves = []Move{{From: "a", To: "b", Chosen: true}}
			outcome := request.Decide([]Cluster{c.from, c.to, cluster("c", one, "x", two, "x")}).Moves[0]
			if len(outcome.Before.findings) == 0 || outcome.Moves() != (c.obstacle == "") {
				t.Fatalf("%s, from a cluster with %v", outcome.String(), outcome.Before.findings)
			}
			wantIn(t, outcome.Reason, c.obstacle)
		})
	}
}
