package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/pgtest"
	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

var (
	postgres     *pgtest.Server
	sharedServer = sync.OnceValue(func() (err error) {
		postgres, err = pgtest.Start(context.Background())
		return err
	})
	quiet = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	code := m.Run()
	if postgres != nil {
		postgres.Stop()
	}
	os.Exit(code)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func newDatabase(t testing.TB) string {
	if testing.Short() {
		t.Skip("it needs PostgreSQL")
	}
	pgtest.Need(t)
	check(t, sharedServer())
	return must(postgres.NewDatabase(t.Context()))
}

func newFolder(t testing.TB) string { return filepath.Join(t.TempDir(), "state") }

var kinds = map[string]func(testing.TB) string{"bbolt": newFolder, "postgres": newDatabase}

func onBoth(t *testing.T, test func(t *testing.T, state string)) {
	for name, fresh := range kinds {
		t.Run(name, func(t *testing.T) { test(t, fresh(t)) })
	}
}

// open returns the journal, and a function that closes it early.
func open(t testing.TB, state string) (*Journal, func()) {
	t.Helper()
	j, err := Open(t.Context(), state, quiet)
	check(t, err)
	closeOnce := sync.OnceFunc(func() { check(t, j.Close()) })
	t.Cleanup(closeOnce)
	return j, closeOnce
}

func id(number int) yarn.AppID { return yarn.AppID{Timestamp: 1700000000000, Number: int32(number)} }

func enqueue(j *Journal, number int, body string) error {
	_, err := j.UpdateWithBody(context.Background(), id(number), []byte(body), func(a *Application) bool {
		a.Stage = Queued
		a.User = "alice"
		a.Name = "a\x00b"
		a.Pending = &Pending{Size: int64(len(body)), Accepted: time.Unix(int64(number), 0)}
		return true
	})
	return err
}

func advance(j *Journal, number int, stage Stage, byGateway bool) {
	must(j.Update(context.Background(), id(number), func(a *Application) bool {
		a.Stage = stage
		a.Cluster = "prod"
		a.EndedByGateway = byGateway
		return true
	}))
}

func all(*Application) bool { return true }

func TestRecordsAndBodiesOutliveARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, stop := open(t, state)
		for number, stage := range []Stage{Queued, Sent, Saved, Ended, Ended} {
			check(t, enqueue(j, number, "secret\x00"))
			advance(j, number, stage, number == 4)
		}
		stop()
		j, _ = open(t, state)
		for number, wanted := range []string{"queued secret\x00", "sent secret\x00", "saved ", "ended ", "ended "} {
			a := must(j.Get(t.Context(), id(number)))
			got := fmt.Sprintf("%s %s", a.Stage, must(j.Body(t.Context(), a.ID)))
			if got != wanted || a.Name != "a\x00b" || a.Version != 2 {
				t.Errorf("job %d is %q, %+v", number, got, a)
			}
		}
		unfinished := j.Unfinished(all)
		ended := j.EndedByGateway()
		if len(unfinished) != 3 || len(ended) != 1 || ended[0].ID != id(4) {
			t.Errorf("in memory: %v and %v", unfinished, ended)
		}
		if a, err := j.Get(t.Context(), id(99)); a != nil || err != nil {
			t.Errorf("an unknown id: %v, %v", a, err)
		}
	})
}

// replicas are all the journals that can be open on a state at once.
func replicas(t *testing.T, state string) []*Journal {
	first, _ := open(t, state)
	if !IsDatabase(state) {
		return []*Journal{first}
	}
	second, _ := open(t, state)
	return []*Journal{first, second}
}

func TestNoUpdateIsLostAndEveryReplicaSeesEach(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		journals := replicas(t, state)
		check(t, enqueue(journals[0], 0, "x"))
		var writers sync.WaitGroup
		for i := 1; i <= 100; i++ {
			writers.Go(func() {
				j := journals[i%len(journals)]
				must(j.Update(t.Context(), id(0), func(a *Application) bool {
					a.Last.Attempt++
					return a.Stage != ""
				}))
				check(t, enqueue(j, i, "x"))
				advance(j, i, []Stage{Saved, Ended}[i%3/2], false)
			})
		}
		writers.Wait()
		for _, j := range journals {
			var changes wait.Signal
			j.Subscribe(func(_, _ *Application) { changes.Broadcast() })
			saved := func() int { return len(j.Unfinished(func(a *Application) bool { return a.Stage == Saved })) }
			complete := func() bool {
				return saved() == 67 && len(j.Unfinished(all)) == 68 && j.Known(id(0)).Last.Attempt == 100
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			if !changes.Until(ctx, complete) {
				t.Errorf("a replica has %d saved jobs, and the shared record %+v", saved(), j.Known(id(0)))
			}
			cancel()
		}
	})
}

