package scheduler

import lru "github.com/hashicorp/golang-lru/v2"

const (
	// maxHistory bounds the pairs of a user and a queue's name that are kept for one cluster.
	maxHistory = 10_000
	// maxHistoryKey leaves out names that no real queue has, so that each pair is small.
	maxHistoryKey = 512
)

// A History has where jobs have landed, wherever the rules that are known did not foretell that. It outlives models,
// and is safe for concurrent use.
type History struct {
	landed *lru.Cache[historyKey, string]
}

type historyKey struct{ user, queue string }

// notMoved stands in place of a path for a job that was rejected, and so was evidently not mapped to a better queue.
const notMoved = "-"

// NewHistory returns an empty history.
func NewHistory() *History {
	landed, _ := lru.New[historyKey, string](maxHistory) // it fails only for a size of 0
	return &History{landed}
}

func (h *History) lookUp(job Job) (path string) {
	if h != nil {
		path, _ = h.landed.Get(historyKey{job.User, job.Queue})
	}
	return path
}

// Learn notes that the RM has put a job in the queue that it calls reported, and returns that queue's path.
func (m *Model) Learn(job Job, reported string) string {
	path := m.PathOf(reported)
	if m == nil || m.history == nil || len(job.User)+len(job.Queue)+len(path) > maxHistoryKey {
		return path
	}
	key := historyKey{job.User, job.Queue}
	foretold := m.byRules(job)
	if foretold.Known() && foretold.Path == path {
		m.history.landed.Remove(key)
	} else {
		m.history.landed.Add(key, path)
	}
	return path
}

// LearnRejection notes that the RM has rejected a job without naming a queue. Where the user's jobs have landed
// before is better evidence, since the cause may have been this job's own.
func (m *Model) LearnRejection(job Job) {
	if m != nil && m.history != nil && len(job.User)+len(job.Queue) <= maxHistoryKey {
		m.history.landed.ContainsOrAdd(historyKey{job.User, job.Queue}, notMoved)
	}
}

// PathOf returns the path of a queue that an RM's report names.
func (m *Model) PathOf(reported string) string {
	if queue := m.Find(reported); queue != nil {
		return queue.Path
	}
	return Rooted(reported)
}
