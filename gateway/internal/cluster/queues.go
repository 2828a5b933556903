package cluster

import (
	"context"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A QueueLimit is how many applications a leaf queue of the CapacityScheduler takes. Beyond that,
// the RM fails a job and its id is used up.
type QueueLimit struct {
	Names           []string // how jobs and reports may spell it, without "root."
	Max, MaxPerUser int      // MaxPerUser is 0 if it is not known
	Used            int      // by the scheduler's own count, when the page was read
}

// QueueLimits reads the limits from the scheduler page and the config, by each name of a queue.
// With an error, it still returns those of the config.
func (s *Session) QueueLimits(ctx context.Context) (map[string]*QueueLimit, error) {
	byPath := map[string]*QueueLimit{}
	var err error
	if web := s.Profile().web; web != "" {
		var page *queuePage
		page, err = s.web().readSchedulerPage(ctx, web)
		page.eachLeaf(func(path string, q *queuePage) {
			// No job should wait for room in a queue whose limit is 0. It is sent, and the RM says what is wrong.
			if q.Max != nil && *q.Max > 0 {
				byPath[path] = &QueueLimit{Max: *q.Max, MaxPerUser: q.MaxPerUser, Used: q.Used}
			}
		})
	}
	limits := withLeafNames(byPath)
	for name, most := range s.settings().MaxApplications {
		if limit := limits[yarn.ShortQueue(name)]; limit != nil {
			limit.Max = most
		} else {
			byPath[yarn.ShortQueue(name)] = &QueueLimit{Max: most}
		}
	}
	return withLeafNames(byPath), err
}

func leafName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// withLeafNames adds each queue under its last name too, where only one queue has that.
func withLeafNames(byPath map[string]*QueueLimit) map[string]*QueueLimit {
	sharing := map[string]int{}
	limits := map[string]*QueueLimit{}
	for path := range byPath {
		sharing[leafName(path)]++
	}
	for path, limit := range byPath {
		limits[path] = limit
		limit.Names = []string{path}
		if leaf := leafName(path); leaf != path && sharing[leaf] == 1 {
			limits[leaf] = limit
			limit.Names = []string{path, leaf}
		}
	}
	return limits
}
