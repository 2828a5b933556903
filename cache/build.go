package cache

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// A Source is a set of Hadoop's keys, such as an RM's /conf page or a folder of its files.
type Source struct {
	Name   string
	Values map[string]string
}

// Inputs is all that is known of a cluster. Only Release must be given.
type Inputs struct {
	Release *schemas.Release
	Taken   time.Time
	Sources []Source // the first that has a key wins

	// Scheduler and Calculator are the operator's word, which wins over all else.
	Scheduler  Rule
	Calculator string

	// KnowsCapacityKeys says that some source is capacity-scheduler.xml, so an absent key is at its default.
	KnowsCapacityKeys bool
	// FairMaxima has maxContainerAllocation from the FairScheduler's allocation file, by queue path; "root" is the default.
	FairMaxima map[string]string
	FairFault  error // why that file cannot be read, which matters only if the scheduler is Fair

	// The rest is what a running RM tells.
	PageQueues map[string]Resources // the leaf queues on its scheduler page by path, each with any maximum that is shown
	Maximum    Resources            // from getNewApplication
	Minimum    Resources            // from the same, on alpha releases
	Units      map[string]string    // from getResourceTypeInfo
	Nodes      []Resources          // the live ones
}

const (
	fromConfig  = "the gateway's config"
	fromDefault = "the default of "
	fromLive    = "getNewApplication"
	fromPage    = "the scheduler page"
	fromNodes   = "getClusterNodes"
	typesPrefix = "yarn.resource-types"
)

type builder struct {
	Inputs
	snapshot *Snapshot
	err      error
}

// Build works out a snapshot. It fails on a value that the RM could not have read either.
func Build(in Inputs) (*Snapshot, error) {
	b := &builder{Inputs: in, snapshot: &Snapshot{Release: in.Release.String(), Taken: in.Taken, Unconfirmed: in.Maximum == nil}}
	if len(in.Sources) == 0 {
		b.assume("none of the RM's settings can be read, so those of %s by default are used; set `web` or `hadoop_conf`", in.Release)
	}
	b.readScheduler()
	for _, name := range b.typeNames() {
		b.snapshot.Types = append(b.snapshot.Types, b.readType(name))
	}
	b.readQueues()
	return b.snapshot, b.err
}

func (b *builder) assume(format string, args ...any) {
	b.snapshot.Assumed = append(b.snapshot.Assumed, fmt.Sprintf(format, args...))
}

func (b *builder) byDefault() string { return fromDefault + b.Release.String() }

// lookUp returns the first of keys that is set.
func (b *builder) lookUp(keys ...string) (found Setting[string]) {
	for _, key := range keys {
		for _, source := range b.Sources {
			if value := strings.TrimSpace(source.Values[key]); value != "" {
				return Setting[string]{value, key + " in " + source.Name}
			}
		}
	}
	return found
}

// amount reads a setting in a unit, or gives the default.
func (b *builder) amount(unit string, preset int64, keys ...string) Setting[int64] {
	found := b.lookUp(keys...)
	if found.Source == "" {
		return Setting[int64]{preset, b.byDefault()}
	}
	return b.parse(found, unit)
}

func (b *builder) parse(found Setting[string], unit string) Setting[int64] {
	if digits, isHex := strings.CutPrefix(strings.ToLower(found.Value), "0x"); isHex { // as Hadoop's getInt allows
		if value, err := strconv.ParseInt(digits, 16, 64); err == nil {
			return Setting[int64]{value, found.Source}
		}
	}
	q, err := parseExact(found.Value)
	if err != nil {
		b.err = cmp.Or(b.err, fmt.Errorf("%s: %w", found.Source, err))
	}
	if q.Unit != "" {
		q.Value = q.in(unit)
	}
	return Setting[int64]{q.Value, found.Source}
}

var rules = map[string]Rule{
	"org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler": Capacity,
	"org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler":         Fair,
	"org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler":         Fifo,
	"org.apache.hadoop.yarn.sls.scheduler.SLSFairScheduler":                              Fair,
	"org.apache.hadoop.yarn.sls.scheduler.SLSCapacityScheduler":                          Capacity,
}

