package gateway

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// union adds to list the items of more whose key is new. An item whose key is there goes to both, if that is given.
func union[T any, K comparable](list, more []T, key func(T) K, both func(kept, other T)) []T {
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

func itself[T comparable](value T) T { return value }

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

func addMetrics(all, reply *yarnpb.GetClusterMetricsResponse) {
	if all.ClusterMetrics == nil {
		all.ClusterMetrics = &yarnpb.YarnClusterMetrics{}
	}
	addCounts(all.GetClusterMetrics(), reply.GetClusterMetrics())
}

func joinQueueACLs(all, reply *yarnpb.GetQueueUserAclsInfoResponse) {
	all.QueueUserAcls = union(all.GetQueueUserAcls(), reply.GetQueueUserAcls(),
		func(q *yarnpb.QueueUserACLInfo) string { return yarn.ShortQueue(q.GetQueueName()) },
		func(kept, other *yarnpb.QueueUserACLInfo) {
			kept.UserAcls = union(kept.GetUserAcls(), other.GetUserAcls(), itself, nil)
		})
}

func joinReservations(all, reply *yarnpb.ReservationListResponse) {
	all.Reservations = union(all.GetReservations(), reply.GetReservations(),
		func(r *yarnpb.ReservationAllocationState) string { return yarn.ReservationName(r.GetReservationId()) }, nil)
}

// joinLabels leaves the older list of bare names to the client's adapter.
func joinLabels(all, reply *yarnpb.GetClusterNodeLabelsResponse) {
	all.NodeLabels = union(all.GetNodeLabels(), reply.GetNodeLabels(), (*yarnpb.NodeLabel).GetName, nil)
}

type nodeKey struct {
	host string
	port int32
}

func keyOfNode(id *yarnpb.NodeId) nodeKey { return nodeKey{id.GetHost(), id.GetPort()} }

func joinNodesToLabels(all, reply *yarnpb.GetNodesToLabelsResponse) {
	all.NodeToLabels = union(all.GetNodeToLabels(), reply.GetNodeToLabels(),
		func(n *yarnpb.NodeIdToLabels) nodeKey { return keyOfNode(n.GetNodeId()) }, nil)
}

func joinLabelsToNodes(all, reply *yarnpb.GetLabelsToNodesResponse) {
	all.LabelsToNodes = union(all.GetLabelsToNodes(), reply.GetLabelsToNodes(), (*yarnpb.LabelsToNodeIds).GetNodeLabels,
		func(kept, other *yarnpb.LabelsToNodeIds) { kept.NodeId = append(kept.NodeId, other.GetNodeId()...) })
	for _, label := range all.GetLabelsToNodes() {
		label.NodeId = union(nil, label.GetNodeId(), keyOfNode, nil)
	}
}

func joinResourceTypes(all, reply *yarnpb.GetAllResourceTypeInfoResponse) {
	all.ResourceTypeInfo = union(all.GetResourceTypeInfo(), reply.GetResourceTypeInfo(), (*yarnpb.ResourceTypeInfo).GetName, nil)
}

func joinProfiles(all, reply *yarnpb.GetAllResourceProfilesResponse) {
	all.ResourceProfiles = &yarnpb.ResourceProfiles{ResourceProfilesMap: union(
		all.GetResourceProfiles().GetResourceProfilesMap(), reply.GetResourceProfiles().GetResourceProfilesMap(),
		(*yarnpb.ResourceProfileEntry).GetName, nil)}
}

// keepFirstProfile agrees with joinProfiles, where the first cluster to have a name defines it.
func keepFirstProfile(_, _ *yarnpb.GetResourceProfileResponse) {}

func keyOfAttribute(key *yarnpb.NodeAttributeKey) [2]string {
	return [2]string{key.GetAttributePrefix(), key.GetAttributeName()}
}

func joinAttributes(all, reply *yarnpb.GetClusterNodeAttributesResponse) {
	all.NodeAttributes = union(all.GetNodeAttributes(), reply.GetNodeAttributes(),
		func(a *yarnpb.NodeAttributeInfo) [2]string { return keyOfAttribute(a.GetAttributeKey()) }, nil)
}

func joinAttributesToNodes(all, reply *yarnpb.GetAttributesToNodesResponse) {
	all.AttributesToNodes = union(all.GetAttributesToNodes(), reply.GetAttributesToNodes(),
		func(a *yarnpb.AttributeToNodes) [2]string { return keyOfAttribute(a.GetNodeAttribute()) },
		func(kept, other *yarnpb.AttributeToNodes) {
			kept.NodeValueMap = union(kept.GetNodeValueMap(), other.GetNodeValueMap(), (*yarnpb.NodeToAttributeValue).GetHostname, nil)
		})
}

func joinNodesToAttributes(all, reply *yarnpb.GetNodesToAttributesResponse) {
	all.NodesToAttributes = union(all.GetNodesToAttributes(), reply.GetNodesToAttributes(), (*yarnpb.NodeToAttributes).GetNode, nil)
}
