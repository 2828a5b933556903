package merge

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Filter selects applications as the newest RM does.
type Filter struct {
	*yarnpb.GetApplicationsRequest
	User auth.User
}

// Split divides a filter into what a release applies and what is left to the gateway, which is nil if nothing is.
// States are the caller's to check, since it can do that without decoding.
func (f Filter) Split(release *schemas.Release) (forRM *yarnpb.GetApplicationsRequest, forGateway *Filter) {
	forRM, rest := proto.CloneOf(f.GetApplicationsRequest), &yarnpb.GetApplicationsRequest{}
	for field, value := range f.ProtoReflect().Range {
		if !release.HasField("GetApplicationsRequest", field.Name()) || field.Name() == "application_types" && !release.Has(schemas.TypesIgnoreCase) {
			forRM.ProtoReflect().Clear(field)
			rest.ProtoReflect().Set(field, value)
		}
	}
	// An acknowledged job reads as ACCEPTED from the start, so the states before that are asked for with it.
	asked := len(forRM.GetApplicationStates())
	if slices.Contains(forRM.GetApplicationStates(), yarnpb.YarnApplicationState_ACCEPTED) {
		forRM.ApplicationStates = Union(forRM.GetApplicationStates(), []yarnpb.YarnApplicationState{
			yarnpb.YarnApplicationState_NEW, yarnpb.YarnApplicationState_NEW_SAVING, yarnpb.YarnApplicationState_SUBMITTED,
		}, Itself, nil)
	}
	if rest.Limit = nil; proto.Size(rest) > 0 || len(forRM.GetApplicationStates()) > asked {
		forRM.Limit = nil // the RM would count applications that the gateway then drops
	}
	if rest.ApplicationStates = nil; proto.Size(rest) == 0 {
		return forRM, nil
	}
	return forRM, &Filter{rest, f.User}
}

func (f Filter) Matches(report *yarnpb.ApplicationReport) bool {
	switch f.GetScope() {
	case yarnpb.ApplicationsRequestScope_OWN:
		if report.GetUser() != f.User.Short() {
			return false
		}
	case yarnpb.ApplicationsRequestScope_VIEWABLE:
		if report.GetDiagnostics() == yarn.NotAvailable && report.GetTrackingUrl() == yarn.NotAvailable {
			return false
		}
	default:
	}
	queue := yarn.ShortQueue(report.GetQueue())
	return (f.Name == nil || f.GetName() == report.GetName()) &&
		AnyOf(f.GetApplicationStates(), func(s yarnpb.YarnApplicationState) bool { return s == report.GetYarnApplicationState() }) &&
		AnyOf(f.GetApplicationTypes(), func(t string) bool { return strings.EqualFold(t, report.GetApplicationType()) }) &&
		AnyOf(f.GetUsers(), func(u string) bool { return u == report.GetUser() }) &&
		AnyOf(f.GetApplicationTags(), func(t string) bool { return slices.Contains(report.GetApplicationTags(), t) }) &&
		AnyOf(f.GetQueues(), func(q string) bool { return q == "root" || strings.HasPrefix(queue+".", yarn.ShortQueue(q)+".") }) &&
		within(report.GetStartTime(), f.StartBegin, f.StartEnd) &&
		within(report.GetFinishTime(), f.FinishBegin, f.FinishEnd)
}

// AnyOf is true of an empty list, which filters nothing.
func AnyOf[T any](list []T, matches func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, matches)
}

func within(value int64, begin, end *int64) bool {
	if begin == nil && end == nil {
		return true
	}
	from, to := int64(0), int64(math.MaxInt64)
	if begin != nil {
		from = *begin
	}
	if end != nil {
		to = *end
	}
	return min(from, to) <= value && value <= max(from, to)
}
