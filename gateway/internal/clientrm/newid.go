package clientrm

import (
	"cmp"
	"context"
	"math"

	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// newApplication gives an id. Its maximum is the largest container that any cluster allows, since frameworks refuse
// a job that is larger, and the job's cluster is not chosen yet. Hadoop's defaults stand in for what is not known.
func (s *Service) newApplication(ctx context.Context, c *Call) ([]byte, error) {
	id, err := s.newID(ctx, c.User)
	if err != nil {
		return nil, err
	}
	s.Queue.Issued(id, c.User)
	largest := &yarnpb.Resource{}
	// Alpha clients are told a minimum too, and raise their asks to it. They get the smallest, since a cluster with
	// a larger one raises them further itself.
	var smallest int32
	for _, member := range s.Members.All() {
		limits, known := member.Limits(ctx)
		if !known {
			continue
		}
		merge.Widen(largest, limits.Maximum)
		minimum := limits.MinimumMemory
		if snapshot := member.Snapshot(); snapshot != nil {
			minimum = int32(min(snapshot.Types[0].Minimum.Value, largest.GetMemory(), math.MaxInt32))
		}
		if minimum > 0 && (smallest == 0 || minimum < smallest) {
			smallest = minimum
		}
	}
	if largest.GetMemory() <= 0 {
		largest.Memory = new(int64(yarn.DefaultMaximumMemory))
		largest.VirtualCores = new(int32(yarn.DefaultMaximumVCores))
	}
	largest.VirtualCores = new(max(largest.GetVirtualCores(), 1))
	c.Info.MinimumMemory = cmp.Or(smallest, int32(min(yarn.DefaultMinimumMemory, largest.GetMemory())))
	c.Info.MinimumVCores = 1
	return yarn.Encode(&yarnpb.GetNewApplicationResponse{ApplicationId: id.Proto(), MaximumCapability: largest}), nil
}
