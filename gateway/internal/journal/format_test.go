package journal

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/pgtest"
)

var fixtureTime = time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)

// fixtureJobs is what the files in testdata hold, with every field set somewhere. Those files are never
// rewritten: a new format adds its own, and must still open these.
func fixtureJobs() []*Application {
	job := func(number int, stage Stage) *Application {
		return &Application{
			ID: id(number), Version: 3, Changed: fixtureTime, Stage: stage, Cluster: "prod", Digest: []byte{1, 2, 3},
			User: "alice", Name: "word count", Queue: "etl", Type: "SPARK", Tags: []string{"a", "b"},
			Last: Status{State: 7, FinalStatus: 2, Diagnostics: "why", Attempt: 1, RPCPort: 2, Host: "h", TrackingURL: "u", StartTime: 4, FinishTime: 5},
		}
	}
	queued, sent, saved, ended := job(1, Queued), job(2, Sent), job(3, Saved), job(4, Ended)
	queued.Pending = &Pending{Dialect: hrpc.IPC8, Login: "alice", Size: 4, Accepted: fixtureTime, AnswerBy: fixtureTime, Eligible: []string{"prod"}}
	sent.Pending = &Pending{
		Dialect: hrpc.IPC9, Login: "alice@REALM", RealUser: "oozie", Size: 4, Unmanaged: true, Accepted: fixtureTime, AnswerBy: fixtureTime,
		Eligible: []string{"prod"}, RejectedBy: []string{"old"}, Sends: 2, SentAt: fixtureTime, RMTimestamp: 6, RMKeepsJobs: true, Restored: true, RestoreChecked: true,
	}
	ended.Refusal, ended.Kill, ended.EndedByGateway = &Refusal{"a.B", "no", true}, "killed", true
	return []*Application{queued, sent, saved, ended}
}

func fixture(t *testing.T, state string) {
	if IsDatabase(state) {
		check(t, pgtest.Exec(t.Context(), state, string(must(os.ReadFile("testdata/format1.sql")))))
		return
	}
	packed := must(os.Open("testdata/format1.db.gz"))
	defer packed.Close()
	check(t, os.Mkdir(state, 0o700))
	check(t, os.WriteFile(filepath.Join(state, fileName), must(io.ReadAll(must(gzip.NewReader(packed)))), 0o600))
}

func TestFormat1Opens(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		fixture(t, state)
		j, _ := open(t, state)
		for _, wanted := range fixtureJobs() {
			if got := must(j.Get(t.Context(), wanted.ID)); !reflect.DeepEqual(got, wanted) {
				t.Errorf("got  %+v\nwant %+v", got, wanted)
			}
			if body := must(j.Body(t.Context(), wanted.ID)); (string(body) == "body") != (wanted.Pending != nil) {
				t.Errorf("%s has the body %q", wanted.ID, body)
			}
		}
		var home string
		if must(j.GetValue(t.Context(), "reservation_1_0001", &home)); home != "prod" || len(j.Unfinished(all)) != 3 || len(j.EndedByGateway()) != 1 {
			t.Errorf("the note is %q, with %d unfinished jobs", home, len(j.Unfinished(all)))
		}
		// The fixture's timestamp is far ahead of any clock.
		if minted := must(j.NewID(t.Context())); minted.Timestamp <= 9_000_000_000_000 {
			t.Errorf("minted %s", minted)
		}
		advance(j, 1, Ended, false)
	})
}

func TestANewerFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		if fixture(t, state); IsDatabase(state) {
			check(t, pgtest.Exec(t.Context(), state, "UPDATE yarngate_meta SET format = 2"))
		} else {
			db := must(bolt.Open(filepath.Join(state, fileName), 0o600, nil))
			check(t, db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, appendNumber(nil, 2)) }))
			check(t, db.Close())
		}
		_, err := Open(t.Context(), state, quiet)
		wantError(t, err, "has format 2, and this yarngate reads format 1")
	})
}
