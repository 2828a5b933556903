package place

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/config"
)

// A trial holds a case against one cluster.
type trial struct {
	*Request
	Verdict
	cluster *Cluster
	config  *config.Cluster
	queue   *Queue // nil if it is not known which will take the job
	fit     Edits
}

// filters run in this order, until one puts the cluster out. The last ones also work out the fit.
var (
	fitting = []func(*trial){
		(*trial).findQueue, (*trial).runtime,
		(*trial).launch, (*trial).resources, (*trial).framework, (*trial).nodes, (*trial).relay,
	}
	filters = slices.Concat([]func(*trial){
		(*trial).routed, (*trial).state, (*trial).security, (*trial).features, (*trial).size,
		(*trial).fileSystems, (*trial).nameServices, (*trial).affinity,
	}, fitting[:1], []func(*trial){(*trial).queueAdmits, (*trial).label}, fitting[1:])
)

func (c *Request) try(cluster *Cluster, filters []func(*trial)) *trial {
	t := &trial{Request: c, cluster: cluster, config: c.rules.clusters[cluster.Name], Verdict: Verdict{Cluster: cluster.Name, Eligibility: Eligible, Up: cluster.Up}}
	for _, filter := range filters {
		if filter(t); t.Eligibility == Ineligible {
			t.Notes, t.Warnings = nil, nil
			return t
		}
	}
	t.Score = c.rules.Score(cluster.Name, cluster.Inventory, cluster.Waiting)
	return t
}

func (t *trial) says(format string, args ...any) string {
	return `cluster "` + t.Cluster + `" ` + fmt.Sprintf(format, args...)
}

func (t *trial) out(format string, args ...any) {
	t.Eligibility, t.Reason = Ineligible, t.says(format, args...)
}

// outForNow is out for something that the cluster could have again at any moment.
func (t *trial) outForNow(format string, args ...any) {
	t.out(format, args...)
	t.passing, t.live = true, true
}

func (t *trial) waits(format string, args ...any) {
	if t.Eligibility == Eligible {
		t.Eligibility, t.Reason = Waiting, t.says(format, args...)
	}
}

func (t *trial) doubts(level doubt, format string, args ...any) {
	text := t.says(format, args...)
	if level > t.doubt {
		t.doubt, t.doubtText = level, text
	}
	if level < lacking { // the RM will have the last word, and the job's report will show it
		t.Notes = append(t.Notes, text)
	} else {
		t.Warnings = append(t.Warnings, text)
	}
}
