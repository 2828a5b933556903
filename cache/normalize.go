package cache

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// An Ask is a request for one container. A resource that it leaves out is zero.
type Ask struct {
	Queue     string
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
	UnknownType                       // the cluster would drop a resource in silence
	UnknownQueue
	UnknownRule // nothing can be said of this scheduler
)

// A Refusal is the error of [Snapshot.Normalize].
type Refusal struct {
	Cause    Cause
	Resource string // the one at fault, if one is
	Message  string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(cause Cause, resource, format string, args ...any) *Refusal {
	return &Refusal{cause, resource, fmt.Sprintf(format, args...)}
}

// Normalize gives exactly what the cluster grants, or a [*Refusal]. It is a pure function.
func (s *Snapshot) Normalize(ask Ask) (*Grant, error) {
	if s.Scheduler.Value == Unknown {
		return nil, refuse(UnknownRule, "", "unknown: %s is none of Hadoop's own, so what it grants cannot be told; "+
			"if it rounds as one of them does, say so with `follows` or `calculator`", s.Class)
	}
	if _, found := s.queue(cmp.Or(ask.Queue, "default")); !found && !s.OpenQueues && ask.Queue != "" {
		return nil, refuse(UnknownQueue, "", "there is no leaf queue %.100q; the nearest is %q", ask.Queue, spelling.Nearest(ask.Queue, slices.Sorted(maps.Keys(s.Queues))))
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

// Check is the first half of [Snapshot.Normalize], for a job that is being placed: it holds whatever the
// scheduler, takes any queue, and refuses what an alpha release would accept and then never run.
// It refuses nothing on a guess.
func (s *Snapshot) Check(ask Ask) *Refusal {
	n := s.normalizer(ask)
	n.strict = true
	name := yarn.ShortQueue(cmp.Or(ask.Queue, "default"))
	if _, listed := s.queue(name); !listed || s.Mapped || s.DefaultMapped && name == "default" {
		n.queue = Queue{} // which queue's maximum holds is for the RM to say
	}
	refusal := n.validate()
	if refusal != nil && s.Unconfirmed && (refusal.Cause == UnknownType || strings.Contains(refusal.Message, "("+fromDefault)) {
		return nil
	}
	return refusal
}

type normalizer struct {
	*Snapshot
	release *schemas.Release
	ask     Ask
	queue   Queue
	strict  bool
	grant   Grant
}

// maxParentPath keeps the search for a parent short, whatever name is asked about.
const maxParentPath = 4 << 10

func (s *Snapshot) normalizer(ask Ask) *normalizer {
	n := &normalizer{Snapshot: s, release: s.schema(), ask: ask, grant: Grant{Resources: Resources{}}}
	n.strict = n.release.Has(schemas.ValidatesRequests)
	name := cmp.Or(ask.Queue, "default")
	queue, found := s.queue(name)
	// A queue that is yet to be created takes after the nearest parent that is.
	for path := "root." + yarn.ShortQueue(name[:min(len(name), maxParentPath)]); !found && s.OpenQueues && path != "root"; {
		path = path[:strings.LastIndexByte(path, '.')]
		queue, found = s.Queues[yarn.ShortQueue(path)]
	}
	n.queue = queue
	return n
}

// schema is the reference release whose rules the cluster follows.
func (s *Snapshot) schema() *schemas.Release {
	release, err := schemas.Embedded().Find(s.Release)
	if err != nil {
		return schemas.Newest()
	}
	return release
}

func (n *normalizer) step(t *ResourceType, format string, args ...any) {
	n.grant.Steps = append(n.grant.Steps, t.Name+": "+fmt.Sprintf(format, args...))
}

// asked is what the RM takes the ask for.
func (n *normalizer) asked(t *ResourceType) Quantity {
	q, given := n.ask.Resources[t.Name]
	if !given || n.release.Has(schemas.ConvertsUnits) {
		return Quantity{q.in(t.Unit), t.Unit}
	}
	return q
}

// validate reports the lasting faults before one that a larger node would mend.
func (n *normalizer) validate() *Refusal {
	for _, name := range slices.Sorted(maps.Keys(n.ask.Resources)) {
		q := n.ask.Resources[name]
		if n.Type(name) == nil && q.Value != 0 && (name != yarn.VCores || q.Value > 1) {
			var names []string
			for _, t := range n.Types {
				names = append(names, t.Name)
			}
			return refuse(UnknownType, name, "there is no resource type %.100q, only %s; the RM would drop it in silence", name, strings.Join(names, ", "))
		}
	}
	var forNow *Refusal
	validates := n.release.Has(schemas.ValidatesRequests)
	for i := range n.Types {
		t := &n.Types[i]
		q := n.asked(t)
		above := func(cause Cause, what string, limit Setting[int64]) *Refusal {
			if limit.Source == "" || !q.exceeds(Quantity{limit.Value, t.Unit}) {
				return nil
			}
			return refuse(cause, t.Name, "%s of %s is above %s, %s (%s)", t.Name, q, what, Quantity{limit.Value, t.Unit}, limit.Source)
		}
		// What a scheduler that does not validate says of vcores means nothing: it may advertise one, and grant any number.
		if !n.strict || !validates && t.Name != yarn.Memory {
			continue
		}
		if q.Value < 0 && validates {
			return refuse(AboveMaximum, t.Name, "%s of %s is negative", t.Name, q)
		}
		if refusal := cmp.Or(above(AboveMaximum, "the queue's maximum", n.queue.Maximum[t.Name]), above(AboveMaximum, "the maximum", t.Maximum)); refusal != nil {
			return refusal
		}
		if n.release.Has(schemas.NodeBoundMaximum) {
			forNow = cmp.Or(forNow, above(AboveLargestNode, "the largest live node", t.LargestNode))
		}
	}
	return forNow
}

func (n *normalizer) round(t *ResourceType) {
	q := n.asked(t)
	if given, found := n.ask.Resources[t.Name]; found && given.Unit != q.Unit {
		n.step(t, "%s is converted to %s, rounding down", given, q)
	}
	fair, alpha := n.Scheduler.Value == Fair, !n.release.Has(schemas.ValidatesRequests)
	memoryOnly := n.Scheduler.Value == Fifo || n.Calculator.Value == DefaultCalculator
	switch {
	case fair && alpha && t.Name != yarn.Memory:
		n.step(t, "passed on unchanged by this release's FairScheduler")
	case fair && !alpha:
		if n.ask.AM && n.release.Has(schemas.FairRoundsAMsTwice) {
			n.step(t, "this release first rounds an AM as the default calculator does")
			q = n.asDefault(t, q)
		}
		q = n.fit(t, q, t.Increment.Value, "the increment")
	case memoryOnly || fair:
		q = n.asDefault(t, q)
	default:
		q = n.fit(t, q, t.Minimum.Value, "the minimum")
	}
	if node := (Quantity{t.LargestNode.Value, t.Unit}); t.LargestNode.Source != "" && q.exceeds(node) {
		n.step(t, "no live node has more than %s, so the container waits", node)
	}
	n.grant.Resources[t.Name] = q
}

// asDefault is the DefaultResourceCalculator, which knows only memory.
func (n *normalizer) asDefault(t *ResourceType, q Quantity) Quantity {
	granted := Quantity{0, t.Unit}
	switch t.Name {
	case yarn.Memory:
		if t.Minimum.Value == 0 { // Hadoop's rounding to a multiple of zero gives zero
			n.step(t, "with a minimum of 0, this calculator grants 0")
			return granted
		}
		return n.fit(t, q, t.Minimum.Value, "the minimum")
	case yarn.VCores:
		if n.Types[0].Minimum.Value > 0 {
			granted.Value = 1
		}
	}
	if q.Value != granted.Value {
		n.step(t, "ignored by this calculator, which always grants %s", granted)
	}
	return granted
}

// fit raises to the minimum, rounds up to a step, and caps. The limits are converted to the ask's unit.
func (n *normalizer) fit(t *ResourceType, q Quantity, step int64, stepName string) Quantity {
	in := func(limit int64) int64 { return Quantity{limit, t.Unit}.in(q.Unit) }
	if minimum := in(t.Minimum.Value); q.Value < minimum {
		q.Value = minimum
		n.step(t, "raised to the minimum, %s", q)
	}
	if step = in(step); step > 0 && q.Value%step != 0 {
		q.Value += min(step-q.Value%step, math.MaxInt64-q.Value)
		n.step(t, "rounded up to %s, a multiple of %s, %s", q, stepName, Quantity{step, q.Unit})
	}
	limit := func(name string, most Setting[int64]) {
		if most.Source != "" && q.Value > in(most.Value) {
			q.Value = in(most.Value)
			n.step(t, "capped at %s, %s", name, q)
		}
	}
	if n.release.Has(schemas.ValidatesRequests) {
		limit("the maximum", t.Maximum)
	}
	if n.release.Has(schemas.NodeBoundMaximum) {
		limit("the largest live node", t.LargestNode)
	}
	if n.Scheduler.Value == Fair { // Capacity checks a queue's maximum, but does not cap at it
		limit("the queue's maximum", n.queue.Maximum[t.Name])
	}
	return q
}
