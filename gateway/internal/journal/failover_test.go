package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/pgtest"
	"github.com/yarngate/yarngate/internal/proc"
)

// A pair is a primary and its streaming standby, behind one address.
type pair struct {
	*testing.T
	primary, standby *pgtest.Server
	proxy            *pgtest.Proxy
	state            string
}

func newPair(t *testing.T) *pair {
	pgtest.Need(t)
	t.Parallel()
	p := &pair{T: t, primary: must(pgtest.Start(t.Context()))}
	t.Cleanup(p.primary.Stop)
	database := must(p.primary.NewDatabase(t.Context()))
	p.standby = must(p.primary.Standby(t.Context()))
	t.Cleanup(p.standby.Stop)
	p.proxy = pgtest.NewProxy(t, p.primary.Address)
	p.state = pgtest.At(database, p.proxy.Address)
	return p
}

// lag makes the standby lose every later write.
func (p *pair) lag() {
	check(p, p.primary.AwaitStandby(p.Context()))
	check(p, p.standby.StopStreaming(p.Context()))
}

func (p *pair) failOver() {
	p.primary.Crash()
	check(p, p.standby.Promote(p.Context()))
	p.proxy.Move(p.standby.Address)
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	check(t, proc.Until(t.Context(), what, try))
}

func lead(t *testing.T, j *Journal) {
	t.Helper()
	eventually(t, "the lease", func() error {
		if lease, err := j.Lead(t.Context(), 1); lease == 0 {
			return errors.Join(err, errors.New("it was not given"))
		}
		return nil
	})
}

func awaitWrites(t *testing.T, j *Journal) {
	t.Helper()
	eventually(t, "a write", func() error { return j.Ready(t.Context()) })
}

func awaitFailure(t *testing.T, j *Journal) {
	t.Helper()
	eventually(t, "the failure to be noticed", func() error {
		if j.store.(*postgresStore).failure.Load() == nil {
			return errors.New("it is not")
		}
		return nil
	})
}

// crash ends a replica without a word to its database.
func crash(j *Journal, stop func()) {
	j.store.(*postgresStore).cleared.Store(new("crashed"))
	stop()
}

// wantMarked takes the numbers of all the jobs that must be Restored.
func wantMarked(t *testing.T, j *Journal, numbers ...int32) {
	t.Helper()
	var marked []int32
	for _, a := range must(j.Before(t.Context(), Newest, 100)) {
		if a.Pending != nil && a.Pending.Restored {
			marked = append(marked, a.ID.Number)
		}
	}
	if slices.Sort(marked); !slices.Equal(marked, numbers) {
		t.Errorf("the marked jobs are %v, and not %v", marked, numbers)
	}
}

// A logBuffer may be read while it is written.
type logBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBuffer) count(text string) int {
	b.Lock()
	defer b.Unlock()
	return strings.Count(b.text.String(), text)
}

func TestWritesResumeAfterTheServerWasReadOnly(t *testing.T) {
	p := newPair(t)
	ctx := t.Context()
	direct, _ := open(t, p.state)
	pooled, _ := open(t, pgtest.At(p.state, p.primary.PgBouncer(t, "transaction", p.proxy.Address)))
	check(t, enqueue(direct, 1, "x"))
	for _, outage := range []struct{ begin, end func() error }{
		{
			begin: func() error { p.proxy.Move(p.standby.Address); return nil },
			end:   func() error { p.proxy.Move(p.primary.Address); return nil },
		}, {
			begin: func() error { return p.primary.Set(ctx, "default_transaction_read_only", "on") },
			end:   func() error { return p.primary.Set(ctx, "default_transaction_read_only", "off") },
		},
	} {
		check(t, outage.begin())
		for _, j := range []*Journal{direct, pooled} {
			awaitFailure(t, j)
			wantError(t, enqueue(j, 2, "x"), "unavailable")
		}
		check(t, outage.end())
		awaitWrites(t, direct)
		awaitWrites(t, pooled)
	}
	lead(t, direct)
	wantMarked(t, direct)
}

func TestAnAddressThatMovesOnFromAStandbyIsFollowed(t *testing.T) {
	p := newPair(t)
	j, _ := open(t, p.state)
	p.proxy.Move(p.standby.Address)
	awaitFailure(t, j)
	time.Sleep(4 * feedRetry) // in which it must not settle on the standby
	p.proxy.MoveSilently(p.primary.Address)
	awaitWrites(t, j)
}

