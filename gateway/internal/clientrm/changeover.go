package clientrm

import (
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
)

// maxChangeover ends a changeover that is held up by a job which cannot start.
const maxChangeover = time.Hour

// A Changeover is the time in which ids are still minted for an only cluster, as after a change from several. Its RM's
// ids would overtake the minted ones. It lasts only while the jobs wait that did so at its beginning: on a busy cluster
// some job always waits, and direct submitters would go first for ever.
type Changeover struct {
	mu      sync.Mutex
	run     int64 // the timestamp of the RM that it has begun for
	ends    time.Time
	waiting []*journal.Application
}

func (s *Service) isChangingOver(run int64) bool {
	if s.Queue.LastInLine() <= run {
		return false
	}
	c := s.Changeover
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run != run {
		c.run = run
		c.ends = time.Now().Add(maxChangeover)
		c.waiting = s.Journal.Unfinished(func(a *journal.Application) bool {
			return a.ID.Timestamp > run && queue.IsInLine(a)
		})
	}
	for len(c.waiting) > 0 && !queue.IsInLine(s.Journal.Known(c.waiting[0].ID)) {
		c.waiting = c.waiting[1:]
	}
	return len(c.waiting) > 0 && time.Now().Before(c.ends)
}