func TestIDsStayUniqueEvenAfterARestore(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		seen := map[yarn.AppID]bool{}
		backup := filepath.Join(t.TempDir(), "backup")
		mint := func(state string) (last yarn.AppID) {
			t.Run("run", func(t *testing.T) {
				journals := replicas(t, state)
				for i := range 20 {
					last = must(journals[i%len(journals)].NewID(t.Context()))
					if seen[last] {
						t.Errorf("%s was minted twice", last)
					}
					seen[last] = true
				}
			})
			return last
		}
		first := mint(state)
		must(Backup(t.Context(), state, backup))
		second := mint(state)
		// A restored state relies on the clock having passed every timestamp that was minted since its backup.
		time.Sleep(time.Until(time.UnixMilli(second.Timestamp + 1)))
		restored := kinds[filepath.Base(t.Name())](t)
		must(Restore(t.Context(), restored, backup))
		if third := mint(restored); first.Timestamp >= second.Timestamp || second.Timestamp >= third.Timestamp {
			t.Errorf("the runs ended with %s, %s and %s", first, second, third)
		}
	})
}

func TestTheTimestampMovesWhenItsNumbersRunOut(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		first := must(j.NewID(t.Context()))
		if s, ok := j.store.(*boltStore); ok {
			s.lastID.Number = math.MaxInt32
		} else {
			check(t, pgtest.Exec(t.Context(), state, "UPDATE yarngate_meta SET id_number = 2147483647"))
		}
		if next := must(j.NewID(t.Context())); next.Timestamp <= first.Timestamp || next.Number > 1 {
			t.Errorf("minted %s after %s", next, first)
		}
	})
}

func TestBeforePagesDownwards(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		for _, number := range []int{1, 3, 5} {
			advance(j, number, Saved, false)
		}
		for bound, want := range map[yarn.AppID][]int32{Newest: {5, 3}, id(5): {3, 1}, id(2): {1}, id(1): nil} {
			var got []int32
			for _, a := range must(j.Before(t.Context(), bound, 2)) {
				got = append(got, a.ID.Number)
			}
			if !slices.Equal(got, want) {
				t.Errorf("before %s come %v", bound, got)
			}
		}
	})
}

func TestPruningAndNotes(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		var writers sync.WaitGroup
		for number := range pruneBatch + 10 {
			writers.Go(func() { advance(j, number, Ended, true) })
		}
		writers.Wait()
		advance(j, 0, Saved, false) // an RM showed it after all
		check(t, j.putValue(t.Context(), "kept", 7, time.Now().Add(time.Hour)))
		check(t, j.putValue(t.Context(), "gone", 8, time.Now()))
		check(t, j.Prune(t.Context(), time.Now().Add(-time.Hour)))
		if must(j.Get(t.Context(), id(1))) == nil {
			t.Error("a recent record was pruned")
		}
		check(t, j.Prune(t.Context(), time.Now().Add(time.Hour)))
		for number := range pruneBatch + 10 {
			if a := must(j.Get(t.Context(), id(number))); (a != nil) != (number == 0) {
				t.Fatalf("job %d is %+v", number, a)
			}
		}
		var value int
		if !must(j.getValue(t.Context(), "kept", &value)) || must(j.getValue(t.Context(), "gone", &value)) {
			t.Error("the wrong notes are left")
		}
		if value != 7 || len(j.EndedByGateway()) > 0 {
			t.Errorf("the note is %d, and %d jobs are listed", value, len(j.EndedByGateway()))
		}
	})
}

func TestABackupIsMarkedAndFitsEitherStore(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		check(t, errors.Join(enqueue(j, 1, "one"), enqueue(j, 2, "two")))
		check(t, j.putValue(t.Context(), "n", 7, time.Now().Add(time.Hour)))
		advance(j, 2, Saved, false)
		path := filepath.Join(t.TempDir(), "backup")
		counts := must(j.Backup(t.Context(), path))
		if counts != (Counts{Applications: 2, Queued: 1}) || must(os.Stat(path)).Mode() != 0o600 {
			t.Errorf("the backup holds %+v, with mode %s", counts, must(os.Stat(path)).Mode())
		}
		_, err := j.Backup(t.Context(), path)
		wantError(t, err, "not overwritten")
		_, err = Restore(t.Context(), state, path)
		wantError(t, err, "not overwritten")
		if j.Known(id(1)).Pending.Restored {
			t.Error("the original was marked")
		}
		onBoth(t, func(t *testing.T, target string) {
			must(Restore(t.Context(), target, path))
			restored, _ := open(t, target)
			job := restored.Known(id(1))
			body := string(must(restored.Body(t.Context(), id(1))))
			if !job.Pending.Restored || job.Version <= j.Known(id(1)).Version || body != "one" {
				t.Errorf("the queued job is %+v, with the body %q", job, body)
			}
			if restored.Known(id(2)).Cluster != "prod" || !must(restored.getValue(t.Context(), "n", new(int))) {
				t.Errorf("restored: %+v", restored.Unfinished(all))
			}
		})
	})
}

