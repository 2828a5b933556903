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
	mirror  *mirror
	log     *slog.Logger
	replica string

	connections   atomic.Int64 // how many were made
	stampedAt     atomic.Int64 // that count, when the id timestamp last moved
	lastTimestamp atomic.Int64
	failure       atomic.Pointer[error] // set while the database is away, so that reads fail at once

	feed       feed
	aheadSince time.Time // since when this replica reaches more clusters than the leader; only lead uses it
	stop       context.CancelFunc
	following  sync.WaitGroup
}

func openPostgres(ctx context.Context, url string, m *mirror, log *slog.Logger) (*postgresStore, error) {
	s := &postgresStore{mirror: m, log: log, replica: rand.Text(), feed: feed{wake: make(chan chan struct{})}}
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

// close hands the lead on at once, rather than when it runs out.
func (s *postgresStore) close() error {
	s.stop()
	s.following.Wait()
	_ = s.exec(context.Background(), "DELETE FROM yarngate_lease WHERE holder = $1", s.replica)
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

// one leaves value as it is if there is no row.
func (s *postgresStore) one(ctx context.Context, value any, sql string, args ...any) error {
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

// newID moves the timestamp after any new connection, since that may lead to a restored database.
func (s *postgresStore) newID(ctx context.Context) (id yarn.AppID, err error) {
	err = s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		connections := s.connections.Load()
		err := conn.QueryRow(ctx, `UPDATE yarngate_meta SET
			id_timestamp = CASE WHEN $1 OR id_timestamp < $2 OR id_number = 2147483647
				THEN greatest(id_timestamp + 1, $2 + 1, $3) ELSE id_timestamp END,
			id_number = CASE WHEN id_number = 2147483647 THEN $4 ELSE id_number + 1 END
			RETURNING id_timestamp, id_number`,
			connections != s.stampedAt.Load(), s.lastTimestamp.Load(), time.Now().UnixMilli(), firstNumber()).Scan(&id.Timestamp, &id.Number)
		if err == nil {
			s.stampedAt.Store(connections)
			s.lastTimestamp.Store(id.Timestamp)
		}
		return err
	})
	return id, err
}

func (s *postgresStore) minted(timestamp int64) bool { return timestamp == s.lastTimestamp.Load() }

const whereID = " FROM yarngate_applications WHERE id_timestamp = $1 AND id_number = $2"

func (s *postgresStore) get(ctx context.Context, id yarn.AppID) (*Application, error) {
	var record []byte
	if err := s.one(ctx, &record, "SELECT record"+whereID, id.Timestamp, id.Number); record == nil {
		return nil, err
	}
	a, err := decodeApplication(id, record)
	if err == nil && s.mirror.Known(id) != nil {
		s.mirror.apply(a)
	}
	return a, unavailable(err)
}

func (s *postgresStore) body(ctx context.Context, id yarn.AppID) (body []byte, err error) {
	err = s.one(ctx, &body, "SELECT body"+whereID, id.Timestamp, id.Number)
	return body, err
}

// update first tries from what is in memory. The write names the version that it replaces, so a stale guess changes nothing.
func (s *postgresStore) update(ctx context.Context, id yarn.AppID, body []byte, change func(*Application) *Application) (_ *Application, err error) {
	for current, guessed := s.mirror.Known(id), true; ; guessed = false {
		if next := change(current); next != nil {
			if written, err := s.compareAndSet(ctx, current, next, body); err != nil {
				return nil, err
			} else if written {
				s.mirror.apply(next)
				return next, nil
			}
		} else if !guessed {
			return current, nil
		}
		if current, err = s.get(ctx, id); err != nil {
			return nil, err
		}
	}
}

func (s *postgresStore) compareAndSet(ctx context.Context, current, next *Application, body []byte) (written bool, err error) {
	sql, args := insertApplication, columns(next, body)
	if current != nil {
		sql, args = `UPDATE yarngate_applications SET version = $3, ended = $4, ended_here = $5, record = $6,
			body = CASE WHEN $8 THEN coalesce($7, body) END, written_by = DEFAULT
			WHERE id_timestamp = $1 AND id_number = $2 AND version = $9`, append(args, next.Pending != nil, current.Version)
	}
	err = s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		result, err := conn.Exec(ctx, sql, args...)
		written = result.RowsAffected() == 1
		return err
	})
	return written, err
}

func (s *postgresStore) prune(ctx context.Context, endedBefore time.Time) error {
	for pruned := pruneBatch; pruned == pruneBatch && ctx.Err() == nil; {
		err := s.one(ctx, &pruned, `WITH pruned AS (DELETE FROM yarngate_applications WHERE ended < $1 AND (id_timestamp, id_number) IN
			(SELECT id_timestamp, id_number FROM yarngate_applications WHERE ended < $1 LIMIT $2) RETURNING 1)
			SELECT count(*) FROM pruned`, endedBefore, pruneBatch)
		if err != nil {
			return err
		}
	}
	return s.exec(ctx, "DELETE FROM yarngate_notes WHERE expires <= $1", time.Now())
}

func (s *postgresStore) putNote(ctx context.Context, n note) error {
	return s.exec(ctx, putNote, n.key, string(n.value), n.expires)
}

func (s *postgresStore) note(ctx context.Context, key string) (value []byte, err error) {
	err = s.one(ctx, &value, "SELECT value FROM yarngate_notes WHERE key = $1 AND expires > $2", key, time.Now())
	return value, err
}

func (s *postgresStore) export(ctx context.Context, each func(entry) error) error {
	return exportDatabase(ctx, s.db, each)
}

const (
	leaseTime = 3 * time.Second
	// challengeAfter keeps the lead from changing hands only because one replica saw a cluster come up first.
	challengeAfter = 10 * time.Second
)

// lead goes by the database's clock. The lease only spares work: two leaders at once are safe, if wasteful.
func (s *postgresStore) lead(ctx context.Context, reach int) (time.Duration, error) {
	challenge := !s.aheadSince.IsZero() && time.Since(s.aheadSince) > challengeAfter
	var won, ahead bool
	err := s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, `WITH taken AS (
				INSERT INTO yarngate_lease AS lease (holder, reach, expires) VALUES ($1, $2, now() + $3::interval)
				ON CONFLICT (single) DO UPDATE SET holder = $1, reach = $2, expires = excluded.expires
				WHERE lease.holder = $1 OR lease.expires < now() OR $4 AND lease.reach < $2 RETURNING 1)
			SELECT EXISTS (SELECT FROM taken), EXISTS (SELECT FROM yarngate_lease WHERE reach < $2)`,
			s.replica, reach, leaseTime, challenge).Scan(&won, &ahead)
	})
	if won || !ahead {
		s.aheadSince = time.Time{}
	} else if s.aheadSince.IsZero() {
		s.aheadSince = time.Now()
	}
	if !won {
		return 0, err
	}
	return leaseTime, nil
}
