package cache

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// An Ask is a request for one container. A resource that it leaves out is zero.
type Ask struct {
	Queue     string // its path, as a [scheduler.Model] gives it; with none, no queue's maximum applies
	AM        bool
	Resources Resources
}

// A Grant is the container that the cluster gives for an [Ask].
type Grant struct {
	Resources Resources
	Steps     []string // how the ask became it
}

// A Cause is why there is no [Grant].
type Cause int

// The causes.
const (
	AboveMaximum     Cause = iota + 1 // the cluster refuses it, as it is configured
	AboveLargestNode                  // it refuses it only while it has no larger node
	UnknownType                       // the cluster would silently drop a resource
	UnknownRule                       // its scheduler is none of Hadoop's, so nothing can be said
)

// A Refusal is the error of [Snapshot.Normalize].
type Refusal struct {
	Cause    Cause
	Resource string // the resource type that is refused, if one is
	Message  string

	aboveDefault bool // the limit that was passed is the release's default, and was not read from the cluster
}

func (r *Refusal) Error() string { return r.Message }

func refuse(cause Cause, resource, format string, args ...any) *Refusal {
	return &Refusal{Cause: cause, Resource: resource, Message: fmt.Sprintf(format, args...)}
}

// Normalize gives exactly what the cluster grants, or a [*Refusal]. It is a pure function.
func (s *Snapshot) Normalize(ask Ask) (*Grant, error) {
	if s.Scheduler.Value == Unknown {
		return nil, refuse(UnknownRule, "", "unknown: %s is none of Hadoop's own, so what it grants cannot be told; "+
			"if it rounds as one of them does, say so with `follows` or `calculator`", s.Class)
	}
	n := s.normalizer(ask)
	if refusal := n.validate(); refusal != nil {
		return nil, refusal
	}
	for i := range s.Types {
		n.round(&s.Types[i])
	}
	return &n.grant, nil
}

// Check validates the ask of a job that is being placed, and does not round it. Unlike [Snapshot.Normalize] it works
// for any scheduler, and it refuses what an alpha release would accept and then never run.
// It refuses nothing on a guess.
func (s *Snapshot) Check(ask Ask) *Refusal {
	n := s.normalizer(ask)
	n.enforcesLimits = true
	refusal := n.validate()
	if refusal == nil {
		return nil
	}
	// Until an RM has been asked, the list of types and the default limits are guesses.
	if s.Unconfirmed && (refusal.Cause == UnknownType || refusal.aboveDefault) {
		return nil
	}
	return refusal
}

// A normalizer works out the grant for one ask.
type normalizer struct {
	*Snapshot
	release        *schemas.Release
	ask            Ask
	queue          Queue
	enforcesLimits bool // an ask above a maximum is refused
	grant          Grant
}

func (s *Snapshot) normalizer(ask Ask) *normalizer {
	release := s.Schema()
	return &normalizer{
		Snapshot:       s,
		release:        release,
		ask:            ask,
		queue:          s.queueOrParent(ask.Queue),
		enforcesLimits: release.Has(schemas.ValidatesRequests),
		grant:          Grant{Resources: Resources{}},
	}
}

// maxParentPath keeps the search for a parent short, whatever name is asked about.
const maxParentPath = 4 << 10

// queueOrParent returns a queue's limits. One that is yet to be created takes those of its nearest known parent.
func (s *Snapshot) queueOrParent(name string) Queue {
	if queue, found := s.Queues[yarn.ShortQueue(name)]; found || name == "" {
		return queue
	}
	path := scheduler.Rooted(name[:min(len(name), maxParentPath)])
	for path != "root" {
		path = path[:strings.LastIndexByte(path, '.')]
		if parent, found := s.Queues[yarn.ShortQueue(path)]; found {
			return parent
		}
	}
	return Queue{}
}

// Schema is the reference release whose rules the cluster follows.
func (s *Snapshot) Schema() *schemas.Release {
	release, err := schemas.Embedded().Find(s.Release)
	if err != nil {
		return schemas.Newest()
	}
	return release
}

func (n *normalizer) step(t *ResourceType, format string, args ...any) {
	n.grant.Steps = append(n.grant.Steps, t.Name+": "+fmt.Sprintf(format, args...))
}

// asked returns the amount of one resource as the RM reads it from the ask.
func (n *normalizer) asked(t *ResourceType) Quantity {
	q, given := n.ask.Resources[t.Name]
	if !given || n.release.Has(schemas.ConvertsUnits) {
		return Quantity{q.in(t.Unit), t.Unit}
	}
	return q
}

// validate prefers a lasting refusal to one that a larger node would end.
func (n *normalizer) validate() *Refusal {
	if refusal := n.checkTypes(); refusal != nil {
		return refusal
	}
	if !n.enforcesLimits {
		return nil
	}
	validates := n.release.Has(schemas.ValidatesRequests)
	var aboveNodes *Refusal
	for i := range n.Types {
		t := &n.Types[i]
		// A scheduler that does not validate may advertise one vcore and grant any number.
		if !validates && t.Name != yarn.Memory {
			continue
		}
		q := n.asked(t)
		if q.Value < 0 && validates {
			return refuse(AboveMaximum, t.Name, "%s of %s is negative", t.Name, q)
		}
		if refusal := t.checkLimit(q, n.queue.Maximum[t.Name], AboveMaximum, "the queue's maximum"); refusal != nil {
			return refusal
		}
		if refusal := t.checkLimit(q, t.Maximum, AboveMaximum, "the maximum"); refusal != nil {
			return refusal
		}
		if aboveNodes == nil && n.release.Has(schemas.NodeBoundMaximum) {
			aboveNodes = t.checkLimit(q, t.LargestNode, AboveLargestNode, "the largest live node")
		}
	}
	return aboveNodes
}

