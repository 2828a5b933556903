package journal

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

//go:embed schema.sql
var schemaSQL string

const (
	// statementTimeout is how long a database that has gone silent is waited for.
	statementTimeout = 5 * time.Second
	poolSize         = 16
	setUpLock        = 0x7961726e67617465 // the key of an advisory lock: "yarngate" in ASCII
)

// connect opens a pool, and checks the format of any journal that the database has.
// connected, if given, runs for each new connection.
func connect(ctx context.Context, url string, connected func()) (*pgxpool.Pool, error) {
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The cause is left out, since it may quote a password.
		return nil, errors.New("state is not a PostgreSQL URL such as postgres://user@host/database")
	}
	if !strings.Contains(url, "pool_max_conns") {
		settings.MaxConns = poolSize
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = statementTimeout
	}
	settings.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if connected != nil {
			connected()
		}
		// Whatever the server's defaults, a commit must be synced, and a compare-and-set must see the latest row.
		_, err := conn.Exec(ctx, `SET default_transaction_isolation = 'read committed';
			SELECT set_config('synchronous_commit', 'on', false)
			WHERE current_setting('synchronous_commit') = 'off'`)
		return err
	}
	db, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, err
	}
	var found int64
	exists, err := isSetUp(ctx, db)
	if exists {
		if err = db.QueryRow(ctx, "SELECT format FROM yarngate_meta").Scan(&found); err == nil {
			err = checkFormat(found)
		}
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("the state database: %w", err)
	}
	return db, nil
}

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// isSetUp reads the catalog as a table: a lookup by name could answer from a cache that predates another's commit.
func isSetUp(ctx context.Context, db querier) (exists bool, err error) {
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables
		WHERE tablename = 'yarngate_meta' AND schemaname = ANY (current_schemas(false)))`).Scan(&exists)
	return exists, err
}

// setUp makes the tables unless they are there, and lets fill add to new ones in the same transaction.
func setUp(ctx context.Context, db *pgxpool.Pool, fill func(pgx.Tx) error) (made bool, err error) {
	if exists, err := isSetUp(ctx, db); exists || err != nil {
		return false, err
	}
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		// Replicas may start together. Only the first to get the lock finds no tables.
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1)", int64(setUpLock)); err != nil {
			return err
		}
		if exists, err := isSetUp(ctx, tx); exists || err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, schemaSQL); err != nil {
			return fmt.Errorf("making the tables, which needs PostgreSQL 13 or later: %w", err)
		}
		const insertMeta = "INSERT INTO yarngate_meta (format, admin_token, id_number) VALUES ($1, $2, $3)"
		if _, err := tx.Exec(ctx, insertMeta, format, rand.Text(), firstNumber()); err != nil {
			return err
		}
		made = true
		if fill == nil {
			return nil
		}
		return fill(tx)
	})
	return made, err
}

const (
	insertApplication = `INSERT INTO yarngate_applications
		(id_timestamp, id_number, version, ended, ended_here, record, body)
		VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`
	upsertNote = `INSERT INTO yarngate_notes VALUES ($1, $2, $3)
		ON CONFLICT (key) DO UPDATE SET value = $2, expires = $3`
)

// columns gives the parameters of insertApplication.
func columns(a *Application, body []byte) []any {
	var ended *time.Time
	if !a.Unfinished() {
		ended = &a.Changed
	}
	return []any{a.ID.Timestamp, a.ID.Number, a.Version, ended, a.EndedByGateway, string(a.encode()), body}
}

func exportDatabase(ctx context.Context, db *pgxpool.Pool, each func(entry) error) error {
	oneSnapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return pgx.BeginTxFunc(ctx, db, oneSnapshot, func(tx pgx.Tx) error {
		var timestamp int64
		if err := tx.QueryRow(ctx, "SELECT id_timestamp FROM yarngate_meta").Scan(&timestamp); err != nil {
			return fmt.Errorf("the state database: %w", err)
		}
		if err := each(entry{timestamp: timestamp}); err != nil {
			return err
		}
		var n note
		rows, _ := tx.Query(ctx, "SELECT key, value, expires FROM yarngate_notes")
		_, err := pgx.ForEachRow(rows, []any{&n.key, &n.value, &n.expires}, func() error {
			return each(entry{note: new(n)})
		})
		if err != nil {
			return err
		}
		var r row
		var body []byte
		rows, _ = tx.Query(ctx, "SELECT id_timestamp, id_number, record, body FROM yarngate_applications ORDER BY 1, 2")
		_, err = pgx.ForEachRow(rows, append(r.targets(), &body), func() error {
			a, err := r.application()
			if err != nil {
				return err
			}
			return each(entry{app: a, body: body})
		})
		return err
	})
}

func loadDatabase(ctx context.Context, url string, from source) error {
	db, err := connect(ctx, url, nil)
	if err != nil {
		return err
	}
	defer db.Close()
	made, err := setUp(ctx, db, func(tx pgx.Tx) error {
		return from(func(e entry) (err error) {
			switch {
			case e.app != nil:
				_, err = tx.Exec(ctx, insertApplication, columns(e.app, e.body)...)
			case e.note != nil:
				_, err = tx.Exec(ctx, upsertNote, e.note.key, string(e.note.value), e.note.expires)
			default:
				_, err = tx.Exec(ctx, "UPDATE yarngate_meta SET id_timestamp = $1", e.timestamp)
			}
			return err
		})
	})
	if err == nil && !made {
		err = errors.New("the database already holds a journal, and is not overwritten; restore into an empty one")
	}
	return err
}
