package fleet

import (
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// storeRetry is the pause before limits or rules are stored again, after the journal has failed to take them.
const storeRetry = time.Second

func limitsOf(profile *cluster.Profile) journal.Limits {
	return journal.Limits{Maximum: profile.Maximum, MinimumMemory: profile.MinimumMemory}
}

// Limits returns the sizes of container that the cluster allows: from its RM, or else as they were last stored,
// or else from hadoop_conf.
func (m *Member) Limits(ctx context.Context) (limits journal.Limits, known bool) {
	if profile := m.AwaitProfile(ctx); profile != nil {
		return limitsOf(profile), true
	}
	limits, stored, err := m.journal.ClusterLimits(m.Name).Get(ctx)
	snapshot := m.Snapshot()
	if stored || err != nil || snapshot == nil {
		return limits, stored && err == nil
	}
	limits.Maximum = &yarnpb.Resource{Memory: new(snapshot.Types[0].Maximum.Value)}
	if vcores := snapshot.Type(yarn.VCores); vcores != nil {
		limits.Maximum.VirtualCores = new(int32(min(vcores.Maximum.Value, math.MaxInt32)))
	}
	return limits, true
}

// storeLimits writes the limits to the journal whenever they change, until ctx ends.
func (m *Member) storeLimits(ctx context.Context) {
	var stored journal.Limits
	for ctx.Err() == nil {
		changed := m.Changed()
		pause := wait.Forever
		if profile := m.Profile(); profile != nil && !sameLimits(stored, limitsOf(profile)) {
			if m.journal.ClusterLimits(m.Name).Put(ctx, limitsOf(profile)) == nil {
				stored = limitsOf(profile)
			} else {
				pause = storeRetry
			}
		}
		wait.ForChange(ctx, changed, pause)
	}
}

func sameLimits(a, b journal.Limits) bool {
	return a.MinimumMemory == b.MinimumMemory && proto.Equal(a.Maximum, b.Maximum)
}
