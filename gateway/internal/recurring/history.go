package recurring

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	day = 24 * time.Hour
	// WindowDays is how far back runs are counted. It takes in the jobs that run once a month.
	WindowDays = 35
	// KeptRuns is how many of its latest runs a job keeps for each cluster.
	KeptRuns = 60
	// keptFor is how long a job is kept after it was last seen, if it has ended more than once. It outlasts a year.
	keptFor = 400 * day
)

func expiry(job *journal.Recurring) time.Time {
	if job.Ends > 1 {
		return job.LastSeen.Add(keptFor)
	}
	return job.LastSeen.Add(WindowDays * day)
}

// WindowStart is the earliest time that counts at now.
func WindowStart(now time.Time) time.Time { return now.Add(-WindowDays * day) }

func dayOf(t time.Time) int64 { return t.Unix() / int64(day.Seconds()) }

func newJob(key Key) *journal.Recurring {
	return &journal.Recurring{ID: key.ID, User: key.User, Queue: key.Queue, Type: key.Type, Name: key.Name}
}

func see(job *journal.Recurring, at time.Time) {
	if job.FirstSeen.IsZero() || at.Before(job.FirstSeen) {
		job.FirstSeen = at
	}
	if at.After(job.LastSeen) {
		job.LastSeen = at
	}
}

// seeOn notes that a cluster has, or has had, one of the job's runs.
func seeOn(job *journal.Recurring, a *journal.Application, at time.Time) *journal.History {
	see(job, at)
	if job.Clusters == nil {
		job.Clusters = map[string]*journal.History{}
	}
	history := cmp.Or(job.Clusters[a.Cluster], &journal.History{})
	job.Clusters[a.Cluster] = history
	if a.Digest == nil && at.After(history.Bypassed) {
		history.Bypassed = at
	}
	return history
}

// hasRun is false of a job that no cluster ran, and of one whose end nobody saw.
func hasRun(a *journal.Application) bool { return a.HasEnd() && !a.EndedByGateway && a.Cluster != "" }

// AddRun takes in an ended job, unless it has it already.
func AddRun(job *journal.Recurring, a *journal.Application) {
	run := runOf(a)
	ended := time.UnixMilli(min(cmp.Or(a.Last.FinishTime, a.Changed.UnixMilli()), a.Changed.UnixMilli())).UTC()
	history := seeOn(job, a, ended)
	if slices.ContainsFunc(history.Runs, func(old journal.JobRun) bool { return old.Application == run.Application }) {
		return
	}
	job.Ends++
	at, _ := slices.BinarySearchFunc(history.Runs, run.Submitted+1, func(old journal.JobRun, after int64) int {
		return cmp.Compare(old.Submitted, after)
	})
	if at == len(history.Runs) && !run.Bypassed {
		history.Stay = a.Stay
	}
	history.Runs = slices.Insert(history.Runs, at, run)
	history.Runs = history.Runs[max(len(history.Runs)-KeptRuns, 0):]
	addToDay(history, dayOf(ended), run)
}

func addToDay(history *journal.History, number int64, run journal.JobRun) {
	at, found := slices.BinarySearchFunc(history.Days, number, func(d journal.Day, number int64) int {
		return cmp.Compare(d.Day, number)
	})
	if !found {
		history.Days = slices.Insert(history.Days, at, journal.Day{Day: number})
	}
	sums := &history.Days[at]
	sums.Runs++
	sums.MemorySeconds += run.MemorySeconds
	if run.Bypassed {
		sums.Bypassed++
	}
	latest := history.Days[len(history.Days)-1].Day
	history.Days = slices.DeleteFunc(history.Days, func(d journal.Day) bool { return d.Day < latest-WindowDays })
}

func runOf(a *journal.Application) journal.JobRun {
	last := &a.Last
	submitted := a.SubmitTime()
	launched := max(cmp.Or(last.LaunchTime, last.StartTime), submitted)
	run := journal.JobRun{
		Application:   a.ID.String(),
		Outcome:       journal.Failed,
		Submitted:     submitted,
		Wait:          launched - submitted,
		Time:          max(last.FinishTime-launched, 0),
		MemorySeconds: last.MemorySeconds,
		VCoreSeconds:  last.VCoreSeconds,
		Bypassed:      a.Digest == nil,
		MovedFrom:     a.MovedFrom,
	}
	switch {
	case last.State == yarnpb.YarnApplicationState_KILLED, last.FinalStatus == yarnpb.FinalApplicationStatus_APP_KILLED:
		run.Outcome = journal.Killed
		run.Cause = "it was killed"
	case last.State == yarnpb.YarnApplicationState_FAILED, last.FinalStatus == yarnpb.FinalApplicationStatus_APP_FAILED:
		run.Cause = causeOf(last.Diagnostics)
	default: // some AMs end well and leave the status undefined
		run.Outcome = journal.Succeeded
	}
	return run
}

// A Count has a recurring job's runs in the window.
type Count struct{ Through, Bypassed int }

// CountRuns counts those on some clusters, or on all if none is named.
func CountRuns(job *journal.Recurring, now time.Time, clusters ...string) (count Count) {
	for name, history := range job.Clusters {
		if len(clusters) > 0 && !slices.Contains(clusters, name) {
			continue
		}
		for _, d := range DaysInWindow(history, now) {
			count.Through += d.Runs - d.Bypassed
			count.Bypassed += d.Bypassed
		}
	}
	return count
}

// DaysInWindow returns the days that count at now.
func DaysInWindow(history *journal.History, now time.Time) []journal.Day {
	first := dayOf(WindowStart(now))
	if at := slices.IndexFunc(history.Days, func(d journal.Day) bool { return d.Day >= first }); at >= 0 {
		return history.Days[at:]
	}
	return nil
}

// UsesGateway tells whether a run of the job has come through the gateway within the window.
func UsesGateway(job *journal.Recurring, now time.Time) bool {
	start := WindowStart(now)
	if job.Needs != nil && job.Needs.Seen.After(start) || CountRuns(job, now).Through > 0 {
		return true
	}
	for _, history := range job.Clusters {
		if history.Bypassed.After(start) {
			return false
		}
	}
	return job.LastSeen.After(start) // it has been running for longer than that
}

// Bypasses tells whether a run has gone straight to a cluster within the window.
func Bypasses(job *journal.Recurring, cluster string, now time.Time) bool {
	history := job.Clusters[cluster]
	return history != nil && history.Bypassed.After(WindowStart(now))
}

// LatestStay says why the job's latest run was not moved between two clusters, if that was meant and did not happen.
func LatestStay(job *journal.Recurring, from, to string) (stay journal.Stay, submitted int64) {
	latest := func(cluster string) int64 {
		if history := job.Clusters[cluster]; history != nil && len(history.Runs) > 0 {
			return history.Runs[len(history.Runs)-1].Submitted
		}
		return 0
	}
	if history := job.Clusters[from]; history != nil && history.Stay.To == to && latest(from) >= latest(to) {
		return history.Stay, latest(from)
	}
	return stay, 0
}
