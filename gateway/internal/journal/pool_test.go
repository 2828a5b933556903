package journal

import (
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/yarngate/yarngate/internal/pgtest"
)

// routes are the ways to the shared server: directly, and through PgBouncer in each mode that has transactions.
var routes = []string{"direct", "session", "transaction"}

func routed(t testing.TB, state, route string) string {
	if route == "direct" {
		return state
	}
	return pgtest.At(state, postgres.PgBouncer(t, route, postgres.Address))
}

// The database's defaults are the worst, and a trigger fails any write that is made under them.
func TestEveryWriteIsSyncedAndSeesTheLatestRowOnEveryRoute(t *testing.T) {
	for _, route := range routes {
		t.Run(route, func(t *testing.T) {
			database := newDatabase(t)
			_, stop := open(t, database)
			stop()
			check(t, pgtest.Exec(t.Context(), database, `
				CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
					ASSERT current_setting('synchronous_commit') = 'on';
					ASSERT current_setting('transaction_isolation') = 'read committed';
					RETURN NULL;
				END $$;
				DO $$ DECLARE name text; BEGIN
					FOR name IN SELECT tablename FROM pg_tables WHERE tablename LIKE 'yarngate%' LOOP
						EXECUTE format('CREATE TRIGGER guard AFTER INSERT OR UPDATE OR DELETE ON %I
							EXECUTE FUNCTION guard()', name);
					END LOOP;
					DELETE FROM yarngate_notes;
					EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database());
					EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable',
						current_database());
				END $$`))
			wantError(t, pgtest.Exec(t.Context(), database, "DELETE FROM yarngate_notes"), "assertion failed")

			journals := replicas(t, routed(t, database, route))
			lead(t, journals[0])
			check(t, enqueue(journals[0], 0, "x"))
			var writers sync.WaitGroup
			for i := 1; i <= 40; i++ {
				writers.Go(func() {
					j := journals[i%2]
					must(j.NewID(t.Context()))
					must(j.Update(t.Context(), id(0), func(a *Application) bool {
						a.Last.Attempt++
						return a.Stage != ""
					}))
					check(t, enqueue(j, i, "\x00\xff"))
					check(t, j.Ready(t.Context()))
				})
			}
			writers.Wait()
			a := must(journals[1].Get(t.Context(), id(0)))
			if body := must(journals[1].Body(t.Context(), id(2))); a.Last.Attempt != 40 || string(body) != "\x00\xff" {
				t.Errorf("the shared record is %+v, and a body %q", a, body)
			}
		})
	}
}

func TestAJournalIsSetUpBackedUpAndRestoredThroughPgBouncer(t *testing.T) {
	state := routed(t, newDatabase(t), "transaction")
	j, _ := open(t, state)
	check(t, enqueue(j, 1, "one"))
	path := filepath.Join(t.TempDir(), "backup")
	must(Backup(t.Context(), state, path))
	target := routed(t, newDatabase(t), "transaction")
	must(Restore(t.Context(), target, path))
	restored, _ := open(t, target)
	wantMarked(t, restored, 1)
	if must(AdminToken(t.Context(), target)) == "" {
		t.Error("there is no admin token")
	}
}

func TestPgBouncerInStatementModeIsNamedAsTheCause(t *testing.T) {
	_, err := Open(t.Context(), routed(t, newDatabase(t), "statement"), quiet)
	wantError(t, err, "not allowed in statement pooling mode")
}

// BenchmarkJob makes the three writes of a job's way to its cluster.
func BenchmarkJob(b *testing.B) {
	pgtest.Need(b)
	check(b, sharedServer())
	body := strings.Repeat("x", 4000)
	for _, route := range routes {
		b.Run(route, func(b *testing.B) {
			j := must(Open(b.Context(), routed(b, must(postgres.NewDatabase(b.Context())), route), quiet))
			defer j.Close()
			var jobs atomic.Int64
			b.SetParallelism(4)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					number := int(jobs.Add(1))
					check(b, enqueue(j, number, body))
					advance(j, number, Sent, false)
					advance(j, number, Saved, false)
				}
			})
		})
	}
}
