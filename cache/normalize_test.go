package cache

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/schemas"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line says otherwise
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func release(name string) *schemas.Release { return must(schemas.Embedded().Find(name)) }

// testdata/observed.jsonl has a line for each of 77 real clusters, with what its RM granted and refused.
func TestObservedCases(t *testing.T) {
	total, crashes := 0, 0
	for line := range strings.Lines(string(must(os.ReadFile("testdata/observed.jsonl")))) {
		var cluster struct {
			Release, Config string
			Site            map[string]any `json:"yarn_site"`
			Capacity        map[string]any `json:"capacity_scheduler"`
			Types           map[string]any `json:"resource_types"`
			Fair            string         `json:"fair_allocations"`
			Node            Resources
			OtherNode       Resources `json:"other_node"`
			Cases           []struct {
				Queue, Via, Refused string
				Ask, Granted        Resources
			}
		}
		if err := json.Unmarshal([]byte(line), &cluster); err != nil {
			t.Fatal(err)
		}
		values := map[string]string{}
		for _, file := range []map[string]any{cluster.Site, cluster.Capacity, cluster.Types} {
			for key, value := range file {
				values[key] = fmt.Sprint(value)
			}
		}
		in := Inputs{Release: release(cluster.Release), Sources: []Source{{"files", values}}, KnowsCapacityKeys: true, Nodes: []Resources{cluster.Node, cluster.OtherNode}}
		if match := regexp.MustCompile(`name="(\w+)"><maxContainerAllocation>([^<]*)`).FindStringSubmatch(cluster.Fair); match != nil {
			in.FairMaxima = map[string]string{"root." + match[1]: match[2]}
		}
		// As after a restart of the gateway.
		var snapshot Snapshot
		if err := json.Unmarshal(must(json.Marshal(must(Build(in)))), &snapshot); err != nil {
			t.Fatal(err)
		}
		for _, c := range cluster.Cases {
			if total++; strings.Contains(c.Refused, "ArithmeticException") {
				crashes++
				continue
			}
			// An RM drops a type that it lacks. The gateway refuses that, so the rest of such an ask is compared.
			grant, err := snapshot.Normalize(Ask{c.Queue, c.Via != "allocate", c.Ask})
			if refusal, _ := errors.AsType[*Refusal](err); refusal != nil && refusal.Cause == UnknownType && c.Granted[refusal.Resource].Value == 0 {
				delete(c.Ask, refusal.Resource)
				grant, err = snapshot.Normalize(Ask{c.Queue, c.Via != "allocate", c.Ask})
			}
			if (err != nil) != (c.Refused != "") || err == nil && nonZero(grant.Resources) != nonZero(c.Granted) {
				t.Errorf("%s %s, %s in %s, %v: got %v %v; the RM gave %v %s", cluster.Release, cluster.Config, c.Via, c.Queue, c.Ask, grant, err, c.Granted, c.Refused)
			}
		}
	}
	if total != 912 || crashes != 6 {
		t.Errorf("%d cases, of which the RM crashed on %d", total, crashes)
	}
}

func nonZero(resources Resources) string {
	kept := Resources{}
	for name, q := range resources {
		if q.Value != 0 {
			kept[name] = q
		}
	}
	return fmt.Sprint(kept)
}

func settings(pairs ...string) []Source {
	values := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		values["yarn."+pairs[i]] = pairs[i+1]
	}
	return []Source{{"/conf", values}}
}

func memory(mb, vcores int64) Resources {
	return Resources{"memory-mb": {Value: mb}, "vcores": {Value: vcores}}
}

const class = "resourcemanager.scheduler.class"

