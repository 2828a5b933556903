package fleet

import (
	"context"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// readClusterReport asks an RM for its nodes, labels and queues. It also returns the web addresses of some live NMs.
func readClusterReport(ctx context.Context, s *cluster.Session) (report place.ClusterReport, webs []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	nodes, err := s.Nodes(ctx, yarnpb.NodeState_NS_RUNNING, yarnpb.NodeState_NS_UNHEALTHY, yarnpb.NodeState_NS_LOST)
	if err != nil {
		return report, nil, err
	}
	for _, reported := range nodes {
		node := nodeOf(reported)
		report.Nodes = append(report.Nodes, node)
		if node.Live && len(webs) < sampledNodes {
			webs = append(webs, reported.GetHttpAddress())
		}
	}
	labels, err := cluster.CallTyped[yarnpb.GetClusterNodeLabelsResponse](ctx, s, s.OwnUser(),
		yarn.GetClusterNodeLabels, &yarnpb.GetClusterNodeLabelsRequest{})
	if err != nil {
		return report, nil, err
	}
	for _, label := range labels.GetNodeLabels() {
		report.Labels = append(report.Labels, label.GetName())
	}
	queues, err := cluster.CallTyped[yarnpb.GetQueueInfoResponse](ctx, s, s.OwnUser(),
		yarn.GetQueueInfo, yarn.AllQueuesRequest())
	if yarn.IsRetriable(err) { // after any other error no queue is known, and the RM judges each job's
		return report, nil, err
	}
	root := queues.GetQueueInfo()
	// A scheduler that knows of labels gives its root all of them.
	knowsLabels := len(root.GetAccessibleNodeLabels()) > 0
	report.Queues = leavesOf(root, "", true, knowsLabels)
	return report, webs, nil
}

func nodeOf(report *yarnpb.NodeReport) place.Node {
	return place.Node{
		Host:       report.GetNodeId().GetHost(),
		Rack:       report.GetRackName(),
		Live:       report.GetNodeState() == yarnpb.NodeState_NS_RUNNING,
		Capacity:   cluster.ResourcesOf(report.GetCapability()),
		FreeMemory: max(report.GetCapability().GetMemory()-report.GetUsed().GetMemory(), 0),
		Label:      strings.Join(report.GetNodeLabels(), ","),
		Attributes: yarn.AttributesOf(report),
	}
}

// leavesOf lists the leaf queues under a parent. A queue runs only if all those above it do.
func leavesOf(parent *yarnpb.QueueInfo, prefix string, running, knowsLabels bool) (leaves []place.Queue) {
	for _, child := range parent.GetChildQueues() {
		name := child.GetQueueName()
		queue := place.Queue{
			Path:         prefix + name[strings.LastIndexByte(name, '.')+1:],
			DefaultLabel: child.GetDefaultNodeLabelExpression(),
			Running:      running && (child.State == nil || child.GetState() == yarnpb.QueueState_Q_RUNNING),
		}
		if queue.DefaultLabel == "<DEFAULT_PARTITION>" {
			queue.DefaultLabel = ""
		}
		if knowsLabels {
			queue.Labels = append([]string{}, child.GetAccessibleNodeLabels()...)
		}
		if len(child.GetChildQueues()) == 0 {
			leaves = append(leaves, queue)
		}
		leaves = append(leaves, leavesOf(child, queue.Path+".", queue.Running, knowsLabels)...)
	}
	return leaves
}
