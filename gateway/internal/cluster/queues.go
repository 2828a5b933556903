package cluster

import (
	"context"
	"encoding/json"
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

// queuePage is a queue on the scheduler page. Its children are a list, which most releases wrap in an object.
type queuePage struct {
	Name       string          `json:"queueName"`
	Used       int             `json:"numApplications"`
	Max        *int            `json:"maxApplications"`
	MaxPerUser int             `json:"maxApplicationsPerUser"`
	Children   json.RawMessage `json:"queues"`
}

// QueueLimits reads the limits from the scheduler page and the config, by each name of a queue.
// With an error, it still returns those of the config.
func (s *Session) QueueLimits(ctx context.Context) (map[string]*QueueLimit, error) {
	var page struct {
		Scheduler struct {
			Root queuePage `json:"schedulerInfo"`
		} `json:"scheduler"`
	}
	var err error
	if web := s.Profile().web; web != "" {
		err = getJSON(ctx, web+"/ws/v1/cluster/scheduler", &page)
	}
	byPath := map[string]*QueueLimit{}
	page.Scheduler.Root.collect("", byPath, 0)
	limits := withLeafNames(byPath)
	for name, most := range s.cluster.config.MaxApplications {
		if limit := limits[yarn.ShortQueue(name)]; limit != nil {
			limit.Max = most
		} else {
			byPath[yarn.ShortQueue(name)] = &QueueLimit{Max: most}
		}
	}
	return withLeafNames(byPath), err
}

func (q *queuePage) collect(path string, byPath map[string]*QueueLimit, depth int) {
	var wrapped struct {
		Queue []queuePage `json:"queue"`
	}
	if json.Unmarshal(q.Children, &wrapped) != nil {
		_ = json.Unmarshal(q.Children, &wrapped.Queue) // a leaf has none
	}
	// A limit of 0 belongs to a queue that nobody should wait for: the RM's refusal says more.
	if len(wrapped.Queue) == 0 && q.Max != nil && *q.Max > 0 {
		byPath[path] = &QueueLimit{Max: *q.Max, MaxPerUser: q.MaxPerUser, Used: q.Used}
	}
	for _, child := range wrapped.Queue {
		if depth < yarn.MaxDepth {
			child.collect(strings.TrimPrefix(path+"."+leafName(child.Name), "."), byPath, depth+1)
		}
	}
}

func leafName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// withLeafNames adds each queue under its last name too, where only one queue has that.
func withLeafNames(byPath map[string]*QueueLimit) map[string]*QueueLimit {
	sharing, limits := map[string]int{}, map[string]*QueueLimit{}
	for path := range byPath {
		sharing[leafName(path)]++
	}
	for path, limit := range byPath {
		limits[path], limit.Names = limit, []string{path}
		if leaf := leafName(path); leaf != path && sharing[leaf] == 1 {
			limits[leaf], limit.Names = limit, []string{path, leaf}
		}
	}
	return limits
}