func (b *builder) readScheduler() {
	s, class := b.snapshot, b.lookUp("yarn.resourcemanager.scheduler.class")
	switch s.Class = class.Value; {
	case b.Scheduler != "":
		s.Scheduler = Setting[Rule]{b.Scheduler, fromConfig}
	case class.Value != "":
		s.Scheduler = Setting[Rule]{cmp.Or(rules[class.Value], Unknown), class.Source}
	case b.Release.Has(schemas.CapacityByDefault):
		s.Scheduler = Setting[Rule]{Capacity, b.byDefault()}
	default:
		s.Scheduler = Setting[Rule]{Fifo, b.byDefault()}
	}
	if s.Scheduler.Value != Capacity {
		return
	}
	class = b.lookUp("yarn.scheduler.capacity.resource-calculator")
	switch {
	case b.Calculator != "":
		s.Calculator = Setting[string]{b.Calculator, fromConfig}
	case strings.HasSuffix(class.Value, ".resource.DominantResourceCalculator"):
		s.Calculator = Setting[string]{DominantCalculator, class.Source}
	case strings.HasSuffix(class.Value, ".resource.DefaultResourceCalculator"):
		s.Calculator = Setting[string]{DefaultCalculator, class.Source}
	case class.Value != "":
		s.Class, s.Scheduler = class.Value, Setting[Rule]{Unknown, class.Source}
	default:
		s.Calculator = Setting[string]{DefaultCalculator, b.byDefault()}
		if !b.KnowsCapacityKeys {
			b.assume("no endpoint tells the calculator, so it is taken for the default one; set `calculator` or `hadoop_conf`")
		}
	}
}

func (b *builder) typeNames() []string {
	names := []string{yarn.Memory}
	if b.Release.HasField("Resource", "virtual_cores") {
		names = append(names, yarn.VCores)
	}
	if !b.Release.HasField("Resource", "resource_value_map") {
		return names
	}
	custom := strings.FieldsFunc(b.lookUp(typesPrefix).Value, func(r rune) bool { return r == ',' || r <= ' ' })
	if b.Units != nil { // the RM knows best
		custom = slices.Sorted(maps.Keys(b.Units))
	}
	for _, name := range custom {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// defaults gives a type's minimum, maximum and increment where no key sets them.
func (b *builder) defaults(name string) (minimum, maximum, increment int64) {
	switch {
	case name == yarn.Memory && !b.Release.Has(schemas.CapacityByDefault):
		return 128, 10240, 1024
	case name == yarn.Memory:
		return 1024, 8192, 1024
	case name == yarn.VCores && b.Release.Has(schemas.FourVCoresByDefault):
		return 1, 4, 1
	case name == yarn.VCores:
		return 1, 32, 1
	case b.Release.Has(schemas.TypedIncrements):
		return 0, math.MaxInt64, 1
	}
	return 0, math.MaxInt64, 0
}

func (b *builder) readType(name string) ResourceType {
	t, rule := ResourceType{Name: name}, b.snapshot.Scheduler.Value
	old := map[string]string{yarn.Memory: "mb", yarn.VCores: "vcores"}[name]
	if unit, told := b.Units[name]; old == "" && told {
		t.Unit = unit
	} else if old == "" {
		t.Unit = b.lookUp(typesPrefix + "." + name + ".units").Value
	}
	keys := func(limit string, typed bool) (keys []string) {
		if typed {
			keys = append(keys, typesPrefix+"."+name+"."+limit+"-allocation")
		}
		if old != "" {
			keys = append(keys, "yarn.scheduler."+limit+"-allocation-"+old)
		}
		return keys
	}
	typed, unit := b.Release.HasField("Resource", "resource_value_map"), settingUnit(t)
	minimum, maximum, increment := b.defaults(name)
	t.Minimum, t.Maximum = b.amount(unit, minimum, keys("minimum", typed)...), b.amount(unit, maximum, keys("maximum", typed)...)
	if rule == Fair && b.Release.Has(schemas.ValidatesRequests) {
		t.Increment = b.amount(unit, increment, keys("increment", b.Release.Has(schemas.TypedIncrements))...)
	}
	if name == yarn.VCores && rule == Fifo && !b.Release.Has(schemas.FifoVCores) {
		t.Maximum = Setting[int64]{1, "the FifoScheduler of " + b.Release.String()}
	}
	if live, told := b.Minimum[name]; told && live.Value > 0 && live.Value != t.Minimum.Value {
		t.Minimum = Setting[int64]{live.Value, fromLive}
	}
	t.readNodes(b.Nodes)
	b.correctMaximum(&t)
	return t
}

// settingUnit is what a setting with a unit is converted to.
func settingUnit(t ResourceType) string {
	if t.Name == yarn.Memory {
		return "Mi"
	}
	return t.Unit
}

// correctMaximum believes the RM over its settings, which a refresh of its queues leaves stale.
// But from 2.7 what it tells is capped by the largest node, and then says only that the maximum is no less.
func (b *builder) correctMaximum(t *ResourceType) {
	told, found := b.Maximum[t.Name]
	live := told.in(t.Unit)
	if !found || live <= 0 || live == t.Maximum.Value {
		return
	}
	// With no live node, the RM may still be going by one that has left.
	capped := b.Release.Has(schemas.NodeBoundMaximum) &&
		(t.LargestNode.Source == "" && t.Maximum.Source != b.byDefault() || t.LargestNode.Source != "" && live >= t.LargestNode.Value)
	if !capped || live > t.Maximum.Value {
		t.Maximum = Setting[int64]{live, fromLive}
	}
}
