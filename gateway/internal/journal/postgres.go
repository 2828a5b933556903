package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A postgresStore is a journal that any number of gateways share.
type postgresStore struct {
	url     string
	pool    atomic.Pointer[pool]
	index   *memIndex
	log     *slog.Logger
	replica string // this gateway's name in the lease

	stampedAt     atomic.Pointer[reach] // as it was when the id timestamp last moved
	lastTimestamp atomic.Int64
	failure       atomic.Pointer[error]  // set while the database is unavailable, so that calls fail at once
	cleared       atomic.Pointer[string] // the situation in which jobs may be sent
	leading       atomic.Bool            // the database's last word was that this replica has the lease

	feed       feed
	aheadSince time.Time // since when this replica reaches more clusters than the leader; only lead uses it
	stop       context.CancelFunc
	following  sync.WaitGroup
}

func openPostgres(ctx context.Context, url string, m *memIndex, log *slog.Logger) (*postgresStore, error) {
	s := &postgresStore{url: url, index: m, log: log, replica: rand.Text(), feed: feed{wake: make(chan chan struct{})}}
	db, err := connect(ctx, url, toWrite)
	if err != nil {
		return nil, err
	}
	s.pool.Store(db)
	s.cleared.Store(new(""))
	s.stampedAt.Store(&reach{})
	opening, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	if _, err = setUp(opening, db, nil); err == nil {
		err = s.reload(opening)
	}
	if err == nil {
		_, err = s.newID(ctx) // moves the timestamp
	}
	if err != nil {
		db.close()
		return nil, fmt.Errorf("the state database: %w", err)
	}
	if err := stopSampling(ctx, db); err != nil {
		log.Warn("the database's statistics may keep samples of submissions; the next start tries again", "cause", err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.following.Go(func() { s.follow(ctx) })
	return s, nil
}

func (s *postgresStore) close() error {
	s.stop()
	s.following.Wait()
	s.releaseLease()
	s.pool.Load().close()
	return nil
}

func (*postgresStore) shared() bool { return true }

// with runs statements on one connection, under the timeout.
func (s *postgresStore) with(ctx context.Context, run func(context.Context, connection) error) error {
	if failure := s.failure.Load(); failure != nil {
		return unavailable(*failure)
	}
	// A client that leaves must not cancel a statement, since that costs the connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
	defer cancel()
	return unavailable(s.pool.Load().with(ctx, func(c connection) error { return run(ctx, c) }))
}

func (s *postgresStore) exec(ctx context.Context, sql string, args ...any) error {
	return s.queryValues(ctx, nil, sql, args...)
}

// queryValue leaves value as it is if there is no row.
func (s *postgresStore) queryValue(ctx context.Context, value any, sql string, args ...any) error {
	return s.queryValues(ctx, []any{value}, sql, args...)
}

func (s *postgresStore) queryValues(ctx context.Context, values []any, sql string, args ...any) error {
	return s.with(ctx, func(ctx context.Context, c connection) error {
		_, err := c.run(ctx, sql, args, values, nil)
		return err
	})
}

// mintID counts the shared number up. It also moves the timestamp, past both the stored one and $2, and at least to
// the clock $3, in three cases: $1 asks for it; the stored one is below $2, the last that this replica saw; or the
// numbers have run out, which then start again at 1.
const mintID = `UPDATE yarngate_meta SET
	id_timestamp = CASE WHEN $1 OR id_timestamp < $2 OR id_number = 2147483647
		THEN greatest(id_timestamp + 1, $2 + 1, $3) ELSE id_timestamp END,
	id_number = CASE WHEN id_number = 2147483647 THEN 1 ELSE id_number + 1 END
	RETURNING id_timestamp, id_number`

// A reach changes whenever statements may have begun to go to another database.
type reach struct {
	pool        *pool
	connections int64
	situation   string
}

// newID moves the timestamp when the reach has changed, since that may lead to a restored database.
func (s *postgresStore) newID(ctx context.Context) (id yarn.AppID, err error) {
	err = s.with(ctx, func(ctx context.Context, c connection) error {
		db := s.pool.Load()
		now := reach{pool: db, connections: db.made.Load(), situation: *s.cleared.Load()}
		args := []any{now != *s.stampedAt.Load(), s.lastTimestamp.Load(), time.Now().UnixMilli()}
		minted, err := c.run(ctx, mintID, args, []any{&id.Timestamp, &id.Number}, nil)
		if err != nil {
			return err
		}
		if minted.RowsAffected() == 0 {
			return errors.New("the table yarngate_meta is empty")
		}
		s.stampedAt.Store(&now)
		s.lastTimestamp.Store(id.Timestamp)
		return nil
	})
	return id, err
}

func (s *postgresStore) minted(timestamp int64) bool { return timestamp == s.lastTimestamp.Load() }

const whereID = " FROM yarngate_applications WHERE id_timestamp = $1 AND id_number = $2"

func (s *postgresStore) get(ctx context.Context, id yarn.AppID) (*Application, error) {
	var record []byte
	err := s.queryValue(ctx, &record, "SELECT record"+whereID, id.Timestamp, id.Number)
	if record == nil {
		return nil, err
	}
	a, err := decodeApplication(id, record)
	if err == nil && s.index.Known(id) != nil {
		s.index.apply(a)
	}
	return a, unavailable(err)
}

func (s *postgresStore) body(ctx context.Context, id yarn.AppID) (body []byte, err error) {
	err = s.queryValue(ctx, &body, "SELECT body"+whereID, id.Timestamp, id.Number)
	return body, err
}

// update first tries the record that is in memory, which usually saves a read. If that is stale, the compare-and-set
// fails. A decision to change nothing has no such check, so it counts only if it was made on a record just read.
func (s *postgresStore) update(
	ctx context.Context, id yarn.AppID, body []byte, change successor,
) (*Application, error) {
	current := s.index.Known(id)
	justRead := false
	for {
		next := change(current)
		if next == nil && justRead {
			return current, nil
		}
		if next != nil {
			written, err := s.compareAndSet(ctx, current, next, body)
			if err != nil {
				return nil, err
			}
			if written {
				s.index.apply(next)
				return next, nil
			}
		}
		var err error
		if current, err = s.get(ctx, id); err != nil {
			return nil, err
		}
		justRead = true
	}
}

// replaceApplication takes the parameters of insertApplication, then whether to keep a body, then the version that
// it replaces.
const replaceApplication = `UPDATE yarngate_applications SET version = $3, ended = $4, ended_here = $5, record = $6,
	body = CASE WHEN $8 THEN coalesce($7, body) END, written_by = DEFAULT
	WHERE id_timestamp = $1 AND id_number = $2 AND version = $9`

// compareAndSetStatement stores next only if the stored version is still current's or, if current is nil, if there is
// none.
func compareAndSetStatement(current, next *Application, body []byte) (sql string, args []any) {
	if current == nil {
		return insertApplication, columns(next, body)
	}
	return replaceApplication, append(columns(next, body), next.Pending != nil, current.Version)
}

func (s *postgresStore) compareAndSet(ctx context.Context, current, next *Application, body []byte) (bool, error) {
	sql, args := compareAndSetStatement(current, next, body)
	written := false
	err := s.with(ctx, func(ctx context.Context, c connection) error {
		result, err := c.run(ctx, sql, args, nil, nil)
		written = result.RowsAffected() == 1
		return err
	})
	return written, err
}

func (s *postgresStore) before(ctx context.Context, id yarn.AppID, limit int) (records []*Application, err error) {
	const sql = selectRecords + "WHERE (id_timestamp, id_number) < ($1, $2) ORDER BY 1 DESC, 2 DESC LIMIT $3"
	return s.queryRecords(ctx, sql, id.Timestamp, id.Number, limit)
}

func (s *postgresStore) prune(ctx context.Context, endedBefore time.Time) error {
	// The outer test of `ended` spares a job that another replica brings back meanwhile.
	const sql = `WITH pruned AS (
			DELETE FROM yarngate_applications WHERE ended < $1 AND (id_timestamp, id_number) IN
				(SELECT id_timestamp, id_number FROM yarngate_applications WHERE ended < $1 LIMIT $2)
			RETURNING 1)
		SELECT count(*) FROM pruned`
	for pruned := pruneBatch; pruned == pruneBatch && ctx.Err() == nil; {
		if err := s.queryValue(ctx, &pruned, sql, endedBefore, pruneBatch); err != nil {
			return err
		}
	}
	return s.exec(ctx, "DELETE FROM yarngate_notes WHERE expires <= $1", time.Now())
}

func (s *postgresStore) putNote(ctx context.Context, n note) error {
	return s.exec(ctx, upsertNote, n.key, string(n.value), n.expires)
}

func (s *postgresStore) note(ctx context.Context, key string) (value []byte, err error) {
	err = s.queryValue(ctx, &value, "SELECT value FROM yarngate_notes WHERE key = $1 AND expires > $2", key, time.Now())
	return value, err
}

func (s *postgresStore) export(ctx context.Context, each func(entry) error) error {
	return exportDatabase(ctx, s.pool.Load(), each)
}
