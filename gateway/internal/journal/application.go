package journal

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Stage is how far an application has come.
type Stage string

// The stages, in their order.
const (
	Queued Stage = "queued" // no RM has it
	Sent   Stage = "sent"   // its home is fixed; that RM may or may not have it
	Saved  Stage = "saved"  // the RM has saved it
	Ended  Stage = "ended"
)

func (s Stage) isPending() bool { return s == Queued || s == Sent }

// An Application is the record of one job. A record that the journal has returned is never changed.
// The JSON form is the stored one, so a tag stays as it is when its field is renamed.
type Application struct {
	ID      yarn.AppID `json:"-"`
	Version int64      `json:"version"` // counts the changes
	Changed time.Time  `json:"changed"`
	Stage   Stage      `json:"stage"`
	Cluster string     `json:"cluster,omitempty"`
	// Digest is the SHA-256 of the submission. It is empty for a job that was sent straight to its cluster.
	Digest []byte `json:"digest,omitempty"`

	User string `json:"user"`
	// Principal is its owner as the client authenticated them. Each cluster makes its own name of that.
	Principal string   `json:"principal,omitempty"`
	Name      string   `json:"name"`
	Queue     string   `json:"queue"`
	Type      string   `json:"type"`
	Tags      []string `json:"tags,omitempty"`
	Label     string   `json:"label,omitempty"` // of its AM's nodes
	Last      Status   `json:"last"`
	// NamedQueue is the queue as its client named it. Queue becomes the RM's name once that has the job.
	// It is empty if the job was sent straight to its cluster.
	NamedQueue string `json:"named_queue,omitempty"`
	// Submitted is when the gateway accepted it, in Unix milliseconds. Last.StartTime becomes the RM's.
	Submitted int64 `json:"submitted,omitempty"`
	// The job's own ACLs, as Hadoop writes them.
	ViewACL   string `json:"view_acl,omitempty"`
	ModifyACL string `json:"modify_acl,omitempty"`
	// PlacementReason says why it went to its cluster, and Warning what may go wrong with it there.
	PlacementReason string `json:"placed,omitempty"`
	Warning         string `json:"warning,omitempty"`
	// MovedFrom is the cluster from which a migration has moved it. Stay is why one that had chosen it did not.
	MovedFrom string `json:"moved_from,omitempty"`
	Stay      Stay   `json:"stay,omitzero"`
	Trail     Trail  `json:"trail,omitzero"`

	Pending *Pending `json:"pending,omitempty"` // while it is queued or sent; its body is kept that long
	Refusal *Refusal `json:"refusal,omitempty"`
	// Kill, if set, is the reason for a kill that is due whenever a cluster shows the job as live.
	Kill string `json:"kill,omitempty"`
	// EndedByGateway marks a job that the gateway ended, and that no cluster is likely to list.
	EndedByGateway bool `json:"ended_here,omitempty"`
	// MeantFor has the clusters of a job that ended before any had it. Their rules still say who may see it.
	MeantFor []string `json:"meant_for,omitempty"`
	// Unknown is set if nobody saw how the job ended. Last then says FAILED, which is only for a build that does not
	// know this field.
	Unknown *Unknown `json:"unknown,omitempty"`
}

// Unknown is what is left of a job that no cluster knows, and that may have ended in any way.
type Unknown struct {
	LastSeen yarnpb.YarnApplicationState `json:"last_seen"`
	// SubmitEnds is the time by which its client must have left its submit.
	SubmitEnds time.Time `json:"submit_ends,omitzero"`
}

// Status is what the home last reported. It holds no tokens.
type Status struct {
	State       yarnpb.YarnApplicationState   `json:"state"`
	FinalStatus yarnpb.FinalApplicationStatus `json:"final_status,omitempty"`
	Diagnostics string                        `json:"diagnostics,omitempty"`
	Attempt     int32                         `json:"attempt,omitempty"`
	RPCPort     int32                         `json:"rpc_port,omitempty"`
	Host        string                        `json:"host,omitempty"`
	TrackingURL string                        `json:"tracking_url,omitempty"`
	StartTime   int64                         `json:"start_time"`
	FinishTime  int64                         `json:"finish_time,omitempty"`
	// LaunchTime is when its first AM was launched or, if the RM does not tell, when it was first seen running.
	LaunchTime int64 `json:"launch_time,omitempty"`
	// These two are known only at its end.
	MemorySeconds int64 `json:"memory_seconds,omitempty"`
	VCoreSeconds  int64 `json:"vcore_seconds,omitempty"`
}

