package relay

import (
	"context"
	"errors"
	"slices"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// satisfies tells whether a host satisfies the job's constraint. The host may have joined after the gateway placed
// the job.
func (r *relay) satisfies(ctx context.Context, host string) bool {
	switch {
	case r.Rule == nil || slices.Contains(r.EligibleHosts, host):
		return true
	case len(r.RMs) == 0:
		return r.Rule.Holds(host, nil)
	}
	var errs error
	for _, address := range r.RMs {
		reported, err := r.reportedAttributes(ctx, address, host)
		if err == nil {
			return r.Rule.Holds(host, reported)
		}
		errs = errors.Join(errs, err)
	}
	r.log.Warn("a new node is not used, since its attributes cannot be read", "host", host, "cause", errs)
	return false
}

// reportedAttributes asks an RM's client port, as the job's user. Only releases that need no translation have
// attributes.
func (r *relay) reportedAttributes(ctx context.Context, address, host string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
	defer cancel()
	client, err := r.dial(ctx, address, r.release.ClientService(), nil)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	live := &yarnpb.GetClusterNodesRequest{NodeStates: []yarnpb.NodeState{yarnpb.NodeState_NS_RUNNING}}
	body, err := client.Call(ctx, yarn.GetClusterNodes, yarn.Encode(live))
	if err != nil {
		return nil, err
	}
	// One report at a time, since thousands would not fit in the relay's memory.
	for _, report := range wire.Repeated(body, 1) {
		node, err := yarn.Decode[yarnpb.NodeReport](report)
		if err == nil && node.GetNodeId().GetHost() == host {
			return yarn.AttributesOf(node), nil
		}
	}
	return nil, errors.New("the RM does not list it")
}