func TestAnswersExplainThemselves(t *testing.T) {
	recent := release("3.4.2")
	sls := settings(class, "org.apache.hadoop.yarn.sls.scheduler.SLSFairScheduler", "scheduler.increment-allocation-mb", "512")
	foreign := settings(class, "com.example.FairScheduler", "scheduler.increment-allocation-mb", "512")
	page := map[string]Resources{"a.small": memory(2048, 4), "default": memory(8192, 4)}
	for _, c := range []struct {
		in   Inputs
		ask  Ask
		want []string
	}{
		{Inputs{Release: recent}, Ask{Resources: memory(100, 4)}, []string{"raised to the minimum, 1024", "vcores: ignored by this calculator", "none of the RM's settings", "set `calculator`"}},
		{Inputs{Release: recent, Sources: sls}, Ask{Resources: memory(1100, 1)}, []string{"memory-mb:1536", "a multiple of the increment, 512"}},
		{Inputs{Release: recent, Sources: foreign}, Ask{Resources: memory(1100, 1)}, []string{"unknown: com.example.FairScheduler"}},
		{Inputs{Release: recent, Sources: foreign, Scheduler: Fair}, Ask{Resources: memory(1100, 1)}, []string{"memory-mb:1536"}},
		{Inputs{Release: recent, Calculator: DominantCalculator}, Ask{Resources: memory(1, 3)}, []string{"vcores:3"}},
		{Inputs{Release: recent, Sources: settings("scheduler.capacity.resource-calculator", "a.B")}, Ask{}, []string{"unknown: a.B"}},
		{Inputs{Release: recent}, Ask{Resources: Resources{"yarn.io/gpu": {Value: 1}}}, []string{`no resource type "yarn.io/gpu"`}},
		{Inputs{Release: recent, PageQueues: page}, Ask{Queue: "smal"}, []string{`the nearest is "a.small"`}},
		{Inputs{Release: recent, PageQueues: page}, Ask{Queue: "small", Resources: memory(2049, 1)}, []string{"above the queue's maximum, 2048 (the scheduler page)"}},
		// The RM's maximum was raised by a refresh; it is lowered only by its nodes.
		{Inputs{Release: recent, Maximum: memory(16384, 4)}, Ask{Resources: memory(16385, 1)}, []string{"the maximum, 16384 (getNewApplication)"}},
		{Inputs{Release: recent, Maximum: memory(5000, 4), Nodes: []Resources{memory(5000, 8)}}, Ask{Resources: memory(6000, 1)}, []string{"above the largest live node, 5000"}},
		{Inputs{Release: release("2.6.5"), Nodes: []Resources{memory(5000, 8)}}, Ask{Resources: memory(6000, 1)}, []string{"memory-mb:6144", "so the container waits"}},
		{Inputs{Release: recent, Sources: settings("scheduler.maximum-allocation-mb", "0x4000"), Maximum: memory(4096, 4), Nodes: []Resources{memory(32768, 8)}},
			Ask{Resources: memory(8000, 1)}, []string{"the maximum, 4096 (getNewApplication)"}},
		{Inputs{Release: recent, KnowsCapacityKeys: true, Sources: settings("scheduler.capacity.root.queues", "users", "scheduler.capacity.root.users.maximum-allocation-mb", "2048",
			"scheduler.capacity.root.users.auto-queue-creation-v2.enabled", "true")}, Ask{Queue: "root.users.bob", Resources: memory(2049, 1)}, []string{"the queue's maximum, 2048"}},
		{Inputs{Release: recent, KnowsCapacityKeys: true, Sources: settings("scheduler.capacity.root.queues", "gone"), PageQueues: page}, Ask{Queue: "gone"}, []string{"no leaf queue"}},
		{Inputs{Release: recent, FairFault: os.ErrInvalid}, Ask{Resources: memory(1, 1)}, []string{"memory-mb:1024"}},
		{Inputs{Release: release("2.0.0")}, Ask{Resources: memory(129, 1)}, []string{"[memory-mb:256]"}},
	} {
		snapshot := must(Build(c.in))
		grant, err := snapshot.Normalize(c.ask)
		for _, part := range c.want {
			if got := fmt.Sprint(grant, err, snapshot.Assumed); !strings.Contains(got, part) {
				t.Errorf("%q is not in %s", part, got)
			}
		}
	}
	if _, err := Build(Inputs{Release: recent, Sources: settings("scheduler.minimum-allocation-mb", "${nobody}")}); err == nil ||
		!strings.Contains(err.Error(), "yarn.scheduler.minimum-allocation-mb in /conf") {
		t.Errorf("a bad value: %v", err)
	}
}

