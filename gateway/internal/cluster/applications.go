package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// A RunInfo describes one run of one RM, from its start or its becoming active until it stops.
type RunInfo struct {
	Timestamp int64     // the cluster timestamp, which no other run has
	Opened    time.Time // when the gateway connected
	Release   string
	// KeepsJobs tells whether a job that this RM has saved is still known, live or ended, after a restart.
	KeepsJobs bool
	// MaxCompleted is how many ended applications the RM remembers.
	MaxCompleted int
	// FiltersByFinish tells whether the RM can leave out of a list the applications that ended before some time.
	FiltersByFinish bool
	// FiltersByState tells whether it can leave out those in other states.
	FiltersByState bool
	// StoreUnread means that the RM's /conf page has not answered yet, but still may. KeepsJobs may then be false
	// only for lack of knowledge.
	StoreUnread bool
	// ConfPendingUntil is how long jobs should wait for that page. It is zero once the page has been read.
	ConfPendingUntil time.Time
}

// ConfPending tells whether jobs should still wait for the /conf page.
func (r RunInfo) ConfPending() bool { return time.Now().Before(r.ConfPendingUntil) }

// RunInfo describes the session's RM as it is known now.
func (s *Session) RunInfo() RunInfo {
	profile := s.Profile()
	return RunInfo{
		Timestamp:        profile.Timestamp,
		Opened:           s.Opened,
		Release:          profile.Release,
		KeepsJobs:        profile.keepsJobs(),
		MaxCompleted:     profile.maxCompleted(),
		FiltersByFinish:  profile.filtersByFinish(),
		FiltersByState:   profile.Adapter.Release().HasField("GetApplicationsRequest", "application_states"),
		StoreUnread:      s.storeUnread(),
		ConfPendingUntil: s.confPendingUntil(),
	}
}

// NewID asks the RM for an id, as user.
func (s *Session) NewID(ctx context.Context, user auth.User) (yarn.AppID, error) {
	reply, err := s.CallUnlessStalled(ctx, user, yarn.GetNewApplication, nil)
	id, found := yarn.ReadID(reply, 1)
	if err == nil && !found {
		err = errNoID
	}
	return id, err
}

var errNoID = errors.New("its answer to getNewApplication holds no id")

// Submit sends a submission as user. It returns nil if the RM has an application of that id, from this call or from
// an earlier one.
func (s *Session) Submit(ctx context.Context, user auth.User, request []byte) error {
	name, _ := s.cluster.Rules().NameOf(user) // the call fails if there is none
	_, err := s.Call(ctx, user, yarn.SubmitApplication, request, &translators.CallInfo{User: name})
	if isDuplicate(err) {
		return nil
	}
	return err
}

// isDuplicate goes by Hadoop's text, since RMs throw no class of its own for an id that they already have.
func isDuplicate(err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && strings.Contains(thrown.Message, "is already present! Cannot add a duplicate!")
}

// Report returns an application's report, as user.
func (s *Session) Report(ctx context.Context, user auth.User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	request := yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})
	reply, err := s.Call(ctx, user, yarn.GetApplicationReport, request, nil)
	if err != nil {
		return nil, err
	}
	return yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
}

// List returns the applications in these states that the gateway's own user may see.
func (s *Session) List(ctx context.Context, states []yarnpb.YarnApplicationState) ([]yarn.Listed, error) {
	return s.list(ctx, &yarnpb.GetApplicationsRequest{ApplicationStates: states}, nil)
}

// EndedSince is List for the applications that ended at or after a time, in Unix milliseconds by the RM's clock.
// An RM that cannot filter by that gives the earlier ones too.
func (s *Session) EndedSince(ctx context.Context, since int64) ([]yarn.Listed, error) {
	request := &yarnpb.GetApplicationsRequest{ApplicationStates: yarn.EndedStates}
	if s.Profile().filtersByFinish() {
		request.FinishBegin = &since
	}
	return s.list(ctx, request, nil)
}

func (p *Profile) filtersByFinish() bool {
	return p.Adapter.Release().HasField("GetApplicationsRequest", "finish_begin")
}

func (s *Session) list(
	ctx context.Context, request *yarnpb.GetApplicationsRequest, spent []yarn.Listed,
) ([]yarn.Listed, error) {
	reply, err := s.Call(ctx, s.OwnUser(), yarn.GetApplications, yarn.Encode(request), nil)
	if err != nil {
		return nil, err
	}
	apps, err := yarn.ReadList(reply, spent)
	// RMs before 2.2.0 have no such filter.
	return slices.DeleteFunc(apps, func(app yarn.Listed) bool {
		return !slices.Contains(request.GetApplicationStates(), app.State)
	}), err
}

// Watch returns the watch that answers polls of this RM's jobs.
func (s *Session) Watch() *polls.Watch { return s.watch }

func (s *Session) newWatch() *polls.Watch {
	return polls.NewWatch(s.listLive, func() bool { return s.Profile().Adapter.Release().ReportsUnmanaged() })
}

// listLive may take over the memory of a spent list, whose reports lie in one reply.
func (s *Session) listLive(ctx context.Context, spent []yarn.Listed) ([]yarn.Listed, error) {
	if own := s.OwnUser(); len(spent) > 0 {
		s.pool.recycle(s.peerOf(own, own.Name), spent[0].Reply)
	}
	return s.list(ctx, &yarnpb.GetApplicationsRequest{ApplicationStates: yarn.LiveStates}, spent)
}

// Stalled returns a channel that is closed when the RM stalls.
func (s *Session) Stalled() <-chan struct{} { return s.liveness.Load().Done() }

// Kill asks the RM to kill an application, as user.
func (s *Session) Kill(ctx context.Context, user auth.User, id yarn.AppID, why string) error {
	request := yarn.Encode(&yarnpb.KillApplicationRequest{ApplicationId: id.Proto(), Diagnostics: &why})
	_, err := s.Call(ctx, user, yarn.ForceKillApplication, request, nil)
	return err
}

// Nodes returns the reports of the nodes in these states, as far as the RM's release can filter them.
func (s *Session) Nodes(ctx context.Context, states ...yarnpb.NodeState) ([]*yarnpb.NodeReport, error) {
	request := &yarnpb.GetClusterNodesRequest{NodeStates: states}
	reply, err := CallTyped[yarnpb.GetClusterNodesResponse](ctx, s, s.OwnUser(), yarn.GetClusterNodes, request)
	return reply.GetNodeReports(), err
}
