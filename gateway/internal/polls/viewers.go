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
	shown   sight     // in the list with this serial
	serial  int64
}

// A viewer is what the RM's last own answer to one user has told.
type viewer struct {
	key      string
	seesAll  bool
	isOwner  bool
	attempt  uint64
	token    []byte // the field with this user's token for the AM, or nil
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

func (j *job) note(key string, shown sight, isOwner bool, now time.Time) (isNews bool) {
	at := slices.IndexFunc(j.viewers, func(v viewer) bool { return v.key == key })
	isNews = at < 0 || j.viewers[at].state != shown.state
	if at >= 0 {
		j.viewers = slices.Delete(j.viewers, at, at+1)
	} else if len(j.viewers) == maxViewers {
		j.viewers = slices.Delete(j.viewers, 0, 1)
	}
	j.viewers = append(j.viewers, viewer{
		key:      key,
		seesAll:  shown.isWhole && !yarn.Ended(shown.state),
		isOwner:  isOwner,
		attempt:  shown.attempt,
		token:    bytes.Clone(shown.token),
		answered: now,
		floor:    now,
		state:    shown.state,
	})
	return isNews
}

func (j *job) lastPolled() time.Time {
	if answered := j.viewers[len(j.viewers)-1].answered; answered.After(j.counted) {
		return answered
	}
	return j.counted
}

// A sight is what decides who may be given one report. Its slices are parts of that.
type sight struct {
	reply, report []byte
	owner, token  []byte
	attempt       uint64
	state         yarnpb.YarnApplicationState
	isWhole       bool // and not blanked for one who may not view the job
	isUnmanaged   bool
	hasAMToken    bool
}

func sightOf(reply, report []byte) sight {
	s := sight{reply: reply, report: report}
	for field := wire.Scan(report); field.Next(); {
		switch field.Number {
		case yarn.ReportUser:
			s.owner = field.Bytes
		case yarn.ReportClientToken:
			s.token = field.Raw
		case yarn.ReportState:
			s.state = yarnpb.YarnApplicationState(field.Int)
		case yarn.ReportDiagnostics:
			s.isWhole = string(field.Bytes) != yarn.NotAvailable
		case yarn.ReportAttempt:
			s.attempt, _ = wire.Int(field.Bytes, 2)
		case yarn.ReportAMToken:
			s.hasAMToken = true
		case yarn.ReportUnmanaged:
			s.isUnmanaged = field.Int != 0
		}
	}
	return s
}

// replyFor returns nil if the RM might show the viewer anything else than this. The owner of an unmanaged AM is given
// a token for the RM until that AM has registered.
func (s *sight) replyFor(v *viewer, tellsUnmanaged bool) []byte {
	mayBeUnmanaged := s.isUnmanaged || !tellsUnmanaged
	switch {
	case s.hasAMToken, mayBeUnmanaged && s.state != yarnpb.YarnApplicationState_RUNNING:
		return nil
	case s.attempt != v.attempt, (s.token == nil) != (v.token == nil):
		return nil
	case s.token == nil:
		return s.reply
	}
	report := make([]byte, 0, len(s.report)+len(v.token))
	for field := wire.Scan(s.report); field.Next(); {
		if field.Number == yarn.ReportClientToken {
			report = append(report, v.token...)
		} else {
			report = append(report, field.Raw...)
		}
	}
	return wire.AppendBytes(nil, 1, report)
}
