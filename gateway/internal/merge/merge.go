// Package merge joins the replies of several clusters into the reply of one, and filters applications as an RM does.
// It does no I/O. Each function of two replies adds the second to the first.
package merge

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Union adds to list the items of more whose key is new. If join is set, it gets each other item, with the one
// in the list that has its key.
func Union[T any, K comparable](list, more []T, key func(T) K, join func(kept, other T)) []T {
	index := make(map[K]int, len(list)+len(more))
	for i, item := range list {
		index[key(item)] = i
	}
	for _, item := range more {
		i, seen := index[key(item)]
		if !seen {
			index[key(item)] = len(list)
			list = append(list, item)
		} else if join != nil {
			join(list[i], item)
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

// Metrics adds up the counts of nodes.
func Metrics(all, reply *yarnpb.GetClusterMetricsResponse) {
	if all.ClusterMetrics == nil {
		all.ClusterMetrics = &yarnpb.YarnClusterMetrics{}
	}
	addCounts(all.GetClusterMetrics(), reply.GetClusterMetrics())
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
	queue.AccessibleNodeLabels = Union(queue.GetAccessibleNodeLabels(), other.GetAccessibleNodeLabels(), itself, nil)
	queue.Applications = Union(queue.GetApplications(), other.GetApplications(),
		func(a *yarnpb.ApplicationReport) yarn.AppID { return yarn.IDOf(a.GetApplicationId()) }, nil)
	queue.ChildQueues = Union(queue.GetChildQueues(), other.GetChildQueues(),
		func(q *yarnpb.QueueInfo) string { return scheduler.LeafName(q.GetQueueName()) }, Queue)
}

// QueueACLs gives a user each right that any cluster gives.
func QueueACLs(all, reply *yarnpb.GetQueueUserAclsInfoResponse) {
	all.QueueUserAcls = Union(all.GetQueueUserAcls(), reply.GetQueueUserAcls(),
		func(q *yarnpb.QueueUserACLInfo) string { return yarn.ShortQueue(q.GetQueueName()) },
		func(kept, other *yarnpb.QueueUserACLInfo) {
			kept.UserAcls = Union(kept.GetUserAcls(), other.GetUserAcls(), itself, nil)
		})
}

// Reservations lists each reservation once.
func Reservations(all, reply *yarnpb.ReservationListResponse) {
	all.Reservations = Union(all.GetReservations(), reply.GetReservations(),
		func(r *yarnpb.ReservationAllocationState) string { return yarn.ReservationName(r.GetReservationId()) }, nil)
}

// ResourceTypes lists each type once, as the first cluster that has it describes it.
func ResourceTypes(all, reply *yarnpb.GetAllResourceTypeInfoResponse) {
	all.ResourceTypeInfo = Union(all.GetResourceTypeInfo(), reply.GetResourceTypeInfo(),
		(*yarnpb.ResourceTypeInfo).GetName, nil)
}

// Profiles lists each resource profile once, as the first cluster that has it defines it.
func Profiles(all, reply *yarnpb.GetAllResourceProfilesResponse) {
	all.ResourceProfiles = &yarnpb.ResourceProfiles{ResourceProfilesMap: Union(
		all.GetResourceProfiles().GetResourceProfilesMap(), reply.GetResourceProfiles().GetResourceProfilesMap(),
		(*yarnpb.ResourceProfileEntry).GetName, nil)}
}

// Profile keeps the first cluster's, to agree with [Profiles].
func Profile(_, _ *yarnpb.GetResourceProfileResponse) {}

// Widen raises each resource of largest to that of other.
func Widen(largest, other *yarnpb.Resource) {
	largest.Memory = new(max(largest.GetMemory(), other.GetMemory()))
	largest.VirtualCores = new(max(largest.GetVirtualCores(), other.GetVirtualCores()))
	for _, resource := range other.GetResourceValueMap() {
		if resource.GetKey() == yarn.Memory || resource.GetKey() == yarn.VCores {
			continue // clients read these from the plain fields
		}
		known := largest.GetResourceValueMap()
		i := slices.IndexFunc(known, func(r *yarnpb.ResourceInformation) bool {
			return r.GetKey() == resource.GetKey()
		})
		if i < 0 {
			largest.ResourceValueMap = append(largest.ResourceValueMap, resource)
		} else if known[i].GetUnits() == resource.GetUnits() && known[i].GetValue() < resource.GetValue() {
			known[i] = resource
		}
	}
}
