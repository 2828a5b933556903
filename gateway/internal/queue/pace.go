package queue

import (
	"errors"
	"math"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	// The ramp begins at this many jobs a second, and doubles ten times.
	rampRate, rampDoublings = 10, 10
	// rampSlack is how far the ramp catches up after a delay. After a delay of rampIdle it begins again.
	rampSlack, rampIdle = 100 * time.Millisecond, time.Second
	// maxBusyPause is the longest pause for an RM that keeps turning calls away.
	maxBusyPause = 2 * time.Second
)

// A pace spares a cluster the rush of a backlog, and slows down when its RM asks for that. The queue's lock guards it.
//
// The ramp goes by the jobs that were sent, and not by why they had waited. So it holds after an outage, a pause,
// a reload or a restart alike, and time in which nothing could be sent earns no burst.
type pace struct {
	rampStart time.Time
	rampSent  int

	resumeAt time.Time // after a call was turned away
	busy     wait.Backoff
}

func newPace() pace { return pace{busy: wait.Backoff{First: retryPause, Max: maxBusyPause}} }

// inBacklog is false of a job that goes straight through. It comes no faster than it would with no gateway.
func (s *setup) inBacklog(a *journal.Application) bool {
	if s.Confirm == 0 { // no client waits for its RM
		return time.Since(a.Pending.Accepted) >= rampIdle
	}
	return !time.Now().Before(a.Pending.AnswerBy) || !a.Pending.AnswerBy.After(a.Pending.Accepted)
}

// allows tells whether the ramp lets a job go now.
func (p *pace) allows(a *journal.Application, s *setup) bool {
	return !s.inBacklog(a) || !time.Now().Before(p.rampAllowsAt(s.Ramp))
}

// take counts a job that is sent.
func (p *pace) take(a *journal.Application, s *setup) {
	if !s.inBacklog(a) {
		return
	}
	late := time.Since(p.rampAllowsAt(s.Ramp))
	switch {
	case late > rampIdle:
		p.restartRamp()
	case late > rampSlack:
		p.rampStart = p.rampStart.Add(late - rampSlack)
	}
	p.rampSent++
}

func (p *pace) restartRamp() {
	p.rampStart = time.Now()
	p.rampSent = 0
}

// rampAllowsAt returns when the ramp lets the next job go. By time t it allows one job, and the integral of the
// doubling rate: 1 + rate × step / ln 2 × (2^(t/step) − 1). This solves that for t.
func (p *pace) rampAllowsAt(ramp time.Duration) time.Time {
	if p.rampSent <= 1 || ramp == 0 {
		return p.rampStart
	}
	step := ramp.Seconds() / rampDoublings
	seconds := step * math.Log2(1+float64(p.rampSent-1)*math.Ln2/(rampRate*step))
	return p.rampStart.Add(min(time.Duration(seconds*float64(time.Second)), ramp))
}

// answered takes in how a call to the RM has ended. Calls that are turned away together count as one.
func (p *pace) answered(err error) {
	switch {
	case time.Now().Before(p.resumeAt):
	case err == nil:
		p.busy.Reset()
	case errors.Is(err, hrpc.ErrBusy):
		p.resumeAt = time.Now().Add(p.busy.Next())
		p.restartRamp()
	case errors.Is(err, hrpc.ErrNotSent):
		p.resumeAt = time.Now().Add(retryPause)
	}
}