// Pending is what delivery needs to know of a job, apart from its body.
type Pending struct {
	Dialect       hrpc.Dialect `json:"dialect"` // the body is in the schema of this dialect
	Login         string       `json:"login"`   // the user as the client spelt it
	RealUser      string       `json:"real_user,omitempty"`
	Authenticated bool         `json:"proven,omitempty"` // the client had authenticated
	// These are what else the rules of its cluster go by. See [auth.User].
	From       netip.Addr      `json:"from,omitzero"`
	ProxyFrom  netip.Addr      `json:"proxy_from,omitzero"`
	Protection hrpc.Protection `json:"protection,omitempty"`
	Anonymous  bool            `json:"anonymous,omitempty"`
	ByREST     bool            `json:"by_rest,omitempty"`

	Size      int64 `json:"size"`
	Unmanaged bool  `json:"unmanaged,omitempty"`

	Accepted time.Time `json:"accepted"`
	AnswerBy time.Time `json:"answer_by"` // the latest time at which its client gets a reply
	// Eligible are the clusters that may take it now, in its route's order.
	Eligible []string `json:"eligible"`
	// Fallbacks are those of them that get it only while the others cannot take it.
	Fallbacks []string `json:"fallbacks,omitempty"`
	// StandsFor has those of them that a migration has put in the place of another, and that other.
	StandsFor map[string]string `json:"stands_for,omitempty"`
	// WaitReason says why the clusters in WaitingOn cannot take it yet.
	WaitReason string   `json:"waits,omitempty"`
	WaitingOn  []string `json:"awaited,omitempty"`
	// PlacementHash is the same for jobs that placement cannot tell apart.
	PlacementHash uint64 `json:"likeness,omitempty"`
	// RejectedBy are the clusters whose RMs have rejected it. An RM does not take the same id again.
	RejectedBy []string `json:"burned,omitempty"`
	Rejection  string   `json:"rejection,omitempty"` // the first of their reasons

	// These replace what the body says. Expires is when its lifetime ends, and Moved puts it in the record's Queue.
	Expires  time.Time `json:"expires,omitzero"`
	Priority *int32    `json:"priority,omitempty"`
	Moved    bool      `json:"moved,omitempty"`

	Trace string `json:"trace,omitempty"` // the traceparent of its submit call
	// CallerContext is what its client attached to that call for the RM's audit log, as it was encoded.
	CallerContext []byte `json:"caller_context,omitempty"`

	// How often it was sent, and the time and the RM of the latest send.
	SentAs      string    `json:"sent_as,omitempty"` // that cluster's name for its user, if it is not the record's
	Sends       int       `json:"sends,omitempty"`
	SentAt      time.Time `json:"sent_at,omitzero"`
	RMTimestamp int64     `json:"rm_timestamp,omitempty"`
	RMKeepsJobs bool      `json:"rm_keeps_jobs,omitempty"`

	// Restored marks a job from a backup, which may have been sent since the backup was taken.
	// RestoreChecked means that the clusters have been asked about it, and none knew it.
	Restored       bool `json:"held,omitempty"`
	RestoreChecked bool `json:"asked,omitempty"`
}

// A Refusal is the exception with which a submission was turned down. The job never ran.
type Refusal struct {
	Class    string `json:"class"`
	Message  string `json:"message"`
	Reported bool   `json:"told,omitempty"` // its client got this in place of an acknowledgement
}

// Unfinished tells whether the job may yet run.
func (a *Application) Unfinished() bool { return a.Stage != Ended }

// HasEnd tells whether the job is over and its end is known.
func (a *Application) HasEnd() bool { return a.Stage == Ended && a.Unknown == nil }

// SubmitTime is when the job came to the gateway, or else to its cluster, in Unix milliseconds.
func (a *Application) SubmitTime() int64 { return cmp.Or(a.Submitted, a.Last.StartTime) }

// ForScheduler returns what an RM's placement rules go by.
func (a *Application) ForScheduler() scheduler.Job {
	return scheduler.Job{User: a.User, Queue: a.Queue, Name: a.Name, Tags: a.Tags}
}

// Owner returns the user who may see all of the job's report, and kill it.
func (a *Application) Owner() auth.User {
	return auth.User{Name: a.User, Principal: a.Principal, Authenticated: a.Principal != ""}
}

// Submitter returns the client who has submitted a pending job, and as whom it is sent.
func (a *Application) Submitter() auth.User {
	p := a.Pending
	return auth.User{
		Name:          p.Login,
		Principal:     a.Principal,
		Real:          p.RealUser,
		Authenticated: p.Authenticated,
		From:          p.From,
		ProxyFrom:     p.ProxyFrom,
		Protection:    p.Protection,
		Anonymous:     p.Anonymous,
		ByREST:        p.ByREST,
	}
}

// Homes returns the cluster that has the job or was sent it, or else those that a queued job may go to.
func (a *Application) Homes() []string {
	if a.Stage == Queued {
		return slices.Concat(a.Pending.Eligible, a.Pending.WaitingOn)
	}
	return []string{a.Cluster}
}

// ByAcceptance orders pending jobs as they arrived.
func ByAcceptance(a, b *Application) int {
	return cmp.Or(a.Pending.Accepted.Compare(b.Pending.Accepted), a.ID.Compare(b.ID))
}

func (a *Application) encode() []byte { return mustEncode(a) }

// decodeApplication uses segmentio's decoder because a start decodes every queued job. It is about 2.5 times as fast
// as the standard one (BenchmarkDecode), which halves the time to open a journal with 100,000 queued jobs.
func decodeApplication(id yarn.AppID, data []byte) (*Application, error) {
	a := &Application{ID: id}
	err := fastjson.Unmarshal(data, a)
	if err != nil || !a.isWellFormed() {
		return nil, fmt.Errorf("the record of %s cannot be read", id)
	}
	if a.Unfinished() { // it stays in memory, and the decoder leaves room for ten items
		a.Trail.Events = slices.Clone(a.Trail.Events)
		a.Trail.Edits = slices.Clone(a.Trail.Edits)
	}
	return a, nil
}

// isWellFormed checks what all readers rely on: the stage is a known one, and only a pending job has Pending.
func (a *Application) isWellFormed() bool {
	if a.Stage.isPending() {
		return a.Pending != nil
	}
	return a.Pending == nil && (a.Stage == Saved || a.Stage == Ended)
}
