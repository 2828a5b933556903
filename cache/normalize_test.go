package cache

import (
	"cmp"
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

	"github.com/yarngate/yarngate/internal/hadoopconf"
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

// An observedCluster is a line of testdata/observed.jsonl: a real cluster's settings, and what its RM answered.
type observedCluster struct {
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

var fairMaximum = regexp.MustCompile(`name="(\w+)"><maxContainerAllocation>([^<]*)`)

func (c *observedCluster) inputs() Inputs {
	values := map[string]string{}
	for _, file := range []map[string]any{c.Site, c.Capacity, c.Types} {
		for key, value := range file {
			values[key] = fmt.Sprint(value)
		}
	}
	in := Inputs{
		Release:        release(c.Release),
		Sources:        []Source{{Name: "files", Values: values}},
		CapacitySource: "files",
		Nodes:          []Resources{c.Node, c.OtherNode},
	}
	if match := fairMaximum.FindStringSubmatch(c.Fair); match != nil {
		in.Allocations = &hadoopconf.Allocations{
			Queues: []hadoopconf.FairQueue{{Path: "root." + match[1], Maximum: match[2]}},
		}
	}
	return in
}

func TestObservedCases(t *testing.T) {
	var total, crashes int
	for line := range strings.Lines(string(must(os.ReadFile("testdata/observed.jsonl")))) {
		var cluster observedCluster
		if err := json.Unmarshal([]byte(line), &cluster); err != nil {
			t.Fatal(err)
		}
		// The snapshot goes through its stored form, as it does when the gateway restarts.
		var snapshot Snapshot
		if err := json.Unmarshal(must(json.Marshal(must(Build(cluster.inputs())))), &snapshot); err != nil {
			t.Fatal(err)
		}
		for _, c := range cluster.Cases {
			total++
			if strings.Contains(c.Refused, "ArithmeticException") {
				crashes++
				continue
			}
			path := snapshot.Model().ResolveName(cmp.Or(c.Queue, "default")).Path
			ask := Ask{Queue: path, AM: c.Via != "allocate", Resources: c.Ask}
			grant, err := snapshot.Normalize(ask)
			// An RM drops a type that it lacks. The gateway refuses that, so the rest of such an ask is compared.
			refusal, refused := errors.AsType[*Refusal](err)
			if refused && refusal.Cause == UnknownType && c.Granted[refusal.Resource].Value == 0 {
				delete(ask.Resources, refusal.Resource)
				grant, err = snapshot.Normalize(ask)
			}
			agrees := c.Refused != ""
			if err == nil {
				agrees = c.Refused == "" && nonZero(grant.Resources) == nonZero(c.Granted)
			}
			if !agrees {
				t.Errorf("%s %s, %s in %s, %v: got %v %v; the RM gave %v %s",
					cluster.Release, cluster.Config, c.Via, c.Queue, c.Ask, grant, err, c.Granted, c.Refused)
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
	return []Source{{Name: "/conf", Values: values}}
}

func memory(mb, vcores int64) Resources {
	return Resources{"memory-mb": {Value: mb}, "vcores": {Value: vcores}}
}

const class = "resourcemanager.scheduler.class"

func TestAnswersExplainThemselves(t *testing.T) {
	recent := release("3.4.2")
	const increment = "scheduler.increment-allocation-mb"
	sls := settings(class, "org.apache.hadoop.yarn.sls.scheduler.SLSFairScheduler", increment, "512")
	foreign := settings(class, "com.example.FairScheduler", increment, "512")
	page := map[string]Resources{"a.small": memory(2048, 4), "default": memory(8192, 4)}
	for name, c := range map[string]struct {
		in   Inputs // of a recent release, unless it says otherwise
		ask  Ask
		want []string
	}{
		"no settings": {
			ask: Ask{Resources: memory(100, 4)},
			want: []string{
				"raised to the minimum, 1024",
				"vcores: ignored by this calculator",
				"none of the RM's settings",
				"set `calculator`",
			},
		},
		"the simulator's FairScheduler": {
			in:   Inputs{Sources: sls},
			ask:  Ask{Resources: memory(1100, 1)},
			want: []string{"memory-mb:1536", "a multiple of the increment, 512"},
		},
		"a foreign scheduler": {
			in:   Inputs{Sources: foreign},
			ask:  Ask{Resources: memory(1100, 1)},
			want: []string{"unknown: com.example.FairScheduler"},
		},
		"a foreign scheduler that follows Fair": {
			in:   Inputs{Sources: foreign, Scheduler: Fair},
			ask:  Ask{Resources: memory(1100, 1)},
			want: []string{"memory-mb:1536"},
		},
		"the dominant calculator": {
			in:   Inputs{Calculator: DominantCalculator},
			ask:  Ask{Resources: memory(1, 3)},
			want: []string{"vcores:3"},
		},
		"a foreign calculator": {
			in:   Inputs{Sources: settings("scheduler.capacity.resource-calculator", "a.B")},
			want: []string{"unknown: a.B"},
		},
		"an unknown type": {
			ask:  Ask{Resources: Resources{"yarn.io/gpu": {Value: 1}}},
			want: []string{`no resource type "yarn.io/gpu"`},
		},
		"a queue's maximum on the page": {
			in:   Inputs{PageQueues: page},
			ask:  Ask{Queue: "root.a.small", Resources: memory(2049, 1)},
			want: []string{"above the queue's maximum, 2048 (the scheduler page)"},
		},
		"a maximum that a refresh has raised": {
			in:   Inputs{Maximum: memory(16384, 4)},
			ask:  Ask{Resources: memory(16385, 1)},
			want: []string{"the maximum, 16384 (getNewApplication)"},
		},
		"a maximum that only the nodes lower": {
			in:   Inputs{Maximum: memory(5000, 4), Nodes: []Resources{memory(5000, 8)}},
			ask:  Ask{Resources: memory(6000, 1)},
			want: []string{"above the largest live node, 5000"},
		},
		"a release that ignores its nodes' size": {
			in:   Inputs{Release: release("2.6.5"), Nodes: []Resources{memory(5000, 8)}},
			ask:  Ask{Resources: memory(6000, 1)},
			want: []string{"memory-mb:6144", "so the container waits"},
		},
		"a maximum that a refresh has lowered": {
			in: Inputs{
				Sources: settings("scheduler.maximum-allocation-mb", "0x4000"),
				Maximum: memory(4096, 4),
				Nodes:   []Resources{memory(32768, 8)},
			},
			ask:  Ask{Resources: memory(8000, 1)},
			want: []string{"the maximum, 4096 (getNewApplication)"},
		},
		"a queue that is yet to be created": {
			in: Inputs{CapacitySource: "files", Sources: settings(
				"scheduler.capacity.root.queues", "users",
				"scheduler.capacity.root.users.maximum-allocation-mb", "2048",
				"scheduler.capacity.root.users.auto-queue-creation-v2.enabled", "true",
			)},
			ask:  Ask{Queue: "root.users.bob", Resources: memory(2049, 1)},
			want: []string{"the queue's maximum, 2048"},
		},
		"a bad allocation file that is not in use": {
			in:   Inputs{FairErr: os.ErrInvalid},
			ask:  Ask{Resources: memory(1, 1)},
			want: []string{"memory-mb:1024"},
		},
		"the oldest release": {
			in:   Inputs{Release: release("2.0.0")},
			ask:  Ask{Resources: memory(129, 1)},
			want: []string{"[memory-mb:256]"},
		},
	} {
		c.in.Release = cmp.Or(c.in.Release, recent)
		snapshot := must(Build(c.in))
		grant, err := snapshot.Normalize(c.ask)
		for _, part := range c.want {
			if got := fmt.Sprint(grant, err, snapshot.Assumed); !strings.Contains(got, part) {
				t.Errorf("%s: %q is not in %s", name, part, got)
			}
		}
	}
}

func TestSettingsThatHadoopRejectsAreErrors(t *testing.T) {
	const fair = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
	for _, c := range []struct {
		keys []string // the last is at fault
		want string
	}{
		{[]string{"scheduler.minimum-allocation-mb", "${nobody}"}, "not a whole number"},
		{[]string{"scheduler.minimum-allocation-mb", "512m"}, "takes no unit"},
		{[]string{"scheduler.maximum-allocation-mb", "8G"}, "takes no unit"},
		{[]string{"scheduler.maximum-allocation-vcores", "4.0"}, "not a whole number"},
		{[]string{"scheduler.maximum-allocation-mb", "8589934592"}, "too large"},
		{[]string{"scheduler.minimum-allocation-mb", "0"}, "would not start"},
		{[]string{"scheduler.maximum-allocation-mb", "512"}, "below the minimum, 1024"},
		{[]string{"scheduler.minimum-allocation-mb", "16384"}, "above the maximum, 8192"},
		{[]string{"resource-types", "gpu", "resource-types.gpu.maximum-allocation", "1k"}, "takes no unit"},
		{[]string{"resourcemanager.scheduler.class", fair, "scheduler.increment-allocation-mb", "1g"}, "takes no unit"},
		{[]string{"scheduler.capacity.root.maximum-allocation-mb", "2Gi"}, "takes no unit"},
		{[]string{"scheduler.capacity.maximum-applications", "10k"}, "takes no unit"},
		{[]string{"scheduler.capacity.queue-mappings", "alice:adhoc"}, "neither u:USER:QUEUE"},
		{[]string{"scheduler.capacity.mapping-rule-format", "yaml"}, `neither "legacy"`},
		{[]string{
			"scheduler.capacity.mapping-rule-format", "json",
			"scheduler.capacity.mapping-rule-json", `{"rules": [{"type": "user", "matches": "*", "policy": "own"}]}`,
		}, `rule 1: there is no policy "own"`},
	} {
		sources := settings(c.keys...)
		sources[0].Where = func(string) string { return "yarn-site.xml:7" }
		_, err := Build(Inputs{Release: release("3.4.2"), Sources: sources, CapacitySource: "files"})
		place := "yarn-site.xml:7: yarn." + c.keys[len(c.keys)-2] + ": "
		if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q at %s", c.keys, err, c.want, place)
		}
	}
}

func TestNoJobIsRefusedOnAGuess(t *testing.T) {
	build := func(in Inputs) *Snapshot {
		in.Release = release("3.4.2")
		return must(Build(in))
	}
	reported := memory(8192, 4)
	gpu := Resources{"gpu": {Value: 1}}
	confirmed := build(Inputs{Maximum: reported})
	withKey := build(Inputs{Sources: settings("scheduler.maximum-allocation-mb", "4096")})

	for name, c := range map[string]struct {
		snapshot *Snapshot
		size     Resources
		refused  bool
	}{
		"a default, unseen": {build(Inputs{}), memory(9000, 1), false},
		"a default":         {confirmed, memory(9000, 1), true},
		"a key, unseen":     {withKey, memory(5000, 1), true},
		"a type, unseen":    {build(Inputs{}), gpu, false},
		"a type":            {confirmed, gpu, true},
		"a new type":        {confirmed.Patched(Inputs{Maximum: gpu, Units: map[string]string{"gpu": ""}}), gpu, false},
		"a raised maximum":  {confirmed.Patched(Inputs{Maximum: memory(9000, 4)}), memory(9000, 1), false},
	} {
		if refusal := c.snapshot.Check(Ask{AM: true, Resources: c.size}); (refusal != nil) != c.refused {
			t.Errorf("%s: %v", name, refusal)
		}
	}
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	parse := func(typed string) (Quantity, error) {
		resource, text, _ := strings.Cut(typed, " ")
		return ParseQuantity(resource, text)
	}
	for typed, want := range map[string]string{
		"memory-mb 1100":   "1100",
		"memory-mb 1100m":  "1100",
		"memory-mb 4g":     "4096",
		"memory-mb 4Gi":    "4096",
		"memory-mb  4 GB ": "4096",
		"memory-mb 1.5g":   "1536",
		"memory-mb 1025k":  "2",
		"disk 210M":        "210M",
		"vcores 2":         "2",
	} {
		if q, err := parse(typed); err != nil || q.String() != want {
			t.Errorf("%s: got %s, %v; want %s", typed, q, err, want)
		}
	}
	for typed, want := range map[string]string{
		"memory-mb -1":              "negative",
		"memory-mb -1k":             "negative",
		"memory-mb 1.5":             "add a unit",
		"memory-mb 1,100":           "not a size",
		"memory-mb 4x":              "unit",
		"memory-mb 99999999999999p": "too large",
		"vcores 500m":               "take none",
		"vcores 1.5":                "not a whole number",
		"vcores 3000000000":         "too large",
		"disk 1g":                   `unit "g" is unknown`,
		"disk 9223372036854775808":  "too large",
	} {
		if q, err := parse(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want an error with %q", typed, q, err, want)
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
			Release:    release(rapid.SampledFrom([]string{"2.10.2", "3.4.2"}).Draw(t, "release")),
			Calculator: DominantCalculator,
			Scheduler:  rapid.SampledFrom([]Rule{Capacity, Fair}).Draw(t, "rule"),
			Sources: settings(
				"resource-types", "x",
				"resource-types.x.units", units.Draw(t, "unit"),
				"resource-types.x.minimum-allocation", draw(),
				"resource-types.x.maximum-allocation", draw(),
				"resource-types.x.increment-allocation", draw(),
			),
		}))
		asked := Quantity{number.Draw(t, "ask"), units.Draw(t, "ask's unit")}
		grant, err := snapshot.Normalize(Ask{Resources: Resources{"x": asked}})
		if err != nil {
			return
		}
		x := snapshot.Type("x")
		if granted := grant.Resources["x"]; granted.Value < 0 || granted.exceeds(Quantity{x.Maximum.Value, x.Unit}) {
			t.Fatalf("granted %v of %+v", grant, x)
		}
	})
}