// checkTypes refuses an ask for a resource type that the cluster lacks.
func (n *normalizer) checkTypes() *Refusal {
	for _, name := range slices.Sorted(maps.Keys(n.ask.Resources)) {
		amount := n.ask.Resources[name].Value
		// One vcore is what every container gets, even from a release that does not count them.
		asksNothing := amount == 0 || (name == yarn.VCores && amount <= 1)
		if asksNothing || n.Type(name) != nil {
			continue
		}
		var known []string
		for _, t := range n.Types {
			known = append(known, t.Name)
		}
		return refuse(UnknownType, name, "there is no resource type %.100q, only %s; the RM would drop it in silence",
			name, strings.Join(known, ", "))
	}
	return nil
}

// checkLimit refuses an amount that is above a limit, if that limit is set.
func (t *ResourceType) checkLimit(q Quantity, limit Setting[int64], cause Cause, limitName string) *Refusal {
	most := Quantity{limit.Value, t.Unit}
	if !limit.isSet() || !q.exceeds(most) {
		return nil
	}
	refusal := refuse(cause, t.Name, "%s of %s is above %s, %s (%s)", t.Name, q, limitName, most, limit.Source)
	refusal.aboveDefault = limit.isDefault()
	return refusal
}

// round adds one resource to the grant, rounded as the scheduler does.
func (n *normalizer) round(t *ResourceType) {
	q := n.asked(t)
	if given, found := n.ask.Resources[t.Name]; found && given.Unit != q.Unit {
		n.step(t, "%s is converted to %s, rounding down", given, q)
	}
	fair := n.Scheduler.Value == Fair
	alpha := !n.release.Has(schemas.ValidatesRequests)
	memoryOnly := n.Scheduler.Value == Fifo || n.Calculator.Value == DefaultCalculator
	switch {
	case fair && alpha && t.Name != yarn.Memory:
		n.step(t, "passed on unchanged by this release's FairScheduler")
	case fair && !alpha:
		if n.ask.AM && n.release.Has(schemas.FairRoundsAMsTwice) {
			n.step(t, "this release first rounds an AM as the default calculator does")
			q = n.roundAsDefaultCalculator(t, q)
		}
		q = n.roundToStep(t, q, t.Increment.Value, "the increment")
	case memoryOnly || fair:
		q = n.roundAsDefaultCalculator(t, q)
	default:
		q = n.roundToStep(t, q, t.Minimum.Value, "the minimum")
	}
	if node, above := t.aboveLargestNode(q); above {
		n.step(t, "no live node has more than %s, so the container waits", node)
	}
	n.grant.Resources[t.Name] = q
}

// roundAsDefaultCalculator follows the DefaultResourceCalculator, which knows only memory.
func (n *normalizer) roundAsDefaultCalculator(t *ResourceType, q Quantity) Quantity {
	granted := Quantity{0, t.Unit}
	switch t.Name {
	case yarn.Memory:
		if t.Minimum.Value == 0 { // Hadoop's rounding to a multiple of zero gives zero
			n.step(t, "with a minimum of 0, this calculator grants 0")
			return granted
		}
		return n.roundToStep(t, q, t.Minimum.Value, "the minimum")
	case yarn.VCores:
		if memory := n.Types[0]; memory.Minimum.Value > 0 { // Hadoop gives one vcore with any memory at all
			granted.Value = 1
		}
	}
	if q.Value != granted.Value {
		n.step(t, "ignored by this calculator, which always grants %s", granted)
	}
	return granted
}

// roundToStep raises an amount to the minimum, rounds it up to a multiple of step, and caps it at the maxima.
func (n *normalizer) roundToStep(t *ResourceType, q Quantity, step int64, stepName string) Quantity {
	inAskedUnit := func(limit int64) int64 { return Quantity{limit, t.Unit}.in(q.Unit) }
	if minimum := inAskedUnit(t.Minimum.Value); q.Value < minimum {
		q.Value = minimum
		n.step(t, "raised to the minimum, %s", q)
	}
	step = inAskedUnit(step)
	if step > 0 && q.Value%step != 0 {
		q.Value += min(step-q.Value%step, math.MaxInt64-q.Value) // the sum must not overflow
		n.step(t, "rounded up to %s, a multiple of %s, %s", q, stepName, Quantity{step, q.Unit})
	}
	capAt := func(name string, limit Setting[int64]) {
		if limit.isSet() && q.Value > inAskedUnit(limit.Value) {
			q.Value = inAskedUnit(limit.Value)
			n.step(t, "capped at %s, %s", name, q)
		}
	}
	if n.release.Has(schemas.ValidatesRequests) {
		capAt("the maximum", t.Maximum)
	}
	if n.release.Has(schemas.NodeBoundMaximum) {
		capAt("the largest live node", t.LargestNode)
	}
	if n.Scheduler.Value == Fair { // Capacity checks a queue's maximum, but does not cap at it
		capAt("the queue's maximum", n.queue.Maximum[t.Name])
	}
	return q
}
