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

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A postgresStore is a journal that any number of gateways share.
type postgresStore struct {
	db      *pgxpool.Pool
	index   *memIndex
	log     *slog.Logger
	replica string // this gateway's name in the lease

	connections   atomic.Int64 // how many were made
	stampedAt     atomic.Int64 // that count, when the id timestamp last moved
	lastTimestamp atomic.Int64
	failure       atomic.Pointer[error] // set while the database is unavailable, so that calls fail at once

	feed       feed
	aheadSince time.Time // since when this replica reaches more clusters than the leader; only lead uses it
	stop       context.CancelFunc
	following  sync.WaitGroup
}

func openPostgres(ctx context.Context, url string, m *memIndex, log *slog.Logger) (*postgresStore, error) {
	s := &postgresStore{index: m, log: log, replica: rand.Text(), feed: feed{wake: make(chan chan struct{})}}
	var err error
	if s.db, err = connect(ctx, url, func() { s.connections.Add(1) }); err != nil {
		return nil, err
	}
	if _, err = setUp(ctx, s.db, nil); err == nil {
		err = s.reload(ctx)
	}
	if err == nil {
		_, err = s.newID(ctx) // moves the timestamp
	}
	if err != nil {
		s.db.Close()
		return nil, fmt.Errorf("the state database: %w", err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.following.Go(func() { s.follow(ctx) })
	return s, nil
}

func (s *postgresStore) close() error {
	s.stop()
	s.following.Wait()
	s.releaseLease()
	s.db.Close()
	return nil
}

func (*postgresStore) shared() bool { return true }

// with runs statements on one connection, under the timeout.
func (s *postgresStore) with(ctx context.Context, run func(context.Context, *pgxpool.Conn) error) error {
	if failure := s.failure.Load(); failure != nil {
		return unavailable(*failure)
	}
	// A client that leaves must not cancel a statement, since that costs the connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
	defer cancel()
	return unavailable(s.db.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return run(ctx, conn) }))
}

func (s *postgresStore) exec(ctx context.Context, sql string, args ...any) error {
	return s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// queryValue leaves value as it is if there is no row.
func (s *postgresStore) queryValue(ctx context.Context, value any, sql string, args ...any) error {
	return s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return unlessNoRows(conn.QueryRow(ctx, sql, args...).Scan(value))
	})
}

func unlessNoRows(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

// mintID counts the shared number up. It also moves the timestamp, past both the stored one and $2, and at least to
// the clock $3, in three cases: $1 asks for it; the stored one is below $2, the last that this replica saw; or the
// numbers have run out, which then start again at $4.
const mintID = `UPDATE yarngate_meta SET
	id_timestamp = CASE WHEN $1 OR id_timestamp < $2 OR id_number = 2147483647
		THEN greatest(id_timestamp + 1, $2 + 1, $3) ELSE id_timestamp END,
	id_number = CASE WHEN id_number = 2147483647 THEN $4 ELSE id_number + 1 END
	RETURNING id_timestamp, id_number`

// newID moves the timestamp after any new connection, since that may lead to a restored database.
func (s *postgresStore) newID(ctx context.Context) (id yarn.AppID, err error) {
	err = s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		connections := s.connections.Load()
		reconnected := connections != s.stampedAt.Load()
		minted := conn.QueryRow(ctx, mintID, reconnected, s.lastTimestamp.Load(), time.Now().UnixMilli(), firstNumber())
		if err := minted.Scan(&id.Timestamp, &id.Number); err != nil {
			return err
		}
		s.stampedAt.Store(connections)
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

// compareAndSet stores next only if the stored version is still current's or, if current is nil, if there is none.
func (s *postgresStore) compareAndSet(ctx context.Context, current, next *Application, body []byte) (bool, error) {
	sql := insertApplication
	args := columns(next, body)
	if current != nil {
		sql = replaceApplication
		args = append(args, next.Pending != nil, current.Version)
	}
	written := false
	err := s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		result, err := conn.Exec(ctx, sql, args...)
		written = result.RowsAffected() == 1
		return err
	})
	return written, err
}

func (s *postgresStore) before(ctx context.Context, id yarn.AppID, limit int) (records []*Application, err error) {
	const sql = selectRecords + "WHERE (id_timestamp, id_number) < ($1, $2) ORDER BY 1 DESC, 2 DESC LIMIT $3"
	err = s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		rows, _ := conn.Query(ctx, sql, id.Timestamp, id.Number, limit)
		records, err = pgx.CollectRows(rows, func(found pgx.CollectableRow) (*Application, error) {
			var r row
			if err := found.Scan(r.targets()...); err != nil {
				return nil, err
			}
			return r.application()
		})
		return err
	})
	return records, err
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
	return exportDatabase(ctx, s.db, each)
}
