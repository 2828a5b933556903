package journal

import (
	"context"
	"errors"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	feedInterval  = 25 * time.Millisecond
	feedRetry     = 250 * time.Millisecond
	reloadTimeout = time.Minute
	// refreshWait is how long Refresh waits for a poll.
	refreshWait = 500 * time.Millisecond
)

// A feed brings other replicas' writes into the memIndex, by polling the database. Its position is a database
// snapshot: the rows still to be read are those written by transactions that the snapshot could not see, in whatever
// order they committed.
type feed struct {
	snapshot          string
	situation         string             // as it was last examined
	awaitsLeaderUntil time.Time          // zero unless that examination left the verdict to the last leader
	wake              chan chan struct{} // a channel sent here starts a poll now, and is closed after it
}

// mayAwaitLeader starts the wait at its first call.
func (f *feed) mayAwaitLeader() bool {
	if f.awaitsLeaderUntil.IsZero() {
		f.awaitsLeaderUntil = time.Now().Add(leaderGrace)
	}
	return !f.leaderIsOverdue()
}

func (f *feed) leaderIsOverdue() bool {
	return !f.awaitsLeaderUntil.IsZero() && time.Now().After(f.awaitsLeaderUntil)
}

// row is the first three columns of a query. They are null in the one row of a result with no applications.
type row struct {
	timestamp *int64
	number    *int32
	record    []byte
}

func (r *row) targets() []any { return []any{&r.timestamp, &r.number, &r.record} }

func (r *row) application() (*Application, error) {
	return decodeApplication(yarn.AppID{Timestamp: *r.timestamp, Number: *r.number}, r.record)
}

// appendTo returns a function that adds the row's application, if it has one, to records.
func (r *row) appendTo(records *[]*Application) func() error {
	return func() error {
		if r.timestamp == nil {
			return nil
		}
		a, err := r.application()
		*records = append(*records, a)
		return err
	}
}

// read takes the rows, the snapshot and the situation from one statement, so that they agree.
func (s *postgresStore) read(ctx context.Context, selection string, args ...any) (records []*Application, err error) {
	var r row
	var snapshot, situation string
	sql := `SELECT id_timestamp, id_number, record, snapshot, situation
		FROM (SELECT pg_current_snapshot()::text AS snapshot, (` + selectSituation + `) AS situation) AS moment
		LEFT JOIN (` + selection + `) AS chosen ON true`
	err = s.pool.Load().with(ctx, func(c connection) error {
		_, err := c.run(ctx, sql, args, append(r.targets(), &snapshot, &situation), r.appendTo(&records))
		return err
	})
	if err != nil {
		return nil, err
	}
	if situation != s.feed.situation {
		return nil, errUnexamined
	}
	s.feed.snapshot = snapshot
	return records, nil
}

const selectRecords = "SELECT id_timestamp, id_number, record FROM yarngate_applications "

// reload reads the database anew, after examining it if it may not be the one that was last read.
func (s *postgresStore) reload(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	for {
		var situation string
		err := s.pool.Load().with(ctx, func(c connection) error {
			ctx, cancel := context.WithTimeout(ctx, statementTimeout)
			defer cancel()
			_, err := c.run(ctx, selectSituation, nil, []any{&situation}, nil)
			return err
		})
		if err == nil && (situation != s.feed.situation || s.feed.leaderIsOverdue()) {
			err = s.examine(ctx)
		}
		if err == nil {
			err = s.readAll(ctx)
		}
		if !errors.Is(err, errUnexamined) || !wait.For(ctx, feedInterval) {
			return err
		}
	}
}

func (s *postgresStore) readAll(ctx context.Context) error {
	const (
		unfinished     = selectRecords + "WHERE ended IS NULL"
		endedByGateway = selectRecords + "WHERE ended_here ORDER BY ended DESC LIMIT $1"
	)
	records, err := s.read(ctx, unfinished+" UNION ALL ("+endedByGateway+")", maxEndedByGateway)
	if err == nil {
		s.index.replace(records)
	}
	return err
}

func (s *postgresStore) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	records, err := s.read(ctx, selectRecords+`WHERE
		written_by >= pg_snapshot_xmax($1::text::pg_snapshot) AND written_by < pg_snapshot_xmax(pg_current_snapshot())
		OR written_by = ANY (ARRAY(SELECT pg_snapshot_xip($1::text::pg_snapshot)))`, s.feed.snapshot)
	if err != nil {
		return err
	}
	for _, a := range records {
		s.index.apply(a)
	}
	return nil
}

// follow polls until ctx ends. It is also what notices that the database has become unavailable, or is back.
func (s *postgresStore) follow(ctx context.Context) {
	for ctx.Err() == nil {
		pause := feedInterval
		if s.failure.Load() != nil {
			pause = feedRetry
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
			s.catchUp(ctx)
		case done := <-s.feed.wake:
			s.catchUp(ctx)
			close(done)
		}
	}
}

func (s *postgresStore) catchUp(ctx context.Context) {
	wasUnavailable := s.failure.Load() != nil
	var err error
	if wasUnavailable {
		err = s.reconnect(ctx)
	} else if err = s.poll(ctx); errors.Is(err, errUnexamined) || err == nil && s.feed.leaderIsOverdue() {
		err = s.reload(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		s.failure.Store(&err)
		if !wasUnavailable {
			s.log.Error("the state database is unavailable", "cause", err)
		}
	} else if wasUnavailable {
		s.failure.Store(nil)
		s.log.Info("the state database is back")
	}
}

// reconnect trusts nothing from before: the address may lead elsewhere now, or to a restored backup.
func (s *postgresStore) reconnect(ctx context.Context) error {
	fresh, err := newPool(ctx, s.url, toWrite)
	if err != nil {
		return err
	}
	s.pool.Swap(fresh).close()
	return s.reload(ctx)
}

func (s *postgresStore) refresh(ctx context.Context) {
	if s.failure.Load() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	done := make(chan struct{})
	select {
	case s.feed.wake <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}
