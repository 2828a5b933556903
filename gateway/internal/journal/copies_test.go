package journal

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/pgtest"
)

// fill leaves a queued job, a sent one and a saved one, and the lease with the journal.
func fill(t *testing.T, state string) (j *Journal, stop func()) {
	j, stop = open(t, state)
	lead(t, j)
	check(t, errors.Join(enqueue(j, 1, "one"), enqueue(j, 2, "two"), enqueue(j, 3, "three")))
	advance(j, 2, Sent, false)
	advance(j, 3, Saved, false)
	return j, stop
}

func cp(t *testing.T, args ...string) {
	if output, err := exec.Command("cp", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// copyOf copies a state as an operator would, with cp or pg_dump.
func copyOf(t *testing.T, state string) string {
	if !IsDatabase(state) {
		target := newFolder(t)
		cp(t, "-a", state, target)
		return target
	}
	target := newDatabase(t)
	check(t, pgtest.Restore(t.Context(), target, must(pgtest.Dump(t.Context(), state))))
	return target
}

// wantCopy opens a copy of what fill has left. stopped is zero if it must have no time.
func wantCopy(t *testing.T, state string, stopped time.Time) {
	t.Helper()
	j, stop := open(t, state)
	wantMarked(t, j, 1, 2)
	copied := must(j.CopiedAt(t.Context()))
	if copied.IsZero() != stopped.IsZero() || copied.Before(stopped) {
		t.Errorf("it counts as copied at %s; its gateway stopped at %s", copied, stopped)
	}
	body := must(j.Body(t.Context(), id(1)))
	if !j.Known(id(1)).Pending.Restored || string(body) != "one" || j.Known(id(3)).Stage != Saved {
		t.Errorf("it has %+v", j.Unfinished(all))
	}
	// From now on it is an original.
	must(j.Update(t.Context(), id(1), func(a *Application) bool {
		a.Pending.Restored = false
		return true
	}))
	stop()
	j, _ = open(t, state)
	wantMarked(t, j, 2)
}

func TestACopyIsMarkedAndItsOriginalIsNot(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		_, stop := fill(t, state)
		wantCopy(t, copyOf(t, state), time.Time{})
		stopped := time.Now()
		stop()
		wantCopy(t, copyOf(t, state), stopped)
		j, _ := open(t, state)
		wantMarked(t, j)
	})
}

func TestACopyThatIsPutBackOverItsOriginalIsMarked(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		_, stop := fill(t, state)
		stopped := time.Now()
		stop()
		saved := copyOf(t, state)
		j, stop := open(t, state)
		advance(j, 1, Sent, false)
		stop()
		if IsDatabase(state) {
			check(t, pgtest.Restore(t.Context(), state, must(pgtest.Dump(t.Context(), saved))))
		} else {
			cp(t, "-a", saved+"/.", state)
		}
		wantCopy(t, state, stopped)
	})
}

func TestADumpThatIsRestoredUnderARunningGatewayIsMarked(t *testing.T) {
	state := newDatabase(t)
	j, _ := fill(t, state)
	dump := must(pgtest.Dump(t.Context(), state))
	advance(j, 1, Ended, false)
	check(t, pgtest.Restore(t.Context(), state, dump))
	lead(t, j)
	wantMarked(t, j, 1, 2)
}

func TestADatabaseFromATemplateIsMarked(t *testing.T) {
	state := newDatabase(t)
	_, stop := fill(t, state)
	stopped := time.Now()
	stop()
	wantCopy(t, must(pgtest.Clone(t.Context(), state)), stopped)
}

func TestACopyDoesNotFreeJobsThatWereLeftToAnOperator(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		_, stop := fill(t, state)
		stop()
		backup := filepath.Join(t.TempDir(), "backup")
		j, _ := open(t, copyOf(t, state))
		must(j.Backup(t.Context(), backup))
		restored := kinds[filepath.Base(t.Name())](t)
		must(Restore(t.Context(), restored, backup))
		j, stop = open(t, restored)
		lead(t, j)
		stop()
		wantCopy(t, copyOf(t, restored), time.Time{})
	})
}

func TestRenamingAndUpkeepMakeNoCopy(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		_, stop := fill(t, state)
		stop()
		renamed := state + "-renamed"
		if IsDatabase(state) {
			check(t, pgtest.Exec(t.Context(), state, "VACUUM (FULL, FREEZE) yarngate_notes, yarngate_applications"))
			name, _, _ := strings.Cut(filepath.Base(state), "?")
			check(t, pgtest.Exec(t.Context(), newDatabase(t), "ALTER DATABASE "+name+" RENAME TO renamed"+name))
			renamed = strings.Replace(state, name, "renamed"+name, 1)
		} else {
			check(t, os.Rename(state, renamed))
			check(t, os.Chtimes(filepath.Join(renamed, fileName), time.Now(), time.Now()))
			check(t, os.Chmod(filepath.Join(renamed, fileName), 0o660))
		}
		for range 2 {
			j, stop := open(t, renamed)
			wantMarked(t, j)
			stop()
		}
	})
}

// A hosted server may keep these functions to itself.
func TestACopyIsFoundByAUserWithFewRights(t *testing.T) {
	limited := func(database string) string {
		check(t, pgtest.Exec(t.Context(), database, `GRANT CREATE ON SCHEMA public TO limited;
			REVOKE EXECUTE ON FUNCTION pg_control_system, pg_current_wal_lsn FROM public`))
		return strings.Replace(database, "gate@", "limited@", 1)
	}
	database := newDatabase(t)
	check(t, pgtest.Exec(t.Context(), database,
		"DO $$ BEGIN CREATE ROLE limited LOGIN; EXCEPTION WHEN duplicate_object THEN END $$"))
	_, stop := fill(t, limited(database))
	stopped := time.Now()
	stop()
	wantCopy(t, limited(must(pgtest.Clone(t.Context(), database))), stopped)
}
