package clientrm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// recordedReport is made from the journal. It has every field that clients dereference.
func (s *Service) recordedReport(
	ctx context.Context, record *journal.Application, viewer auth.User,
) *yarnpb.ApplicationReport {
	status := s.recordedStatus(ctx, record, viewer)
	alias := s.modelOf(record.Cluster).Alias(record.NamedQueue, record.Queue)
	none := &yarnpb.Resource{Memory: new(int64(0)), VirtualCores: new(int32(0))}
	report := &yarnpb.ApplicationReport{
		ApplicationId:          record.ID.Proto(),
		User:                   new(s.ownerName(record)),
		Queue:                  new(cmp.Or(alias, record.Queue)),
		Name:                   &record.Name,
		ApplicationType:        &record.Type,
		ApplicationTags:        record.Tags,
		YarnApplicationState:   &status.State,
		FinalApplicationStatus: &status.FinalStatus,
		Diagnostics:            &status.Diagnostics,
		Host:                   &status.Host,
		RpcPort:                &status.RPCPort,
		TrackingUrl:            &status.TrackingURL,
		OriginalTrackingUrl:    new(yarn.NotAvailable),
		StartTime:              &status.StartTime,
		FinishTime:             &status.FinishTime,
		CurrentApplicationAttemptId: &yarnpb.ApplicationAttemptId{
			ApplicationId: record.ID.Proto(),
			AttemptId:     &status.Attempt,
		},
		AppResource_Usage: &yarnpb.ApplicationResourceUsageReport{
			UsedResources:     none,
			ReservedResources: none,
			NeededResources:   none,
		},
	}
	if record.Pending != nil {
		report.Priority = &yarnpb.Priority{Priority: cmp.Or(record.Pending.Priority, new(int32(0)))}
		report.AppTimeouts = lifetimeOf(record.Pending)
	}
	return report
}

// ownerName is the one that the job's cluster has for its user.
func (s *Service) ownerName(record *journal.Application) string {
	name, _ := s.judgesOf(record)[0].Rules().NameOf(record.Owner())
	return cmp.Or(name, record.User)
}

// recordedStatus gives one who may not view the job only what an RM shows to everyone.
func (s *Service) recordedStatus(ctx context.Context, record *journal.Application, viewer auth.User) journal.Status {
	status := record.Last
	switch {
	case record.Unknown != nil:
		status.State = max(record.Unknown.LastSeen, yarnpb.YarnApplicationState_ACCEPTED)
		status.FinalStatus = yarnpb.FinalApplicationStatus_APP_UNDEFINED
		status.FinishTime = 0
	case record.Pending != nil:
		status.Diagnostics = yarn.DiagnosticsPrefix + s.Queue.Why(record) + "."
		// Some clients print the tracking URL only once, so this one follows the job.
		status.TrackingURL = s.ProxyURL + record.ID.String() + "/"
	case record.Unfinished():
		status.Diagnostics = fmt.Sprintf("%sstale. Cluster %q does not answer, so this is the last known state.",
			yarn.DiagnosticsPrefix, record.Cluster)
	}
	if !s.MayView(ctx, viewer, record) {
		status.Host = ""
		status.TrackingURL = ""
		// The gateway's own reasons give nothing of the job away, so without Kerberos everyone may read them.
		if s.Config.Kerberos.Required() || !strings.HasPrefix(status.Diagnostics, yarn.DiagnosticsPrefix) {
			status.Diagnostics = yarn.NotAvailable
		}
	}
	if status.Host == "" {
		status.Host = yarn.NotAvailable
		status.RPCPort = -1
	}
	status.TrackingURL = cmp.Or(status.TrackingURL, yarn.NotAvailable)
	return status
}

// matchesRecord applies a list's filter to a job that the gateway answers for. A waiting job is in each queue
// that one of its clusters would put it in.
func (s *Service) matchesRecord(
	filter merge.Filter, record *journal.Application, report *yarnpb.ApplicationReport,
) bool {
	if len(filter.GetQueues()) == 0 {
		return filter.Matches(report)
	}
	homes := record.Homes()
	if len(homes) == 0 { // it is then in the queue that it names
		homes = []string{""}
	}
	shown := report.Queue
	defer func() { report.Queue = shown }()
	return slices.ContainsFunc(homes, func(name string) bool {
		filter.Model = s.modelOf(name)
		report.Queue = new(queueOn(filter.Model, record))
		filter.Alias = filter.Model.Alias(record.NamedQueue, report.GetQueue())
		return filter.Matches(report)
	})
}
