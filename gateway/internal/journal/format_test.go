package journal

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	fastjson "github.com/segmentio/encoding/json"
	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/pgtest"
)

var fixtureTime = time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)

// A fixture is a state that an earlier yarngate wrote, in testdata as a bbolt file and as a PostgreSQL dump.
// Those files are never rewritten: a new format adds its own, and must still open these.
type fixture struct {
	name      string
	jobs      []*Application
	timestamp int64 // no id may be minted under this, or below it
}

var fixtures = []fixture{
	{name: "format1", jobs: firstJobs(), timestamp: 9_000_000_000_000}, // far ahead of any clock
	{name: "format1-102ab35", jobs: fullJobs(), timestamp: 1_798_561_871_839},
}

// firstJobs have the fields with which format 1 began.
func firstJobs() []*Application {
	var jobs []*Application
	for i, stage := range []Stage{Queued, Sent, Saved, Ended} {
		jobs = append(jobs, &Application{
			ID: id(i + 1), Version: 3, Changed: fixtureTime, Stage: stage, Cluster: "prod", Digest: []byte{1, 2, 3},
			User: "alice", Name: "word count", Queue: "etl", Type: "SPARK", Tags: []string{"a", "b"},
			Last: Status{
				State: 7, FinalStatus: 2, Diagnostics: "why", Attempt: 1, RPCPort: 2, Host: "h", TrackingURL: "u",
				StartTime: 4, FinishTime: 5,
			},
		})
	}
	jobs[0].Pending = &Pending{
		Dialect: hrpc.IPC8, Login: "alice", Size: 4, Accepted: fixtureTime, AnswerBy: fixtureTime,
		Eligible: []string{"prod"},
	}
	jobs[1].Pending = &Pending{
		Dialect: hrpc.IPC9, Login: "alice@REALM", RealUser: "oozie", Size: 4, Unmanaged: true,
		Accepted: fixtureTime, AnswerBy: fixtureTime, Eligible: []string{"prod"}, RejectedBy: []string{"old"},
		Sends: 2, SentAt: fixtureTime, RMTimestamp: 6, RMKeepsJobs: true, Restored: true, RestoreChecked: true,
	}
	jobs[3].Refusal = &Refusal{Class: "a.B", Message: "no", Reported: true}
	jobs[3].Kill = "killed"
	jobs[3].EndedByGateway = true
	return jobs
}

// fullJobs also have the fields that were added up to commit 102ab35.
func fullJobs() []*Application {
	jobs := firstJobs()
	for _, a := range jobs {
		a.Label = "gpu"
		a.Submitted = 3
		a.ViewACL = "bob viewers"
		a.ModifyACL = " admins"
		a.PlacementReason = "the only one"
		a.Warning = "a warning"
		if p := a.Pending; p != nil {
			p.Authenticated = true
			p.WaitReason = "it is full"
			p.WaitingOn = []string{"new"}
			p.PlacementHash = 1<<63 + 1
			p.Trace = "00-trace"
		}
	}
	return jobs
}

func (f fixture) install(t *testing.T, state string) {
	path := filepath.Join("testdata", f.name)
	if IsDatabase(state) {
		check(t, pgtest.Exec(t.Context(), state, string(must(os.ReadFile(path+".sql")))))
		return
	}
	packed := must(os.Open(path + ".db.gz"))
	defer packed.Close()
	check(t, os.Mkdir(state, 0o700))
	check(t, os.WriteFile(filepath.Join(state, fileName), must(io.ReadAll(must(gzip.NewReader(packed)))), 0o600))
}

func TestFormat1Opens(t *testing.T) {
	for _, f := range fixtures {
		t.Run(f.name, func(t *testing.T) { onBoth(t, f.opens) })
	}
}

func (f fixture) opens(t *testing.T, state string) {
	f.install(t, state)
	j, _ := open(t, state)
	for _, wanted := range f.jobs {
		if got := must(j.Get(t.Context(), wanted.ID)); !reflect.DeepEqual(got, wanted) {
			t.Errorf("got  %+v\nwant %+v", got, wanted)
		}
		if body := must(j.Body(t.Context(), wanted.ID)); (string(body) == "body") != (wanted.Pending != nil) {
			t.Errorf("%s has the body %q", wanted.ID, body)
		}
	}
	var home string
	must(j.getValue(t.Context(), "reservation_1_0001", &home))
	if home != "prod" || len(j.Unfinished(all)) != 3 || len(j.EndedByGateway()) != 1 {
		t.Errorf("the note is %q, with %d unfinished jobs", home, len(j.Unfinished(all)))
	}
	if minted := must(j.NewID(t.Context())); minted.Timestamp <= f.timestamp {
		t.Errorf("minted %s", minted)
	}
	advance(j, 1, Ended, false)
}

// Replicas of two versions may share a database, so what is written must not change either.
func TestRecordsAreWrittenAsBefore(t *testing.T) {
	dump := must(os.ReadFile("testdata/format1-102ab35.sql"))
	for _, a := range fullJobs() {
		if !bytes.Contains(dump, a.encode()) {
			t.Errorf("the dump lacks %s", a.encode())
		}
	}
}

// BenchmarkDecode compares the two JSON libraries on what a start does for each queued job.
func BenchmarkDecode(b *testing.B) {
	data := fullJobs()[0].encode()
	for name, unmarshal := range map[string]func([]byte, any) error{
		"standard":  json.Unmarshal,
		"segmentio": fastjson.Unmarshal,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				check(b, unmarshal(data, new(Application)))
			}
		})
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		fixtures[0].install(t, state)
		if IsDatabase(state) {
			check(t, pgtest.Exec(t.Context(), state, "UPDATE yarngate_meta SET format = 2"))
		} else {
			db := must(bolt.Open(filepath.Join(state, fileName), 0o600, nil))
			check(t, db.Update(func(tx *bolt.Tx) error {
				return tx.Bucket(metaBucket).Put(formatKey, appendNumber(nil, 2))
			}))
			check(t, db.Close())
		}
		_, err := Open(t.Context(), state, quiet)
		wantError(t, err, "has format 2, and this yarngate reads format 1")
	})
}
