// Package scheduler answers the question "which queue would this RM put this job in?", for each of Hadoop's schedulers
// and releases. It does no I/O.
//
// No RM tells all of its rules, and a file may be out of date. So an answer says what it rests on, and none is a
// reason to refuse a job, unless the job would end the RM.
package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/schemas"
)

// A Kind is one of Hadoop's schedulers.
type Kind string

// The kinds.
const (
	Capacity Kind = "capacity"
	Fair     Kind = "fair"
	Fifo     Kind = "fifo"
)

// DefaultQueue is what a job names if its user has chosen no queue.
const DefaultQueue = "default"

// A Model is one cluster's queues and rules at one moment. It is never changed. A nil one knows nothing.
//
// Resolve, ResolveName and the methods that spell or learn take a client's name, and apply the [QueueMap] to it.
// Lookup, Find and PathOf take one of the cluster's own.
type Model struct {
	tree
	kind     Kind
	release  *schemas.Release
	rules    Rules
	mappings mappingIndex
	history  *History
	queueMap *QueueMap
}

// Known is false if none of the cluster's queues has been read.
func (m *Model) Known() bool { return m.Kind() != "" }

// New returns nil if no queue is known, or if the scheduler is none of Hadoop's. history may be nil.
func New(kind Kind, release *schemas.Release, layout Layout, history *History) *Model {
	if kind == Fifo {
		layout.Queues = []Queue{{Path: Rooted(DefaultQueue)}}
	}
	if len(layout.Queues) == 0 || kind != Capacity && kind != Fair && kind != Fifo {
		return nil
	}
	return &Model{
		tree:     newTree(layout.Queues),
		kind:     kind,
		release:  release,
		rules:    layout.Rules,
		mappings: indexMappings(layout.Rules.Mappings),
		history:  history,
	}
}

// A Job has what an RM's rules can go by, but for the user's groups, which only the RM knows.
type Job struct {
	User, Queue, Name string
	Tags              []string
}

// A Basis says how far an answer can be trusted.
type Basis int

// With the first three, the gateway cannot tell. With the first two, it assumes that no unknown rule moves the job.
const (
	Assumed   Basis = iota // the rules have not been read
	Undecided              // a rule that may apply goes by something that only the RM knows
	Recalled               // the user's last job landed there, but under other rules or another name
	Likely                 // a file says so, which may be out of date; or a rejection suggests it
	Observed               // the RM's own rules say so, or it has just put a job like this one there
)

// An Answer says where an RM would put a job.
type Answer struct {
	Basis Basis
	// Path is that of the queue. It is empty if there is none, and Rejection then says why, as in "has no such queue".
	Path      string
	Rejection string
	// Queue is the one at Path. It is nil if the RM has yet to create it.
	Queue *Queue
	// Others are queues that a rule may move the job to, if the gateway cannot tell.
	Others []*Queue
	// Spelling is the name that the RM must be sent. It is the job's own wherever the RM understands that.
	Spelling string
	// ByName means that a mapping has matched the job's name, so that the user's other jobs may land elsewhere.
	ByName bool
	// Fatal means that the RM would exit. Rejection says why.
	Fatal bool
}

// Known is false if the gateway cannot tell.
func (a *Answer) Known() bool { return a.Basis >= Likely }

// Resolve says where the RM would put a job now.
func (m *Model) Resolve(job Job) Answer {
	job.Queue = m.Rename(job.Queue)
	answer := m.byRules(job)
	if !m.Known() || answer.Fatal {
		return answer
	}
	if m.history != nil && answer.Basis != Observed {
		m.consultHistory(job, &answer)
	}
	answer.Others = slices.DeleteFunc(answer.Others, func(other *Queue) bool {
		return other == nil || other == answer.Queue
	})
	return answer
}

// ResolveName is Resolve for nobody in particular. It says which queue a name means, or would have created.
func (m *Model) ResolveName(name string) Answer {
	name = m.Rename(name)
	if !m.Known() {
		return m.byRules(Job{Queue: name})
	}
	unmapped := *m
	unmapped.mappings = mappingIndex{}
	unmapped.rules = Rules{Policy: defaultPolicy(true, false)}
	if queue := m.Find(name); queue != nil && !queue.Parent && m.kind != Fair {
		return Answer{Path: queue.Path, Queue: queue, Spelling: m.spell(name)}
	}
	return unmapped.byRules(Job{Queue: name})
}

// byRules tries the job's own spelling first, so that a job which the RM takes as it is lands where it would have.
func (m *Model) byRules(job Job) Answer {
	if !m.Known() {
		return Answer{Path: Rooted(job.Queue), Spelling: job.Queue}
	}
	answer := m.place(job)
	if answer.Path != "" {
		return answer
	}
	job.Queue = m.spell(job.Queue)
	if job.Queue == answer.Spelling {
		return answer
	}
	return m.place(job)
}

