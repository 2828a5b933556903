package merge

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Union adds to list the items of more whose key is new. An item whose key is there goes to both, if that is given.
func Union[T any, K comparable](list, more []T, key func(T) K, both func(kept, other T)) []T {
	index := make(map[K]int, len(list)+len(more))
	for i, item := range list {
		index[key(item)] = i
	}
	for _, item := range more {
		if i, seen := index[key(item)]; !seen {
			index[key(item)] = len(list)
			list = append(list, item)
		} else if both != nil {
			both(list[i], item)
		}
	}
	return list
}

func Itself[T comparable](value T) T { return value }

// addCounts adds up two messages of one type that hold only counts.
func addCounts(total, more proto.Message) {
	sum := total.ProtoReflect()
	for field, value := range more.ProtoReflect().Range {
		switch field.Kind() {
		case protoreflect.Int32Kind:
			sum.Set(field, protoreflect.ValueOfInt32(int32(sum.Get(field).Int()+value.Int())))
		case protoreflect.Int64Kind:
			sum.Set(field, protoreflect.ValueOfInt64(sum.Get(field).Int()+value.Int()))
		default:
		}
	}
}

func Metrics(all, reply *yarnpb.GetClusterMetricsResponse) {
	if all.ClusterMetrics == nil {
		all.ClusterMetrics = &yarnpb.YarnClusterMetrics{}
	}
	addCounts(all.GetClusterMetrics(), reply.GetClusterMetrics())
}

func QueueACLs(all, reply *yarnpb.GetQueueUserAclsInfoResponse) {
	all.QueueUserAcls = Union(all.GetQueueUserAcls(), reply.GetQueueUserAcls(),
		func(q *yarnpb.QueueUserACLInfo) string { return yarn.ShortQueue(q.GetQueueName()) },
		func(kept, other *yarnpb.QueueUserACLInfo) {
			kept.UserAcls = Union(kept.GetUserAcls(), other.GetUserAcls(), Itself, nil)
		})
}

func Reservations(all, reply *yarnpb.ReservationListResponse) {
	all.Reservations = Union(all.GetReservations(), reply.GetReservations(),
		func(r *yarnpb.ReservationAllocationState) string { return yarn.ReservationName(r.GetReservationId()) }, nil)
}

// Labels leaves the older list of bare names to the client's adapter.
func Labels(all, reply *yarnpb.GetClusterNodeLabelsResponse) {
	all.NodeLabels = Union(all.GetNodeLabels(), reply.GetNodeLabels(), (*yarnpb.NodeLabel).GetName, nil)
}

type NodeKey struct {
	host string
	port int32
}

func KeyOfNode(id *yarnpb.NodeId) NodeKey { return NodeKey{id.GetHost(), id.GetPort()} }

func NodesToLabels(all, reply *yarnpb.GetNodesToLabelsResponse) {
	all.NodeToLabels = Union(all.GetNodeToLabels(), reply.GetNodeToLabels(),
		func(n *yarnpb.NodeIdToLabels) NodeKey { return KeyOfNode(n.GetNodeId()) }, nil)
}

func LabelsToNodes(all, reply *yarnpb.GetLabelsToNodesResponse) {
	all.LabelsToNodes = Union(all.GetLabelsToNodes(), reply.GetLabelsToNodes(), (*yarnpb.LabelsToNodeIds).GetNodeLabels,
		func(kept, other *yarnpb.LabelsToNodeIds) { kept.NodeId = append(kept.NodeId, other.GetNodeId()...) })
	for _, label := range all.GetLabelsToNodes() {
		label.NodeId = Union(nil, label.GetNodeId(), KeyOfNode, nil)
	}
}

func ResourceTypes(all, reply *yarnpb.GetAllResourceTypeInfoResponse) {
	all.ResourceTypeInfo = Union(all.GetResourceTypeInfo(), reply.GetResourceTypeInfo(), (*yarnpb.ResourceTypeInfo).GetName, nil)
}

func Profiles(all, reply *yarnpb.GetAllResourceProfilesResponse) {
	all.ResourceProfiles = &yarnpb.ResourceProfiles{ResourceProfilesMap: Union(
		all.GetResourceProfiles().GetResourceProfilesMap(), reply.GetResourceProfiles().GetResourceProfilesMap(),
		(*yarnpb.ResourceProfileEntry).GetName, nil)}
}

// Profile agrees with joinProfiles, where the first cluster to have a name defines it.
func Profile(_, _ *yarnpb.GetResourceProfileResponse) {}

func keyOfAttribute(key *yarnpb.NodeAttributeKey) [2]string {
	return [2]string{key.GetAttributePrefix(), key.GetAttributeName()}
}

func Attributes(all, reply *yarnpb.GetClusterNodeAttributesResponse) {
	all.NodeAttributes = Union(all.GetNodeAttributes(), reply.GetNodeAttributes(),
		func(a *yarnpb.NodeAttributeInfo) [2]string { return keyOfAttribute(a.GetAttributeKey()) }, nil)
}

func AttributesToNodes(all, reply *yarnpb.GetAttributesToNodesResponse) {
	all.AttributesToNodes = Union(all.GetAttributesToNodes(), reply.GetAttributesToNodes(),
		func(a *yarnpb.AttributeToNodes) [2]string { return keyOfAttribute(a.GetNodeAttribute()) },
		func(kept, other *yarnpb.AttributeToNodes) {
			kept.NodeValueMap = Union(kept.GetNodeValueMap(), other.GetNodeValueMap(), (*yarnpb.NodeToAttributeValue).GetHostname, nil)
		})
}

func NodesToAttributes(all, reply *yarnpb.GetNodesToAttributesResponse) {
	all.NodesToAttributes = Union(all.GetNodesToAttributes(), reply.GetNodesToAttributes(), (*yarnpb.NodeToAttributes).GetNode, nil)
}

// Queue adds counts and joins lists. Capacities are fractions of one cluster, so the first cluster's stand.
func Queue(queue, other *yarnpb.QueueInfo) {
	if other.State != nil && other.GetState() == yarnpb.QueueState_Q_RUNNING {
		queue.State = other.State
	}
	if queue.GetQueueStatistics() == nil {
		queue.QueueStatistics = other.GetQueueStatistics()
	} else {
		addCounts(queue.GetQueueStatistics(), other.GetQueueStatistics())
	}
	queue.AccessibleNodeLabels = Union(queue.GetAccessibleNodeLabels(), other.GetAccessibleNodeLabels(), Itself, nil)
	queue.Applications = Union(queue.GetApplications(), other.GetApplications(),
		func(a *yarnpb.ApplicationReport) yarn.AppID { return yarn.IDOf(a.GetApplicationId()) }, nil)
	queue.ChildQueues = Union(queue.GetChildQueues(), other.GetChildQueues(),
		func(q *yarnpb.QueueInfo) string { return yarn.ShortQueue(q.GetQueueName()) }, Queue)
}