func TestAURLWithSeveralHostsFollowsThePrimary(t *testing.T) {
	p := newPair(t)
	silent := pgtest.NewProxy(t, "")
	j, _ := open(t, pgtest.At(p.state, silent.Address, p.standby.Address, p.primary.Address))
	lead(t, j)
	var writers sync.WaitGroup
	for number := range 2 * poolSize { // each new connection would spend its statement's time on the silent host
		writers.Go(func() {
			if err := enqueue(j, number, "x"); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()

	check(t, p.primary.AwaitStandby(t.Context()))
	check(t, p.primary.Demote(t.Context()))
	awaitFailure(t, j)
	check(t, p.standby.Promote(t.Context()))
	lead(t, j)
	check(t, enqueue(j, 99, "x"))
	wantMarked(t, j)
}

func TestASilentDatabaseIsGivenUpAndLogged(t *testing.T) {
	state := newDatabase(t)
	t.Parallel()
	proxy := pgtest.NewProxy(t, postgres.Address)
	var log logBuffer
	j := must(Open(t.Context(), pgtest.At(state, proxy.Address), log.logger()))
	writeAll := func() (errs [poolSize]error) {
		var writers sync.WaitGroup
		for number := range errs {
			writers.Go(func() { errs[number] = enqueue(j, number, "x") })
		}
		writers.Wait()
		return errs
	}
	writeAll()

	proxy.MoveSilently("")
	for _, err := range writeAll() {
		wantError(t, err, "unavailable")
	}
	awaitFailure(t, j)
	proxy.MoveSilently(postgres.Address)
	awaitWrites(t, j)
	if log.count("is unavailable") != 1 || log.count("is back") != 1 {
		t.Errorf("the log is:\n%s", &log.text)
	}

	proxy.MoveSilently("")
	_, err := AdminToken(t.Context(), pgtest.At(state, proxy.Address))
	wantError(t, err, "timeout")
	check(t, j.Close())
}

func TestAFailoverWithoutLossMarksNothing(t *testing.T) {
	for name, before := range map[string]func(p *pair, j *Journal, stop func()) (survives bool){
		"the leader saw it": func(*pair, *Journal, func()) bool { return true },
		"no gateway was running": func(_ *pair, _ *Journal, stop func()) bool {
			stop()
			return false
		},
		"the standby was synchronous": func(p *pair, j *Journal, stop func()) bool {
			check(p, p.primary.Set(p.Context(), "synchronous_standby_names", "*"))
			eventually(p.T, "the origin to say so", func() error {
				var origin databaseOrigin
				if _, err := j.getValue(p.Context(), originKey, &origin); !origin.Synchronous {
					return errors.Join(err, errors.New("it does not"))
				}
				return nil
			})
			lead(p.T, j)
			crash(j, stop)
			return false
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			j, stop := open(t, p.state)
			follower, stopFollower := open(t, p.state)
			lead(t, j)
			check(t, enqueue(j, 1, "x"))
			survives := before(p, j, stop)
			if !survives {
				stopFollower()
			}
			check(t, p.primary.AwaitStandby(t.Context()))
			p.failOver()
			if !survives {
				j, _ = open(t, p.state)
				follower = j
			}
			lead(t, j)
			eventually(t, "the follower to accept the new server", func() error {
				_, err := follower.Lead(t.Context(), 1)
				return err
			})
			wantMarked(t, j)
		})
	}
}

func TestTheLeaderWritesBackWhatAFailoverHasLost(t *testing.T) {
	for _, route := range []string{"directly", "through PgBouncer"} {
		t.Run(route, func(t *testing.T) {
			p := newPair(t)
			state := p.state
			if route != "directly" {
				state = pgtest.At(state, p.primary.PgBouncer(t, "transaction", p.proxy.Address))
			}
			var log logBuffer
			j := must(Open(t.Context(), state, log.logger()))
			defer j.Close()
			lead(t, j)
			for number := 1; number <= 5; number++ {
				check(t, enqueue(j, number, "body"))
			}
			j.Refresh(t.Context())
			p.lag()
			lagged := time.Now()
			advance(j, 2, Sent, false)
			advance(j, 3, Saved, false)
			advance(j, 4, Ended, true)  // killed
			advance(j, 5, Ended, false) // it ran, and memory has dropped it
			check(t, enqueue(j, 6, "body"))
			p.failOver()
			lead(t, j)

			var got []string
			for number := 1; number <= 6; number++ {
				a := must(j.store.get(t.Context(), id(number)))
				got = append(got, fmt.Sprintf("%s %s", a.Stage, must(j.Body(t.Context(), a.ID))))
			}
			want := []string{"queued body", "sent body", "saved ", "ended ", "queued body", "queued "}
			if !slices.Equal(got, want) || log.count("the state database has lost writes") != 1 {
				t.Errorf("the jobs are %q, and the log is:\n%s", got, &log.text)
			}
			wantMarked(t, j, 2, 5, 6)
			if copied := must(j.CopiedAt(t.Context())); copied.IsZero() || copied.After(lagged) {
				t.Errorf("the database is taken to be complete until %s, and was so until %s", copied, lagged)
			}
		})
	}
}

func TestANewTimelineThatNobodyCanVouchForMarksEveryPendingJob(t *testing.T) {
	for _, kind := range []string{"an asynchronous standby", "a point-in-time restore"} {
		t.Run(kind, func(t *testing.T) {
			p := newPair(t)
			if kind == "a point-in-time restore" { // which loses writes whatever the replication was
				check(t, p.primary.Set(t.Context(), "synchronous_standby_names", "*"))
			}
			j, stop := open(t, p.state)
			check(t, errors.Join(enqueue(j, 1, "x"), enqueue(j, 2, "x")))
			advance(j, 2, Saved, false)
			led := time.Now()
			lead(t, j)
			crash(j, stop)
			p.lag()
			if kind == "a point-in-time restore" {
				check(t, p.standby.Restart(t.Context()))
				check(t, p.standby.Set(t.Context(), "synchronous_standby_names", ""))
			}
			p.failOver()
			j, _ = open(t, p.state)
			if kind == "an asynchronous standby" {
				_, err := j.Lead(t.Context(), 1)
				wantError(t, err, "may lack writes")
			}
			lead(t, j)
			wantMarked(t, j, 1)
			if copied := must(j.CopiedAt(context.Background())); copied.Before(led) {
				t.Errorf("the database is taken to be complete until %s, and was so until %s", copied, led)
			}
		})
	}
}
