package place

import (
	"testing"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
)

// The journal stores these hashes, so a job must hash as it did in earlier versions.
func TestPlacementHashesAreStable(t *testing.T) {
	rules := rulesOf(t, relayRules)
	cluster := view(rules, "a", "3.4.2", oneNode, "dfs.ha.namenodes.ns", "n1,n2")
	full := job(
		constraintVariable, "spot || !spot",
		affinityVariable, "x,y",
		antiAffinityVariable, "z",
		relayVariable, "always",
		perNodeVariable, "2",
		launch.RuntimeVariable, "box",
	)
	full.Name = "steady"
	full.Type = "MAPREDUCE"
	full.Label = "gpu"
	full.Reserved = []string{"a"}
	full.AM["disk"] = cache.Quantity{Value: 2, Unit: "Gi"}
	launchedit.Resource{Name: "app.jar", URL: files.Split("hdfs://ns/a").URL()}.AddTo(full.Launch)

	for name, c := range map[string]struct {
		job  Job
		want uint64
	}{
		"plain": {from("3.4.2", job()), 0xc6d50715754d4468},
		"Tez":   {from("2.2.0", with(job(), func(j *Job) { j.Type = "TEZ" })), 0x902c4a1bdc4644da},
		"full":  {from("2.7.7", full), 0x4313f91de0d10764},
	} {
		request, err := rules.Read(c.job)
		if err != nil {
			t.Fatal(err)
		}
		request.Decide([]Cluster{cluster})
		if got := request.PlacementHash(); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}
