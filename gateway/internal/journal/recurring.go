package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	recurringPrefix = "recurring/"
	// recurringPage is how many recurring jobs are read at a time, so that no read keeps the store for long.
	recurringPage = 500
)

// A Recurring is what is kept of a recurring job. It holds no secrets. Its JSON form is the stored one.
type Recurring struct {
	ID    string `json:"id"`
	User  string `json:"user"`
	Queue string `json:"queue"`
	Type  string `json:"type"`
	Name  string `json:"name"` // a pattern

	FirstSeen time.Time `json:"first_seen"`
	LastSeen  time.Time `json:"last_seen"`
	Ends      int       `json:"ends"` // all that were ever seen
	// Needs are those of its latest submission to the gateway, or nil.
	Needs    *Needs              `json:"needs,omitempty"`
	Clusters map[string]*History `json:"clusters,omitempty"`
}

// Needs is enough of a submission to place it again.
type Needs struct {
	Seen      time.Time `json:"seen"`
	Submitter auth.User `json:"submitter"`
	Release   string    `json:"release"` // the oldest that could have sent it
	// Outline is the request in the newest schema, without its tokens, paths, command and the values of its variables.
	Outline  []byte         `json:"outline"`
	Size     int            `json:"size"`               // of the whole request, less the variables that go into files
	Oversize map[string]int `json:"oversize,omitempty"` // the size of each variable that Linux would not take
	Tokens   []TokenKind    `json:"tokens,omitempty"`
	Runtimes []string       `json:"runtimes,omitempty"`
	Services []string       `json:"services,omitempty"` // of the NMs; one of them is enough
	Relay    bool           `json:"relay,omitempty"`    // it had to have it where it went
	Reserved []string       `json:"reserved,omitempty"` // the clusters that may have its reservation
	Parent   string         `json:"parent,omitempty"`   // the recurring job that submitted it
}

// A TokenKind says which sort of delegation token a job carries.
type TokenKind struct {
	Kind    string `json:"kind"`
	Renewer string `json:"renewer,omitempty"`
}

// A History is what a recurring job has done on one cluster. Its lists have the oldest first.
type History struct {
	Runs []JobRun `json:"runs,omitempty"`
	Days []Day    `json:"days,omitempty"`
	// Bypassed is when it was last seen there without having come through the gateway.
	Bypassed time.Time `json:"bypassed,omitzero"`
	// Stay is that of its latest run there.
	Stay Stay `json:"stay,omitzero"`
}

// An Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Killed    Outcome = "killed"
	// Overdue is never stored. It stands for a run that should have ended long ago.
	Overdue Outcome = "overdue"
)

// A JobRun is one ended job. Its keys are short, since there are millions. Times are in milliseconds.
type JobRun struct {
	Application   string  `json:"a"`
	Outcome       Outcome `json:"o"`
	Cause         string  `json:"c,omitempty"` // of a failure
	Submitted     int64   `json:"s"`
	Wait          int64   `json:"w,omitempty"`
	Time          int64   `json:"t,omitempty"`
	MemorySeconds int64   `json:"m,omitempty"` // in MB; zero if the RM did not tell
	VCoreSeconds  int64   `json:"v,omitempty"`
	Bypassed      bool    `json:"b,omitempty"`
	MovedFrom     string  `json:"f,omitempty"`
}

// A Day sums up the runs that ended on it.
type Day struct {
	Day           int64 `json:"d"` // since 1970, in UTC
	Runs          int   `json:"r"`
	Bypassed      int   `json:"b,omitempty"` // those of them that did not come through the gateway
	MemorySeconds int64 `json:"m,omitempty"`
}

// An Intake says how far the ended jobs have been taken into the recurring ones.
type Intake struct {
	Writes int64      `json:"writes"`
	Ended  time.Time  `json:"ended"`
	ID     yarn.AppID `json:"id"`
	Count  int        `json:"count"` // of the recurring jobs; those that have expired since the last count are in it

	stored []byte
}

const intakeKey = "intake"

// Intake returns the zero value for a journal that has no recurring jobs yet.
func (j *Journal) Intake(ctx context.Context) (intake Intake, err error) {
	intake.stored, err = j.store.note(ctx, intakeKey)
	if intake.stored == nil {
		return intake, err
	}
	return intake, json.Unmarshal(intake.stored, &intake)
}

// EndedAfter returns up to limit ended jobs in the order of their last changes, from the intake's on and before a
// time.
func (j *Journal) EndedAfter(ctx context.Context, from Intake, before time.Time, limit int) ([]*Application, error) {
	return j.store.endedAfter(ctx, from.Ended, from.ID, before, limit)
}

// PutRecurring stores recurring jobs and the intake as one step. Each job is kept until the time that expires gives,
// and a time in the past removes it. Nothing is stored, and it returns false, if another replica has written since
// the intake was read.
func (j *Journal) PutRecurring(
	ctx context.Context, intake Intake, jobs []*Recurring, expires func(*Recurring) time.Time,
) (bool, error) {
	intake.Writes++
	notes := []note{{key: intakeKey, value: mustEncode(intake), expires: forever}}
	for _, job := range jobs {
		notes = append(notes, note{key: recurringPrefix + job.ID, value: mustEncode(job), expires: expires(job)})
	}
	return j.store.swapNotes(ctx, intake.stored, notes)
}

// Recurring returns one recurring job, or nil.
func (j *Journal) Recurring(ctx context.Context, id string) (*Recurring, error) {
	data, err := j.store.note(ctx, recurringPrefix+id)
	if data == nil {
		return nil, err
	}
	return decodeRecurring(note{key: recurringPrefix + id, value: data})
}

// EachRecurring visits the recurring jobs whose ids are above after, in that order, until visit returns false.
// Its memory does not grow with their number.
func (j *Journal) EachRecurring(ctx context.Context, after string, visit func(*Recurring) bool) error {
	after = recurringPrefix + after
	for ctx.Err() == nil {
		notes, err := j.store.notesAfter(ctx, recurringPrefix, after, recurringPage)
		if err != nil {
			return err
		}
		for _, n := range notes {
			job, err := decodeRecurring(n)
			if err != nil || !visit(job) {
				return err
			}
			after = n.key
		}
		if len(notes) < recurringPage {
			return nil
		}
	}
	return ctx.Err()
}

func decodeRecurring(n note) (*Recurring, error) {
	job := &Recurring{}
	if err := fastjson.Unmarshal(n.value, job); err != nil {
		return nil, fmt.Errorf("the note %s cannot be read", n.key)
	}
	return job, nil
}
