package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/yarn"
)

// showCapacity answers from memory. It calls no cluster.
func (a *API) showCapacity(r *http.Request) (any, error) {
	member, err := a.findCluster(r)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	limit, err := readLimit(query)
	if err != nil {
		return nil, err
	}
	skip, err := strconv.Atoi(cmp.Or(query.Get("skip"), "0"))
	if err != nil || skip < 0 {
		return nil, badField("skip", "give the number of nodes to leave out")
	}
	nodes := nodesOf(member, query.Get("node"))
	capacity := api.Capacity{
		Queues:     a.describeQueues(member),
		Nodes:      []api.Node{},
		TotalNodes: len(nodes),
		History:    append(a.Health.usageOf(member.Name), usageNow(member, a.Queue.Backlog(member.Name))),
	}
	nodes = nodes[min(skip, len(nodes)):]
	for _, node := range nodes[:min(limit, len(nodes))] {
		capacity.Nodes = append(capacity.Nodes, api.Node{
			Host:         node.Host,
			Rack:         node.Rack,
			Label:        node.Label,
			Live:         node.Live,
			MemoryMB:     node.Capacity.Memory(),
			FreeMemoryMB: node.FreeMemory,
			VCores:       node.Capacity[yarn.VCores].Value,
		})
	}
	return capacity, nil
}

// nodesOf returns the nodes whose host names contain text. Lost and unhealthy ones come first.
func nodesOf(m *fleet.Member, text string) []place.Node {
	text = strings.ToLower(strings.TrimSpace(text))
	nodes := slices.DeleteFunc(m.Inventory().Nodes(), func(n place.Node) bool {
		return !strings.Contains(strings.ToLower(n.Host), text)
	})
	slices.SortFunc(nodes, func(a, b place.Node) int {
		switch {
		case a.Live == b.Live:
			return cmp.Compare(a.Host, b.Host)
		case a.Live:
			return 1
		}
		return -1
	})
	return nodes
}

// describeQueues counts the jobs of each leaf by the journal, which every release allows.
func (a *API) describeQueues(m *fleet.Member) []api.ClusterQueue {
	model := m.Queues().Model
	used := m.QueueMemory()
	queues := []api.ClusterQueue{}
	at := map[string]int{}
	for _, leaf := range model.Leaves() {
		queue := api.ClusterQueue{Path: leaf.Path, Stopped: leaf.Stopped, MaxShare: leaf.MaxShare}
		if memory, told := used[leaf.Path]; told {
			queue.UsedMB = &memory
		}
		if leaf.Limit != nil {
			queue.MaxJobs = leaf.Limit.Max
		}
		at[leaf.Path] = len(queues)
		queues = append(queues, queue)
	}
	isSavedHere := func(job *journal.Application) bool { return job.Cluster == m.Name && job.Pending == nil }
	for _, job := range a.Journal.Unfinished(isSavedHere) {
		i, known := at[model.PathOf(job.Queue)]
		if known && outcomeOf(job) == api.Running {
			queues[i].Running++
		} else if known {
			queues[i].Accepted++
		}
	}
	return queues
}