func (m *Model) place(job Job) Answer {
	p := &placement{Model: m, job: job, Answer: Answer{Spelling: job.Queue}}
	if m.rules.Live {
		p.Basis = Observed
	} else if m.rules.Source != "" {
		p.Basis = Likely
	}
	switch m.kind {
	case Fair:
		p.placeFair()
	case Fifo:
		p.Basis = Observed
		p.admit(m.byPath[Rooted(DefaultQueue)])
	default:
		p.placeCapacity()
	}
	return p.Answer
}

// A placement works out one answer.
type placement struct {
	*Model
	Answer
	job Job
}

func (p *placement) admit(queue *Queue) {
	if queue.Parent {
		p.reject("has the queue %.100q only as the parent of others", queue.Path)
		return
	}
	p.Path = queue.Path
	p.Queue = queue
}

func (p *placement) reject(format string, args ...any) { p.Rejection = fmt.Sprintf(format, args...) }

func (p *placement) rejectUnknown(name string) {
	if paths := p.byName[name]; len(paths) > 1 && p.kind == Capacity {
		p.reject("has several queues called %.100q, such as %q and %q", name, paths[0].Path, paths[1].Path)
	} else {
		p.reject("has no leaf queue %.100q", name)
	}
}

// Lookup returns the queue that the RM itself takes a name for, or nil.
func (m *Model) Lookup(name string) *Queue {
	switch {
	case m == nil:
		return nil
	case m.kind != Capacity:
		return m.byPath[Rooted(name)]
	case !m.release.Has(schemas.QueuePaths):
		return m.byFlatName(name)
	case strings.Contains(name, "."):
		return m.byPath[name]
	}
	return m.byUniqueName(name)
}

// Find returns the queue that a name means in any scheduler's spelling, or nil. A path names one queue only:
// "root.etl" is not "root.batch.etl".
func (m *Model) Find(name string) *Queue {
	if m == nil {
		return nil
	}
	if queue := m.Lookup(name); queue != nil {
		return queue
	}
	if queue := m.byUniqueName(name); queue != nil || len(m.byName[name]) > 1 {
		return queue
	}
	return m.byPath[Rooted(name)]
}

// Spell returns a client's name as the RM understands it. One that means no queue there is only mapped.
func (m *Model) Spell(name string) string { return m.spell(m.Rename(name)) }

// SpellPlan is Spell for a reservation's queue, which the FairScheduler knows only by its path. A name that is not
// mapped stays as it is.
func (m *Model) SpellPlan(name string) string {
	switch {
	case !m.IsMapped(name):
		return name
	case m.kind == Fair:
		return m.PathOf(m.Rename(name))
	}
	return m.Spell(name)
}

func (m *Model) spell(name string) string {
	queue := m.Find(name)
	switch {
	case queue == nil || m.Lookup(name) == queue:
		return name
	case m.kind == Capacity && !m.release.Has(schemas.QueuePaths):
		return m.nameOf(queue.Path)
	}
	return queue.Path
}

// Names returns the spellings, without "root.", of the queue at a path.
func (m *Model) Names(path string) []string {
	names := []string{short(path)}
	if m == nil {
		return names
	}
	leaf := m.nameOf(path)
	queue := m.Find(leaf)
	if leaf != names[0] && queue != nil && queue.Path == path {
		names = append(names, leaf)
	}
	return names
}

// NamesFor returns the spellings of the queue that a job's name or the rules lead to. Unlike [Model.Resolve] it leaves
// out history, so that like jobs get like answers, and the map, so that no entry of it changes a job's route.
func (m *Model) NamesFor(job Job) (names []string) {
	if queue := m.Find(job.Queue); queue != nil {
		names = m.Names(queue.Path)
	}
	if answer := m.byRules(job); answer.Known() && answer.Path != "" {
		names = append(names, m.Names(answer.Path)...)
	}
	return names
}

// Kind returns the scheduler. It is empty if the model is nil.
func (m *Model) Kind() Kind {
	if m == nil {
		return ""
	}
	return m.kind
}

// MaxApplications is how many unfinished jobs the whole cluster takes by its settings, or 0 if that is not known.
func (m *Model) MaxApplications() int {
	if m.Kind() != Capacity || !m.release.Has(schemas.LimitsClusterApplications) {
		return 0
	}
	return m.rules.MaxApplications
}

// MayNeedNodes tells whether the release can have queues that take no job while the cluster has no node.
func (m *Model) MayNeedNodes() bool {
	return m.Known() && m.kind != Fifo && m.release.Has(schemas.SizesQueuesByNodes)
}

// A Reading is what is known of a cluster's queues at one moment. It is never changed.
type Reading struct {
	Model *Model // may be nil
	// Counted is when the scheduler page was last asked for and answered. It is zero if this gateway has not read it.
	Counted time.Time
	// LimitsUnread means that the cluster's queues may have limits, and that its web address has never told them.
	LimitsUnread bool
	// ShowsCreation means that the scheduler page or a file has told which parents create queues.
	ShowsCreation bool
}
