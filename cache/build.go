package cache

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// A Source is a set of Hadoop's keys, such as an RM's /conf page or a folder of its files.
type Source struct {
	Name   string
	Values map[string]string
	Where  func(key string) string // gives the file and line of a key, for errors; may be nil
}

// Inputs is all that is known of a cluster. Only Release must be given.
type Inputs struct {
	Release *schemas.Release
	Taken   time.Time
	Sources []Source // the first that has a key wins

	// Scheduler and Calculator come from the gateway's config, and override all else.
	Scheduler  Rule
	Calculator string

	// CapacitySource names the source that has all of capacity-scheduler.xml, so that an absent key is at its default.
	// It is empty if none has.
	CapacitySource string
	LiveRules      bool   // that source is the RM itself
	MappingFile    []byte // the CapacityScheduler's file of mapping rules, if it has one and that is at hand
	// Allocations is the FairScheduler's file, or nil. FairErr says why it cannot be read, which matters only if
	// the scheduler is Fair.
	Allocations *hadoopconf.Allocations
	FairErr     error

	// The rest is what a running RM tells.
	Page       []scheduler.Queue    // from its scheduler page
	PageQueues map[string]Resources // the leaves among those, by path without "root.", with any maximum shown
	Maximum    Resources            // from getNewApplication; nil if the RM was not asked
	Minimum    Resources            // from the same, on alpha releases
	Units      map[string]string    // from getResourceTypeInfo
	Nodes      []Resources          // the live ones
}

// The sources of a [Setting] other than a key. Snapshots are stored with them, so they must not change.
const (
	fromConfig  = "the gateway's config"
	fromDefault = "the default of " // and then the release
	fromLive    = "getNewApplication"
	fromPage    = "the scheduler page"
	fromNodes   = "getClusterNodes"
)

const typesPrefix = "yarn.resource-types"

// A builder carries on after an error, and keeps the first.
type builder struct {
	Inputs
	snapshot *Snapshot
	err      error
	places   map[string]string // the file, line and key of each setting that was looked up, by its source
}

// Build works out a snapshot. It fails on a value that the RM could not have read either.
func Build(in Inputs) (*Snapshot, error) {
	snapshot := &Snapshot{Release: in.Release.String(), Taken: in.Taken, Unconfirmed: in.Maximum == nil}
	b := &builder{Inputs: in, snapshot: snapshot, places: map[string]string{}}
	if len(in.Sources) == 0 {
		b.assume("none of the RM's settings can be read, so those of %s by default are used; "+
			"set `web` or `hadoop_conf`", in.Release)
	}
	b.readScheduler()
	for _, name := range b.typeNames() {
		b.snapshot.Types = append(b.snapshot.Types, b.readType(name))
	}
	b.readLayout()
	b.readQueues()
	return b.snapshot, b.err
}

func (b *builder) assume(format string, args ...any) {
	b.snapshot.Assumed = append(b.snapshot.Assumed, fmt.Sprintf(format, args...))
}

// byDefault returns a value that no key sets.
func byDefault[T any](value T, release *schemas.Release) Setting[T] {
	return Setting[T]{value, fromDefault + release.String()}
}

// lookUp returns the first of keys that is set, or a setting that is not.
func (b *builder) lookUp(keys ...string) Setting[string] {
	for _, key := range keys {
		for _, source := range b.Sources {
			found := Setting[string]{strings.TrimSpace(source.Values[key]), key + " in " + source.Name}
			if found.Value == "" {
				continue
			}
			if source.Where != nil {
				b.places[found.Source] = source.Where(key) + ": " + key
			}
			return found
		}
	}
	return Setting[string]{}
}

// list reads a key that is a list of names.
func (b *builder) list(key string) []string {
	return strings.FieldsFunc(b.lookUp(key).Value, func(r rune) bool { return r == ',' || r <= ' ' })
}

// fail keeps the first error, with the place of the setting that caused it.
func (b *builder) fail(found Setting[string], err error) {
	b.err = cmp.Or(b.err, fmt.Errorf("%s: %w", cmp.Or(b.places[found.Source], found.Source), err))
}

