package gateway

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Hadoop's own defaults stand in for a cluster that has never been reached, or that does not tell its minimum.
const (
	defaultMinimumMemory = 1024
	defaultMaximumMemory = 8192
	defaultMaximumVCores = 4
)

// newApplication mints an id, and gives the largest container that any cluster allows.
// Frameworks refuse a job that is larger, and the job's cluster is not chosen yet.
func (g *gateway) newApplication(ctx context.Context, c *call) ([]byte, error) {
	id, err := g.journal.NewID(ctx)
	if err != nil {
		return nil, err
	}
	largest := &yarnpb.Resource{}
	c.facts.MinimumVCores = 1
	for _, member := range g.clusters {
		if limits, known := g.limitsOf(ctx, member); known {
			merge.Widen(largest, limits.Maximum)
			if snapshot := g.keepers[member.Name].latest.Load().Snapshot; snapshot != nil {
				limits.MinimumMemory = int32(min(snapshot.Types[0].Minimum.Value, largest.GetMemory(), math.MaxInt32))
			}
			// The smallest, since alpha clients raise their asks to it, and a cluster will raise them further itself.
			if least := limits.MinimumMemory; least > 0 {
				c.facts.MinimumMemory = min(cmp.Or(c.facts.MinimumMemory, least), least)
			}
		}
	}
	if largest.GetMemory() <= 0 {
		largest.Memory, largest.VirtualCores = new(int64(defaultMaximumMemory)), new(int32(defaultMaximumVCores))
	}
	largest.VirtualCores = new(max(largest.GetVirtualCores(), 1))
	if c.facts.MinimumMemory == 0 {
		c.facts.MinimumMemory = int32(min(defaultMinimumMemory, largest.GetMemory()))
	}
	return yarn.Encode(&yarnpb.GetNewApplicationResponse{ApplicationId: id.Proto(), MaximumCapability: largest}), nil
}

// clusterLimits is noted in the journal, so that ids come with the right sizes after a restart during an outage.
type clusterLimits struct {
	Maximum       *yarnpb.Resource `json:"maximum"`
	MinimumMemory int32            `json:"minimum_memory,omitempty"`
}

func limitsKey(c *cluster.Cluster) string { return "limits/" + c.Name }

func (g *gateway) limitsOf(ctx context.Context, c *cluster.Cluster) (found clusterLimits, known bool) {
	if profile := c.AwaitProfile(ctx); profile != nil {
		return clusterLimits{profile.Maximum, profile.MinimumMemory}, true
	}
	known, err := g.journal.GetValue(ctx, limitsKey(c), &found)
	if snapshot := g.keepers[c.Name].latest.Load().Snapshot; !known && snapshot != nil { // from hadoop_conf
		found.Maximum, known = &yarnpb.Resource{Memory: &snapshot.Types[0].Maximum.Value}, true
		if vcores := snapshot.Type(yarn.VCores); vcores != nil {
			found.Maximum.VirtualCores = new(int32(min(vcores.Maximum.Value, math.MaxInt32)))
		}
	}
	return found, known && err == nil
}

// noteLimits stores a cluster's limits whenever they change, until ctx ends.
func (g *gateway) noteLimits(ctx context.Context, c *cluster.Cluster) {
	var noted clusterLimits
	for wait.For(ctx, 250*time.Millisecond) {
		if profile := c.Profile(); profile != nil {
			current := clusterLimits{profile.Maximum, profile.MinimumMemory}
			if !noted.equal(current) && g.journal.PutValue(ctx, limitsKey(c), current, forGood()) == nil {
				noted = current
			}
		}
	}
}

func (l clusterLimits) equal(other clusterLimits) bool {
	return l.MinimumMemory == other.MinimumMemory && proto.Equal(l.Maximum, other.Maximum)
}