func TestOneReplicaLeadsAtATime(t *testing.T) {
	state := newDatabase(t)
	first, stop := open(t, state)
	second, _ := open(t, state)
	leads := func(j *Journal, reachableClusters int) bool {
		won := must(j.Lead(t.Context(), reachableClusters)) > 0
		if won { // so that it runs out only when the test says
			check(t, pgtest.Exec(t.Context(), state, "UPDATE yarngate_lease SET expires = now() + interval '1 day'"))
		}
		return won
	}
	if !leads(first, 1) || leads(second, 2) || !leads(first, 1) {
		t.Fatal("the first replica does not keep the lead")
	}
	second.store.(*postgresStore).aheadSince = time.Now().Add(-2 * challengeAfter)
	if !leads(second, 2) || leads(first, 1) {
		t.Fatal("a replica that has long reached more clusters does not take the lead")
	}
	check(t, pgtest.Exec(t.Context(), state, "UPDATE yarngate_lease SET expires = now()"))
	if !leads(first, 1) {
		t.Fatal("a lease that ran out is not taken")
	}
	stop()
	if !leads(second, 0) {
		t.Error("a replica that stopped still leads")
	}
}

func TestTheStateFolderIsPrivateAndHasOneUser(t *testing.T) {
	state := newFolder(t)
	open(t, state)
	for path, mode := range map[string]os.FileMode{"": 0o700, fileName: 0o600, tokenFile: 0o600} {
		if got := must(os.Stat(filepath.Join(state, path))).Mode().Perm(); got != mode {
			t.Errorf("%q has mode %s", path, got)
		}
	}
	if _, err := Open(t.Context(), state, quiet); !errors.Is(err, ErrInUse) {
		t.Errorf("a second gateway: %v", err)
	}
}

func TestADamagedFileIsNamedAndLeftAlone(t *testing.T) {
	state := newFolder(t)
	j, stop := open(t, state)
	for number := range 200 {
		check(t, enqueue(j, number, strings.Repeat("x", 1000)))
	}
	compact := filepath.Join(t.TempDir(), "compact")
	must(j.Backup(t.Context(), compact))
	stop()
	whole := must(os.ReadFile(compact))
	path := filepath.Join(state, fileName)
	page := os.Getpagesize()

	// opens tells whether the content is accepted. Then it must hold every job.
	opens := func(name string, content []byte) bool {
		check(t, os.WriteFile(path, content, 0o600))
		j, err := Open(t.Context(), state, quiet)
		if err == nil {
			if jobs := len(j.Unfinished(all)); jobs != 200 {
				t.Errorf("%s: it opened with %d jobs", name, jobs)
			}
			check(t, j.Close())
			return true
		}
		wantError(t, err, "damaged")
		if !bytes.Equal(must(os.ReadFile(path)), content) {
			t.Errorf("%s: the file was changed", name)
		}
		return false
	}
	for name, content := range map[string][]byte{
		"empty": {}, "text": []byte("not a database"), "zeros": make([]byte, len(whole)), "cut": whole[:len(whole)/2],
		"a broken record": bytes.ReplaceAll(whole, []byte(`"stage":"queued"`), []byte(`"stage":"qxeued"`)),
	} {
		if opens(name, content) {
			t.Errorf("%s: it opened", name)
		}
	}
	step := page
	if testing.Short() {
		step = 7 * page
	}
	refused := 0
	for at := 2 * page; at < len(whole); at += step {
		for _, filler := range []byte{0, 0xff} {
			content := bytes.Clone(whole)
			copy(content[at:], bytes.Repeat([]byte{filler}, page))
			if !opens(fmt.Sprint("the page at ", at), content) {
				refused++
			}
		}
	}
	if refused == 0 {
		t.Error("no damaged page was noticed")
	}
}

func TestAPasswordIsNotInErrors(t *testing.T) {
	for _, url := range []string{
		"postgres://gate:hunter2@" + proc.FreeAddress() + "/db",
		"postgres://gate:hunter2@127.0.0.1:port/db",
	} {
		if _, err := Open(t.Context(), url, quiet); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
