// Package polls answers clients' polls of their jobs from one list of an RM's live jobs, so that the RM's load does
// not grow with the number of clients.
//
// The list is read as the gateway's own user, and what an RM shows depends on who asks. So the RM stays the judge:
// a client's first poll of each attempt is forwarded, and only one who was then shown the whole report is later
// answered from the list. The one part that differs between such viewers, the token for the AM, is theirs from that
// first answer. Whenever anything is in doubt, the poll is forwarded.
package polls

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// A list is read for polls once so many jobs are polled within the ttl, and at least one live job in pollCost.
	// A poll costs an RM about as much as six reports in a list.
	leastPolled, pollCost = 50, 4
	// A list may take quickList, or timePerPoll for each poll that it answers, or as long as pollsPerList forwarded
	// polls do, up to longestWait. Polls wait no longer for one. A slower one costs more than it saves, so none is
	// then read for restAfter times as long.
	quickList, timePerPoll, longestWait = 250 * time.Millisecond, time.Millisecond / 2, 5 * time.Second
	pollsPerList, restAfter             = 50, 10
	listTimeout                         = time.Minute
	// A job that nobody has polled for so long is forgotten. There are never more than maxJobs.
	idleAfter, maxJobs = time.Minute, 200_000
)

// A List has an RM's live jobs, as they were at some time after Asked.
type List struct {
	Apps  []yarn.Listed
	Asked time.Time
	took  time.Duration

	isLent atomic.Bool // to the one watcher that an RM's run has
}

// Return lets the list's memory serve for a later one.
func (l *List) Return() { l.isLent.Store(false) }

// A Lister reads an RM's live jobs. It may overwrite spent, which is an earlier list of its own, or nil.
type Lister func(ctx context.Context, spent []yarn.Listed) ([]yarn.Listed, error)

// A Watch belongs to one run of one RM. It reads a list only when polls or [Watch.Live] ask for one.
type Watch struct {
	read Lister
	// tellsUnmanaged is true if the RM's reports say whether their AMs are unmanaged.
	tellsUnmanaged func() bool

	mu        sync.Mutex
	jobs      map[yarn.AppID]*job
	latest    *List         // the one that the jobs have their reports from, or nil
	spent     []yarn.Listed // the list before latest, whose memory serves for the next
	serial    int64         // rises with each new latest
	reading   *reading      // or nil
	notBefore time.Time
	resting   time.Time // until when the last list, which was too slow, keeps others from being read
	lastTook  time.Duration
	pollTakes time.Duration // a moving mean of the forwarded ones
	slowest   time.Duration // of the recent lists
	live      int           // in the last list that anybody read
	demand    demand
	swept     time.Time
}

// A reading is that of a list for polls.
type reading struct {
	asked, overdue time.Time
	done           chan struct{}
}

// NewWatch reads nothing yet.
func NewWatch(read Lister, tellsUnmanaged func() bool) *Watch {
	return &Watch{read: read, tellsUnmanaged: tellsUnmanaged, jobs: map[yarn.AppID]*job{}}
}

// A demand counts the jobs that are polled, in windows as long as the ttl.
type demand struct {
	began         time.Time
	now, previous int
}

func (d *demand) count(j *job, at time.Time, ttl time.Duration) int {
	if age := at.Sub(d.began); age >= 2*ttl {
		*d = demand{began: at}
	} else if age >= ttl {
		*d = demand{began: at, previous: d.now}
	}
	if j.counted.Before(d.began) {
		j.counted = at
		d.now++
	}
	return max(d.now, d.previous)
}

// A Poll is one client's question about one job.
type Poll struct {
	ID yarn.AppID
	// Viewer is equal for two clients only if the RM takes them for the same user.
	Viewer string
	TTL    time.Duration
	// State is what the job's record says. A list that differs is behind, or has news that must be recorded first.
	State yarnpb.YarnApplicationState
	// Scratch is room for the reply. It may be nil.
	Scratch []byte
	// MayWait allows a moment's wait, if the list that can answer is on its way.
	MayWait bool
}

// An Answer has a reply, or none if the poll must be forwarded.
type Answer struct {
	Reply []byte
	// IsNews means that the viewer was last shown another state.
	IsNews bool
	// Serial changes with each list. A reply that was forwarded under an earlier one may be older than what the list
	// has shown since.
	Serial int64
}

// Answer gives up any wait when stalled is closed.
func (w *Watch) Answer(ctx context.Context, stalled <-chan struct{}, poll Poll) Answer {
	came := time.Now()
	answer, awaited := w.tryAnswer(poll, came)
	if awaited == nil || !poll.MayWait {
		return answer
	}
	select {
	case <-awaited.done:
	case <-time.After(time.Until(awaited.overdue)):
	case <-stalled:
	case <-ctx.Done():
	}
	answer, _ = w.tryAnswer(poll, came)
	return answer
}

