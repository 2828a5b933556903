package queue

import (
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// Load is how full the queue is.
type Load struct {
	Jobs   int
	Bytes  int64
	Parked int           // calls, on this replica
	Oldest time.Duration // how long the first job that is not sent yet has waited
}

// Load returns how full the queue is now.
func (q *Queue) Load() Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	load := Load{Jobs: q.total.jobs, Bytes: q.total.bytes, Parked: q.parked.jobs}
	for _, u := range q.roundRobin {
		for _, l := range u.lanes {
			load.Oldest = max(load.Oldest, time.Since(l.jobs[0].Pending.Accepted))
		}
	}
	return load
}

// Jobs counts a cluster's unfinished jobs, whoever submitted them, and the jobs that were chosen for it and that
// its RM has not saved yet.
func (q *Queue) Jobs(cluster string) (unfinished, onTheirWay int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.clusters[cluster]
	if c == nil {
		return 0, 0
	}
	return c.unfinished, c.picked() + len(c.unsaved)
}

// A Backlog is what waits for one cluster.
type Backlog struct {
	Queued   int // in the gateway; a job that may go to several clusters counts for each
	Accepted int // by its RM, and not running yet
	Running  int
	Stuck    string // why the RM is sent no more although it answers, or empty
}

// Backlog returns a cluster's.
func (q *Queue) Backlog(cluster string) Backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.clusters[cluster]
	if c == nil {
		return Backlog{}
	}
	return Backlog{
		Queued:   q.pendingFor[cluster],
		Accepted: c.unstarted - len(c.unsaved),
		Running:  c.unfinished - c.unstarted,
		Stuck:    c.stuckReason(q.setup.Load()),
	}
}

// Waiting counts, for each cluster, the jobs that it has or is being sent and has not started.
func (q *Queue) Waiting() map[string]int {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := map[string]int{}
	for _, c := range q.setup.Load().clusters {
		waiting[c.name] = c.waiting()
	}
	return waiting
}

// Why says what a pending job is waiting for.
func (q *Queue) Why(a *journal.Application) string {
	switch {
	case a.Pending.Restored && a.Pending.RestoreChecked:
		return "from a backup or a copy of the state. No cluster knows it; it waits for an operator to release it"
	case a.Pending.Restored:
		return "from a backup or a copy of the state, and may have been sent since. " +
			"It waits until every cluster has been asked"
	case a.Kill != "":
		return fmt.Sprintf("sent to cluster %q; a kill is stored until that answers for the job", a.Cluster)
	case a.Stage == journal.Sent && q.configured(a.Cluster).rm() == nil:
		return fmt.Sprintf("sent to cluster %q, which does not answer; it will be asked whether it has the job",
			a.Cluster)
	case a.Stage == journal.Sent:
		return fmt.Sprintf("sent to cluster %q, which has not saved it yet", a.Cluster)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if c, why := q.setup.Load().bestCluster(a); c == nil {
		return "queued, because " + why
	}
	return "queued, waiting for its turn"
}