// amount reads the first of keys that is set, or else returns the fallback. As in Hadoop, it must be a plain number.
func (b *builder) amount(fallback int64, keys ...string) Setting[int64] {
	found := b.lookUp(keys...)
	if !found.isSet() {
		return byDefault(fallback, b.Release)
	}
	base := 10
	digits, isHex := strings.CutPrefix(strings.ToLower(found.Value), "0x")
	if isHex {
		base = 16
	}
	bits := 64
	if !strings.HasPrefix(found.Source, typesPrefix) { // Hadoop reads all other keys as a Java int
		bits = 32
	}
	value, err := strconv.ParseInt(digits, base, bits)
	if errors.Is(err, strconv.ErrRange) {
		b.fail(found, fmt.Errorf("%.50s is too large for Hadoop", found.Value))
	} else if err != nil {
		b.fail(found, fmt.Errorf("%.50q is not a whole number, and Hadoop takes no unit here", found.Value))
	}
	return Setting[int64]{value, found.Source}
}

// parse reads a setting that may have a unit, and converts it to another.
func (b *builder) parse(found Setting[string], unit string) Setting[int64] {
	q, err := parseExact(found.Value)
	if err != nil {
		b.fail(found, err)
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
	s := b.snapshot
	class := b.lookUp("yarn.resourcemanager.scheduler.class")
	s.Class = class.Value
	switch {
	case b.Scheduler != "":
		s.Scheduler = Setting[Rule]{b.Scheduler, fromConfig}
	case class.isSet():
		s.Scheduler = Setting[Rule]{cmp.Or(rules[class.Value], Unknown), class.Source}
	case b.Release.Has(schemas.CapacityByDefault):
		s.Scheduler = byDefault(Capacity, b.Release)
	default:
		s.Scheduler = byDefault(Fifo, b.Release)
	}
	if s.Scheduler.Value == Capacity {
		b.readCalculator()
	}
}

func (b *builder) readCalculator() {
	s := b.snapshot
	class := b.lookUp(capacityPrefix + "resource-calculator")
	switch {
	case b.Calculator != "":
		s.Calculator = Setting[string]{b.Calculator, fromConfig}
	case strings.HasSuffix(class.Value, ".resource.DominantResourceCalculator"):
		s.Calculator = Setting[string]{DominantCalculator, class.Source}
	case strings.HasSuffix(class.Value, ".resource.DefaultResourceCalculator"):
		s.Calculator = Setting[string]{DefaultCalculator, class.Source}
	case class.isSet(): // with a calculator that is not Hadoop's, the rounding is unknown too
		s.Class = class.Value
		s.Scheduler = Setting[Rule]{Unknown, class.Source}
	default:
		s.Calculator = byDefault(DefaultCalculator, b.Release)
		if b.CapacitySource == "" {
			b.assume("no endpoint tells the calculator, so it is taken for the default one; " +
				"set `calculator` or `hadoop_conf`")
		}
	}
}

func (b *builder) hasCustomTypes() bool { return b.Release.HasField("Resource", "resource_value_map") }

// typeNames lists the cluster's resource types, memory first.
func (b *builder) typeNames() []string {
	names := []string{yarn.Memory}
	if b.Release.HasField("Resource", "virtual_cores") {
		names = append(names, yarn.VCores)
	}
	if !b.hasCustomTypes() {
		return names
	}
	custom := b.list(typesPrefix)
	if b.Units != nil { // the RM's own list is surer than its settings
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

// builtInSuffixes has the endings of the keys that memory and vcores had before there were other resource types.
var builtInSuffixes = map[string]string{yarn.Memory: "-mb", yarn.VCores: "-vcores"}

// limitKeys lists the keys that set a type's "minimum", "maximum" or "increment". The first that is set wins.
// typed says whether the release reads this limit under yarn.resource-types.
func limitKeys(name, limit string, typed bool) (keys []string) {
	if typed {
		keys = append(keys, typesPrefix+"."+name+"."+limit+"-allocation")
	}
	if suffix, builtIn := builtInSuffixes[name]; builtIn {
		keys = append(keys, "yarn.scheduler."+limit+"-allocation"+suffix)
	}
	return keys
}

func (b *builder) readUnit(name string) string {
	if _, builtIn := builtInSuffixes[name]; builtIn {
		return ""
	}
	if unit, reported := b.Units[name]; reported {
		return unit
	}
	return b.lookUp(typesPrefix + "." + name + ".units").Value
}

func (b *builder) readType(name string) ResourceType {
	t := ResourceType{Name: name, Unit: b.readUnit(name)}
	rule := b.snapshot.Scheduler.Value
	minimum, maximum, increment := b.defaults(name)
	t.Minimum = b.amount(minimum, limitKeys(name, "minimum", b.hasCustomTypes())...)
	t.Maximum = b.amount(maximum, limitKeys(name, "maximum", b.hasCustomTypes())...)
	if rule == Fair && b.Release.Has(schemas.ValidatesRequests) {
		keys := limitKeys(name, "increment", b.Release.Has(schemas.TypedIncrements))
		if found := b.lookUp(keys...); strings.HasPrefix(found.Source, typesPrefix) { // this key alone takes a unit
			t.Increment = b.parse(found, settingUnit(t))
		} else {
			t.Increment = b.amount(increment, keys...)
		}
	}
	b.checkBounds(t)
	if name == yarn.VCores && rule == Fifo && !b.Release.Has(schemas.FifoVCores) {
		t.Maximum = Setting[int64]{1, "the FifoScheduler of " + b.Release.String()}
	}
	if reported := b.Minimum[name].Value; reported > 0 && reported != t.Minimum.Value {
		t.Minimum = Setting[int64]{reported, fromLive}
	}
	t.readNodes(b.Nodes)
	b.correctMaximum(&t)
	return t
}

// checkBounds fails on limits with which an RM does not start. A default may be wrong for a vendor's build, so none is
// held against an RM that runs.
func (b *builder) checkBounds(t ResourceType) {
	rule := b.snapshot.Scheduler.Value
	_, builtIn := builtInSuffixes[t.Name]
	if !builtIn || rule == Unknown || !b.Release.Has(schemas.ValidatesRequests) {
		return
	}
	fail := func(s Setting[int64], format string, args ...any) {
		b.fail(Setting[string]{Source: s.Source}, fmt.Errorf(format, args...))
	}
	least := int64(1)
	if rule == Fair || rule == Fifo && t.Name != yarn.Memory {
		least = 0
	}
	isOwnKey := func(s Setting[int64]) bool { return !s.isDefault() && !strings.HasPrefix(s.Source, typesPrefix) }
	switch {
	case isOwnKey(t.Minimum) && t.Minimum.Value < least:
		fail(t.Minimum, "%d is below %d, so the RM would not start", t.Minimum.Value, least)
	case isOwnKey(t.Maximum) && t.Maximum.Value < t.Minimum.Value:
		fail(t.Maximum, "%d is below the minimum, %d, so the RM would not start", t.Maximum.Value, t.Minimum.Value)
	case isOwnKey(t.Minimum) && t.Maximum.Value < t.Minimum.Value && b.Maximum == nil:
		fail(t.Minimum, "%d is above the maximum, %d, so the RM would not start", t.Minimum.Value, t.Maximum.Value)
	case t.Increment.Value < 0:
		fail(t.Increment, "%d is negative, so the RM would not start", t.Increment.Value)
	}
}

// settingUnit is what a setting with a unit is converted to.
func settingUnit(t ResourceType) string {
	if t.Name == yarn.Memory {
		return "Mi"
	}
	return t.Unit
}

// correctMaximum prefers the maximum that the RM reports to that of its settings, which are stale once its queues
// have been refreshed. But a report that may be capped by the largest node can only raise the maximum.
func (b *builder) correctMaximum(t *ResourceType) {
	reported := b.Maximum[t.Name].in(t.Unit)
	if reported <= 0 || reported == t.Maximum.Value {
		return
	}
	if reported > t.Maximum.Value || !b.mayBeCappedByNode(t, reported) {
		t.Maximum = Setting[int64]{reported, fromLive}
	}
}

// mayBeCappedByNode tells whether a reported maximum may be only the size of the largest node, as it can from 2.7.
func (b *builder) mayBeCappedByNode(t *ResourceType, reported int64) bool {
	if !b.Release.Has(schemas.NodeBoundMaximum) {
		return false
	}
	if t.LargestNode.isSet() {
		return reported >= t.LargestNode.Value
	}
	// With no live node, the RM may still be going by one that has left. Its report is then better than a default,
	// but worse than a key.
	return !t.Maximum.isDefault()
}
