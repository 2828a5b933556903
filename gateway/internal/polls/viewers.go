package polls

import (
	"bytes"
	"slices"
	"time"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// rightLasts is how long an RM's word holds that someone other than the owner may view a job.
	rightLasts = 30 * time.Second
	// maxViewers is for each job. The one who has been away longest gives way.
	maxViewers = 16
)

// A job is one that clients poll.
type job struct {
	viewers []viewer
	counted time.Time // when it last added to the demand
	listed  place
}

// A place is in the list with this serial. It keeps no old list in memory, as a pointer would.
type place struct {
	serial int64
	index  int
}

// A viewer is what the RM's last own answer to one user has told.
type viewer struct {
	key      string
	seesAll  bool
	isOwner  bool
	attempt  int32
	queue    string // whose ACL may be what lets another user view the job
	token    []byte // this user's token for the AM, or nil
	answered time.Time
	// floor is a time after which the RM has shown this user nothing. A list from before it could go backwards.
	floor time.Time
	state yarnpb.YarnApplicationState // the last that this user was shown
}

// trusted returns nil unless the viewer is known to be shown whole reports. The job may be nil.
func (j *job) trusted(key string, now time.Time) *viewer {
	if j == nil {
		return nil
	}
	for i := range j.viewers {
		if v := &j.viewers[i]; v.key == key && v.seesAll && (v.isOwner || now.Sub(v.answered) < rightLasts) {
			return v
		}
	}
	return nil
}

func (j *job) note(key string, shown *yarn.Listed, isOwner bool, now time.Time) (isNews bool) {
	at := slices.IndexFunc(j.viewers, func(v viewer) bool { return v.key == key })
	isNews = at < 0 || j.viewers[at].state != shown.State
	if at >= 0 {
		j.viewers = slices.Delete(j.viewers, at, at+1)
	} else if len(j.viewers) == maxViewers {
		j.viewers = slices.Delete(j.viewers, 0, 1)
	}
	j.viewers = append(j.viewers, viewer{
		key:      key,
		seesAll:  shown.IsWhole && !yarn.Ended(shown.State),
		isOwner:  isOwner,
		attempt:  shown.Attempt,
		queue:    string(wire.Bytes(shown.Report, yarn.ReportQueue)),
		token:    bytes.Clone(wire.Bytes(shown.Report, yarn.ReportClientToken)),
		answered: now,
		floor:    now,
		state:    shown.State,
	})
	return isNews
}

func (j *job) lastPolled() time.Time {
	if answered := j.viewers[len(j.viewers)-1].answered; answered.After(j.counted) {
		return answered
	}
	return j.counted
}

// replyFrom returns nil if the RM might show the viewer anything else than the listed report. The owner of an
// unmanaged AM is given a token for the RM until that AM has registered.
func (v *viewer) replyFrom(scratch []byte, app *yarn.Listed, tellsUnmanaged bool) []byte {
	mayBeUnmanaged := app.IsUnmanaged || !tellsUnmanaged
	switch {
	case app.HasAMToken, mayBeUnmanaged && app.State != yarnpb.YarnApplicationState_RUNNING:
		return nil
	case app.Attempt != v.attempt, app.HasClientToken != (v.token != nil):
		return nil
	case !v.isOwner && string(wire.Bytes(app.Report, yarn.ReportQueue)) != v.queue:
		return nil
	case v.token == nil:
		return append(scratch, app.Reply...)
	}
	report := make([]byte, 0, 2<<10) // on the stack
	field := wire.Scan(app.Report)
	for field.Next() {
		if field.Number == yarn.ReportClientToken {
			report = wire.AppendBytes(report, field.Number, v.token)
		} else {
			report = append(report, field.Raw...)
		}
	}
	return wire.AppendBytes(scratch, 1, report)
}