func TestNoJobIsRefusedOnAGuess(t *testing.T) {
	recent, live, gpu := release("3.4.2"), memory(8192, 4), Resources{"gpu": {Value: 1}}
	capped := []string{"scheduler.capacity.root.queues", "default", "scheduler.capacity.root.default.maximum-allocation-mb", "2048"}
	build := func(in Inputs) *Snapshot {
		in.Release = recent
		return must(Build(in))
	}
	for name, c := range map[string]struct {
		snapshot *Snapshot
		size     Resources
		refused  bool
	}{
		"a queue's maximum": {build(Inputs{Maximum: live, KnowsCapacityKeys: true, Sources: settings(capped...)}), memory(4096, 1), true},
		"with mappings":     {build(Inputs{Maximum: live, KnowsCapacityKeys: true, Sources: settings(append(capped, "scheduler.capacity.queue-mappings", "u:a:big")...)}), memory(4096, 1), false},
		"Fair's default":    {build(Inputs{Maximum: live, Scheduler: Fair, FairMaxima: map[string]string{"root": "2048 mb, 1 vcores"}}), memory(4096, 1), false},
		"a default, unseen": {build(Inputs{}), memory(9000, 1), false},
		"a key, unseen":     {build(Inputs{Sources: settings("scheduler.maximum-allocation-mb", "4096")}), memory(5000, 1), true},
		"a type, unseen":    {build(Inputs{}), gpu, false},
		"a type":            {build(Inputs{Maximum: live}), gpu, true},
		"a new type":        {build(Inputs{Maximum: live}).Patched(Inputs{Maximum: gpu, Units: map[string]string{"gpu": ""}}), gpu, false},
		"a raised maximum":  {build(Inputs{Maximum: live}).Patched(Inputs{Maximum: memory(9000, 4)}), memory(9000, 1), false},
	} {
		if refusal := c.snapshot.Check(Ask{AM: true, Resources: c.size}); (refusal != nil) != c.refused {
			t.Errorf("%s: %v", name, refusal)
		}
	}
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"memory-mb 1100": "1100", "memory-mb 1100m": "1100", "memory-mb 4g": "4096", "memory-mb 4Gi": "4096", "memory-mb  4 GB ": "4096",
		"memory-mb 1.5g": "1536", "memory-mb 1025k": "2", "disk 210M": "210M", "vcores 2": "2",
		"memory-mb -1": "negative", "memory-mb -1k": "negative", "memory-mb 1.5": "add a unit", "memory-mb 1,100": "not a size", "memory-mb 4x": "unit",
		"memory-mb 99999999999999p": "too large", "vcores 500m": "take none", "vcores 1.5": "not a whole number", "vcores 3000000000": "too large",
		"disk 1g": "unit \"g\" is unknown", "disk 9223372036854775808": "too large",
	} {
		resource, text, _ := strings.Cut(typed, " ")
		if q, err := ParseQuantity(resource, text); err == nil && q.String() != want || err != nil && (!strings.Contains(err.Error(), want) || want[0] <= '9') {
			t.Errorf("%s: got %s, %v; want %s", typed, q, err, want)
		}
	}
}

// However large the numbers, a grant is never negative and never above the maximum.
func TestArithmeticNeverOverflows(t *testing.T) {
	units := rapid.SampledFrom([]string{"p", "", "k", "Mi", "P", "Pi"})
	number := rapid.OneOf(rapid.Int64Range(0, math.MaxInt64), rapid.Int64Range(math.MaxInt64-9, math.MaxInt64))
	rapid.Check(t, func(t *rapid.T) {
		draw := func() string { return fmt.Sprint(number.Draw(t, "limit")) }
		snapshot := must(Build(Inputs{
			Release: release(rapid.SampledFrom([]string{"2.10.2", "3.4.2"}).Draw(t, "release")), Calculator: DominantCalculator,
			Scheduler: rapid.SampledFrom([]Rule{Capacity, Fair}).Draw(t, "rule"),
			Sources: settings("resource-types", "x", "resource-types.x.units", units.Draw(t, "unit"), "resource-types.x.minimum-allocation", draw(),
				"resource-types.x.maximum-allocation", draw(), "resource-types.x.increment-allocation", draw()),
		}))
		grant, err := snapshot.Normalize(Ask{Resources: Resources{"x": {number.Draw(t, "ask"), units.Draw(t, "ask's unit")}}})
		if x := snapshot.Type("x"); err == nil && (grant.Resources["x"].Value < 0 || grant.Resources["x"].exceeds(Quantity{x.Maximum.Value, x.Unit})) {
			t.Fatalf("granted %v of %+v", grant, x)
		}
	})
}
