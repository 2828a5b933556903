package queue

import (
	"context"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Planner knows what a submission means and which clusters suit it, under one version of the settings.
// It never calls the queue.
type Planner interface {
	// Load translates and decodes a submission, as its client sent it. An error refuses the job.
	Load(user auth.User, dialect hrpc.Dialect, body []byte) (Job, error)
	// Score ranks a cluster that has so many jobs still to start, with the weight of the cluster called as.
	// It runs under the queue's lock, and must not block.
	Score(cluster, as string, waiting int) float64
	// Changed returns a channel that is closed when something that a job may wait for has been read again: a cluster's
	// state, nodes, scheduler or files.
	Changed() <-chan struct{}
}

// A Job is a decoded submission. Its methods are safe for concurrent use. An error of theirs that wraps
// [yarn.ErrUnavailable] means "not now", and any other refuses the job.
type Job interface {
	// Describe returns the part of the job's record that comes from the submission.
	Describe() Description
	// Amend returns the job with the queue, the priority and what is left of the lifetime that its record has.
	Amend(record *journal.Application) (Job, error)
	// Place decides which clusters may run the job. record is nil until the job is stored.
	// waiting has each cluster's count of jobs that are still to start.
	Place(ctx context.Context, record *journal.Application, waiting map[string]int) (*Placement, error)
	// CheckMove says why none of these clusters would let the job be moved into the queue that it names.
	CheckMove(ctx context.Context, clusters []string) error
	// Prepare edits the job for the cluster that was chosen.
	Prepare(ctx context.Context, record *journal.Application, cluster string) (*Prepared, error)
}

// A Description is what lists and reports show of a job that no RM has yet.
type Description struct {
	ID                       yarn.AppID
	Name, Queue, Type, Label string
	Tags                     []string
	ViewACL, ModifyACL       string
	Unmanaged                bool // its client starts the AM
	Priority                 *int32
	Lifetime                 time.Duration // 0 if it has none
}

// A Placement has the clusters that may take a job, and those that may later.
type Placement struct {
	Eligible   []string          // in the route's order, but for the fallbacks, which come last
	Fallbacks  []string          // those of them that get it only while the others cannot
	StandsFor  map[string]string // see [journal.Pending]
	WaitingOn  []string
	WaitReason string // why those cannot take it yet
	// Hash is the same for jobs that placement cannot tell apart.
	Hash uint64
	// Migration has a migration's part in the job's going to a cluster, by cluster.
	Migration map[string]MigrationNote
}

// A MigrationNote is for the job's record.
type MigrationNote struct {
	Why       string
	MovedFrom string
	Stay      journal.Stay
}

// Prepared is a submission as it is sent.
type Prepared struct {
	Body    []byte
	Warning string
	Edits   []string // what was changed in it, in words
	Owner   string   // the cluster's name for the job's user, if it is known to differ from the gateway's
}

// A Cluster is a series of RMs under one name.
type Cluster interface {
	Name() string
	// RM returns nil while the cluster is down or stalled. It returns equal values for as long as one run lasts.
	RM() RM
	// AwaitRM waits for a first attempt to connect. Its error wraps [yarn.ErrUnavailable].
	AwaitRM(ctx context.Context) (RM, error)
	// Changed returns a channel that is closed when what RM returns, or what is known of it, may have changed.
	Changed() <-chan struct{}
	roomSource
}

// An RM is one run of one ResourceManager. [cluster.Session] is the real one, and describes the methods.
//
// An [*hrpc.Error] is the RM's own answer. After any other error the call may have taken effect, unless that error
// wraps [hrpc.ErrNotSent].
type RM interface {
	Name() string
	RunInfo() cluster.RunInfo
	OwnUser() auth.User
	SeesAll(ctx context.Context) bool
	Submit(ctx context.Context, user auth.User, request []byte) error
	Report(ctx context.Context, user auth.User, id yarn.AppID) (*yarnpb.ApplicationReport, error)
	List(ctx context.Context, states []yarnpb.YarnApplicationState) ([]yarn.Listed, error)
	EndedSince(ctx context.Context, since int64) ([]yarn.Listed, error)
	Watch() *polls.Watch
	Kill(ctx context.Context, user auth.User, id yarn.AppID, why string) error
}