func (w *Watch) tryAnswer(poll Poll, came time.Time) (_ Answer, awaited *reading) {
	w.mu.Lock()
	defer w.mu.Unlock()
	answer := Answer{Serial: w.serial}
	j := w.jobs[poll.ID]
	v := j.trusted(poll.Viewer, came)
	if v == nil {
		return answer, nil
	}
	polled := w.demand.count(j, came, poll.TTL)
	// If forwarded polls are slow too, then it is they that overload the RM, and a list is the cure.
	allowed := min(max(quickList, time.Duration(polled)*timePerPoll, pollsPerList*w.pollTakes), longestWait)
	isWanted := polled >= max(leastPolled, w.live/pollCost) && (w.lastTook <= allowed || came.After(w.resting))
	if isWanted && w.reading == nil && w.isDue(came, poll.TTL, polled) {
		now := time.Now()
		w.reading = &reading{asked: now, overdue: now.Add(allowed), done: make(chan struct{})}
		go w.refresh(w.reading, w.spent)
		w.spent = nil
	}
	if w.latest == nil || came.Sub(w.latest.Asked) >= poll.TTL {
		if w.reading != nil && came.Sub(w.reading.asked) < poll.TTL && came.Before(w.reading.overdue) {
			awaited = w.reading
		}
		return answer, awaited
	}
	if j.listed.serial == w.serial && w.latest.Asked.After(v.floor) {
		if app := &w.latest.Apps[j.listed.index]; app.State == poll.State {
			answer.Reply = v.replyFrom(poll.Scratch, app, w.tellsUnmanaged())
		}
	}
	if answer.Reply != nil {
		answer.IsNews = v.state != poll.State
		v.state = poll.State
	}
	return answer, nil
}

// isDue has the next list come just before the latest is too old. An earlier one would cost the RM more lists, and a
// later one makes polls wait. Only a poll starts a list, so the lead allows for the time between two of them.
func (w *Watch) isDue(now time.Time, ttl time.Duration, polled int) bool {
	if w.latest == nil {
		return !now.Before(w.notBefore)
	}
	lead := min(w.slowest+ttl/100+2*ttl/time.Duration(polled), ttl/5)
	return now.Sub(w.latest.Asked) >= ttl-lead && !now.Before(w.notBefore)
}

// refresh is no part of the trace of the poll that has started it. It ends with the RM's connection at the latest.
func (w *Watch) refresh(r *reading, spent []yarn.Listed) {
	list, err := w.list(context.Background(), spent)
	w.mu.Lock()
	defer w.mu.Unlock()
	close(r.done)
	w.reading = nil
	w.lastTook = time.Since(r.asked)
	w.resting = time.Now().Add(min(restAfter*w.lastTook, idleAfter))
	if err != nil { // the queue's watcher meets the same, and logs it
		w.notBefore = w.resting.Add(longestWait)
		return
	}
	if w.latest != nil && !w.latest.isLent.Load() {
		w.spent = w.latest.Apps
	}
	w.latest = list
	w.slowest = max(list.took, w.slowest-w.slowest/8)
	w.serial++
	usable := 0
	for i := range list.Apps {
		if app := &list.Apps[i]; app.IsWhole {
			usable++
			if j := w.jobs[app.ID]; j != nil {
				j.listed = place{w.serial, i}
			}
		}
	}
	// At least leastPolled jobs were live a moment ago, and some may have ended. If most are missing, the RM hides
	// them from the gateway's user.
	if usable < leastPolled/2 {
		w.notBefore = time.Now().Add(idleAfter)
	}
}

// Live reads a list for the caller alone.
func (w *Watch) Live(ctx context.Context) (*List, error) { return w.list(ctx, nil) }

func (w *Watch) list(ctx context.Context, spent []yarn.Listed) (*List, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list := &List{Asked: time.Now()}
	apps, err := w.read(ctx, spent)
	if err != nil {
		return list, err
	}
	list.Apps = apps
	list.took = time.Since(list.Asked)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.live = len(apps)
	return list, nil
}

// Borrow returns the list that was last read for polls, or nil unless that was asked for after since. The list stays
// as it is until [List.Return].
func (w *Watch) Borrow(since time.Time) *List {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest == nil || !w.latest.Asked.After(since) {
		return nil
	}
	w.latest.isLent.Store(true)
	return w.latest
}

// Serial is that of an [Answer].
func (w *Watch) Serial() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.serial
}

// Forwarded takes the RM's own reply to a viewer's poll, before the viewer gets it. name is the RM's for that user.
// It tells whether the viewer may have been shown another state before.
func (w *Watch) Forwarded(id yarn.AppID, viewer, name string, report []byte, took time.Duration) (isNews bool) {
	shown := yarn.ReadListed(report)
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pollTakes += (took - w.pollTakes) / 8
	j := w.jobs[id]
	if j == nil && len(w.jobs) < maxJobs {
		j = &job{}
		w.jobs[id] = j
	}
	return j == nil || j.note(viewer, &shown, string(wire.Bytes(report, yarn.ReportUser)) == name, now)
}

// Changed has the owner's next poll of a job forwarded, unless a list has been asked for since. That of any other
// viewer is forwarded in any case, since a move may have taken the right away.
func (w *Watch) Changed(id yarn.AppID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if j := w.jobs[id]; j != nil {
		for i := range j.viewers {
			v := &j.viewers[i]
			v.floor = time.Now()
			v.seesAll = v.seesAll && v.isOwner
		}
	}
}

// Sweep frees what nobody polls any more. It should be called every few seconds.
func (w *Watch) Sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.swept) < idleAfter/2 {
		return
	}
	w.swept = time.Now()
	maps.DeleteFunc(w.jobs, func(_ yarn.AppID, j *job) bool { return time.Since(j.lastPolled()) > idleAfter })
	if len(w.jobs) == 0 {
		w.latest = nil
		w.spent = nil
	}
}
