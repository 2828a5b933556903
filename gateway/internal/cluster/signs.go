package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A sign is a call that changes nothing, and that some releases answer otherwise than the rest.
type sign struct {
	method  string
	request []byte
	shownBy func(*schemas.Release) bool
	// read looks at the reply, or at the exception. known is false if it tells nothing.
	read func(reply []byte, exception string) (shown, known bool)
}

// signs are tried in order, each only if it divides the releases that are still possible.
// The application that some of them name, number 0 of cluster 0, never exists.
var signs = []sign{
	hasMethod(yarn.GetClusterNodeAttributes, nil),
	{
		// 3.2 and 3.3 have the same methods. This request lacks a required field, so protobuf itself refuses it.
		method:  yarn.GetResourceProfile,
		shownBy: func(r *schemas.Release) bool { return r.Has(schemas.ShadedProtobuf) },
		read: func(_ []byte, exception string) (shown, known bool) {
			shaded := strings.HasPrefix(exception, "org.apache.hadoop.thirdparty.")
			return shaded, strings.HasSuffix(exception, ".InvalidProtocolBufferException")
		},
	},
	hasMethod(yarn.GetResourceProfiles, nil),
	hasMethod(yarn.GetResourceTypeInfo, nil),
	{
		// 2.10 and 3.0 have the same methods too. Any application's report tells them apart.
		method:  yarn.GetApplications,
		request: yarn.Encode(&yarnpb.GetApplicationsRequest{Limit: new(int64(1))}),
		shownBy: func(r *schemas.Release) bool { return r.HasField("ApplicationReport", "launchTime") },
		read: func(reply []byte, _ string) (shown, known bool) {
			list, err := yarn.Decode[yarnpb.GetApplicationsResponse](reply)
			if err != nil || len(list.GetApplications()) == 0 {
				return false, false
			}
			return list.GetApplications()[0].LaunchTime != nil, true
		},
	},
	{
		// This is for an RM with no application. It takes 2.10.0 and 2.10.1 for 3.0, of which the gateway expects less.
		method:  yarn.GetContainerReport,
		shownBy: func(r *schemas.Release) bool { return r.Has(schemas.ChecksContainerID) },
		read: func(_ []byte, exception string) (shown, known bool) {
			return strings.HasSuffix(exception, ".ContainerNotFoundException"), true
		},
	},
	hasMethod(yarn.UpdateApplicationTimeouts,
		yarn.Encode(&yarnpb.UpdateApplicationTimeoutsRequest{ApplicationId: yarn.AppID{}.Proto()})),
	hasMethod(yarn.ListReservations, nil),
	hasMethod(yarn.GetLabelsToNodes, nil),
	hasMethod(yarn.GetClusterNodeLabels, nil),
	hasMethod(yarn.GetApplicationAttempts,
		yarn.Encode(&yarnpb.GetApplicationAttemptsRequest{ApplicationId: yarn.AppID{}.Proto()})),
}

// hasMethod is the sign of a method, which any answer but "no such method" shows.
func hasMethod(method string, request []byte) sign {
	return sign{
		method:  method,
		request: request,
		shownBy: func(r *schemas.Release) bool { return r.HasMethod(method) },
		read: func(_ []byte, exception string) (shown, known bool) {
			return exception != hrpc.NoSuchMethodException, true
		},
	}
}

// narrow returns those of the releases that answer as the RM does.
func (s *Session) narrow(ctx context.Context, releases []*schemas.Release) ([]*schemas.Release, error) {
	for _, sign := range signs {
		without := slices.DeleteFunc(slices.Clone(releases), sign.shownBy)
		if len(without) == 0 || len(without) == len(releases) {
			continue
		}
		reply, err := s.control.Call(ctx, sign.method, sign.request)
		exception := ""
		if thrown, answered := errors.AsType[*hrpc.Error](err); answered && !thrown.Fatal && !thrown.BacksOff() {
			exception = thrown.Class
		} else if err != nil {
			return nil, err
		}
		if shown, known := sign.read(reply, exception); known {
			releases = slices.DeleteFunc(slices.Clone(releases), func(r *schemas.Release) bool {
				return sign.shownBy(r) != shown
			})
		}
	}
	return releases, nil
}
