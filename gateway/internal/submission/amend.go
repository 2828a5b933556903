package submission

import (
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// longestLifetime, in seconds, is a century. A longer one is left to the RM.
const longestLifetime = 100 * 365 * 24 * 60 * 60

func (j *Job) priority() *int32 {
	if given := j.context().GetPriority(); given != nil {
		return given.Priority
	}
	return nil
}

// lifetime goes by the last entry, as an RM does. YARN has no other kind of timeout.
func (j *Job) lifetime() time.Duration {
	var seconds int64
	for _, timeout := range j.context().GetApplicationTimeouts() {
		seconds = timeout.GetTimeout()
	}
	if seconds <= 0 || seconds > longestLifetime {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// Amend returns the job as it would have to be submitted now, after what has become of it while it waited.
func (j *Job) Amend(record *journal.Application) (queue.Job, error) {
	p := record.Pending
	// An RM counts whole seconds from when it gets the job.
	secondsLeft := max(int64(math.Ceil(time.Until(p.Expires).Seconds())), 1)
	moved := p.Moved && record.Queue != j.context().GetQueue()
	newPriority := p.Priority != nil && (j.priority() == nil || *p.Priority != *j.priority())
	newLifetime := !p.Expires.IsZero() && secondsLeft != int64(j.lifetime().Seconds())
	if !moved && !newPriority && !newLifetime {
		return j, nil
	}
	request := proto.CloneOf(j.request)
	amended := request.GetApplicationSubmissionContext()
	if moved {
		amended.Queue = new(record.Queue)
	}
	if newPriority {
		amended.Priority = &yarnpb.Priority{Priority: p.Priority}
	}
	if newLifetime {
		amended.ApplicationTimeouts = []*yarnpb.ApplicationTimeoutMap{{
			ApplicationTimeoutType: yarnpb.ApplicationTimeoutType_APP_TIMEOUT_LIFETIME.Enum(),
			Timeout:                &secondsLeft,
		}}
	}
	job, err := j.planner.Parse(j.user, j.facts.Client, yarn.Encode(request))
	if err != nil {
		return nil, err
	}
	return job, nil
}
