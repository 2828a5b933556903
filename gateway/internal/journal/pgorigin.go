package journal

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// leaderGrace is how long, after a failover that may have lost writes, other replicas wait for the one that was
// delivering. Only that one knows every send. It needs up to two timeouts to find the new server.
const leaderGrace = 3 * statementTimeout

// selectSituation changes whenever the database must be examined again: another server or another run of it answers,
// it has turned read-only or asynchronous, or its origin was written. Behind a pooler, no connection breaks at that.
const selectSituation = `SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
	current_setting('transaction_read_only'), current_setting('synchronous_standby_names') <> '',
	(SELECT oid FROM pg_database WHERE datname = current_database()),
	(SELECT xmin FROM yarngate_notes WHERE key = '` + originKey + `'))`

// errUnexamined says that the situation is not the one that was examined.
var errUnexamined = errors.New("the database has changed its server, and may lack writes; it is being examined")

// A databaseOrigin names the database in which a journal was last opened.
type databaseOrigin struct {
	// A clone has another Database. In a restored dump, the note's row was not written by Transaction.
	Database    uint32 `json:"database"`
	Transaction string `json:"transaction"`
	// These are empty on a server that does not tell. A promotion or a point-in-time restore starts a new Timeline.
	System   string `json:"system,omitempty"`
	Timeline string `json:"timeline,omitempty"`
	// Synchronous means that commits waited for a standby.
	Synchronous bool `json:"synchronous,omitempty"`
}

// A finding is what a database says of its own past.
type finding struct {
	stored  *databaseOrigin // nil if the journal is new, or was written by a yarngate that kept none
	actual  databaseOrigin
	started time.Time // when the server did
	// leader is the replica that last had the lease, or empty if it has stopped. It last had the lease at ledUntil,
	// and every send from before then is in the database.
	leader   string
	ledUntil time.Time
}

func differ(a, b string) bool { return a != b && a != "" && b != "" }

func (f *finding) isCopy() bool {
	return f.stored != nil && (f.stored.Database != f.actual.Database ||
		f.stored.Transaction != f.actual.Transaction || differ(f.stored.System, f.actual.System))
}

// wasStandby tells a failover from a point-in-time restore, whose server starts after all that it restores.
func (f *finding) wasStandby() bool { return f.started.Before(f.ledUntil) }

// mayLackSends is true on a new timeline, unless that is of a standby which must have had every send.
func (f *finding) mayLackSends() bool {
	if f.stored == nil || !differ(f.stored.Timeline, f.actual.Timeline) {
		return false
	}
	hadAll := f.stored.Synchronous || f.leader == ""
	return !f.wasStandby() || !hadAll
}

func find(ctx context.Context, tx pgx.Tx) (*finding, error) {
	const sql = `SELECT pg_postmaster_start_time(), current_setting('transaction_read_only') = 'on',
			current_setting('synchronous_standby_names') <> '', d.oid, coalesce(n.xmin::text, ''), n.value,
			coalesce(l.holder, ''), CASE WHEN l.holder = '' THEN l.expires ELSE l.expires - $2::interval END
		FROM pg_database AS d LEFT JOIN yarngate_notes AS n ON n.key = $1 LEFT JOIN yarngate_lease AS l ON true
		WHERE d.datname = current_database()`
	f := &finding{}
	var readOnly bool
	var stored []byte
	var ledUntil *time.Time
	err := tx.QueryRow(ctx, sql, originKey, leaseTime).Scan(&f.started, &readOnly,
		&f.actual.Synchronous, &f.actual.Database, &f.actual.Transaction, &stored, &f.leader, &ledUntil)
	if err != nil {
		return nil, err
	}
	if readOnly {
		return nil, pgconn.ErrReadOnlyConnection
	}
	if ledUntil != nil {
		f.ledUntil = *ledUntil
	}
	if stored != nil {
		err = json.Unmarshal(stored, &f.stored)
	}
	return f, errors.Join(err,
		askIfAllowed(ctx, tx, "SELECT system_identifier::text FROM pg_control_system()", &f.actual.System),
		askIfAllowed(ctx, tx, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)", &f.actual.Timeline))
}

// askIfAllowed leaves the answer empty if the server lacks a function or forbids it, as a hosted one may.
func askIfAllowed(ctx context.Context, tx pgx.Tx, sql string, answer *string) error {
	if _, err := tx.Exec(ctx, "SAVEPOINT asking"); err != nil {
		return err
	}
	// The savepoint must end either way. Rows written under it would have another transaction's id.
	end := "RELEASE asking"
	if err := tx.QueryRow(ctx, sql).Scan(answer); isWithheld(err) {
		end = "ROLLBACK TO asking; RELEASE asking"
	} else if err != nil {
		return err
	}
	_, err := tx.Exec(ctx, end)
	return err
}

// isWithheld goes by an error's class: not supported; no such function or no right to it; not under these settings.
func isWithheld(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains([]string{"0A", "42", "55"}, refusal.Code[:min(2, len(refusal.Code))])
}

// examine makes sure that no job is sent from a database that lacks an earlier send of it. It writes back what this
// replica remembers and the database has lost, marks the jobs that are in doubt, and makes this database the origin.
// Until then the replica cannot take the lease.
func (s *postgresStore) examine(ctx context.Context) error {
	var situation string
	var r repair
	decided := true
	err := s.pool.Load().transaction(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, takeSetUpLock); err != nil {
			return err
		}
		f, err := find(ctx, tx)
		if err != nil {
			return err
		}
		knowsEverySend := f.leader == s.replica && s.leading.Load()
		switch {
		case f.isCopy() && f.leader == "":
			r.doubtAll("the database is a copy", f.ledUntil)
		case f.isCopy():
			r.doubtAll("the database is a copy of one that was in use", time.Time{})
		case !f.mayLackSends() || knowsEverySend:
		case f.wasStandby() && s.feed.mayAwaitLeader():
			decided = false
		default:
			r.doubtAll("the database is on a new timeline, which may lack writes", f.ledUntil)
		}
		if err := r.run(ctx, tx, s.index, s.feed.snapshot); err != nil {
			return err
		}
		if decided && (f.stored == nil || *f.stored != f.actual) {
			if err := writeOrigin(ctx, tx, f.actual); err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, selectSituation).Scan(&situation)
	})
	if err != nil {
		return err
	}
	r.report(s.log)
	s.feed.situation = situation
	if decided {
		s.feed.awaitsLeaderUntil = time.Time{}
		s.cleared.Store(&situation)
	}
	return nil
}

func writeOrigin(ctx context.Context, tx pgx.Tx, origin databaseOrigin) error {
	if err := tx.QueryRow(ctx, "SELECT pg_current_xact_id()::xid::text").Scan(&origin.Transaction); err != nil {
		return err
	}
	return upsertValue(ctx, tx, originKey, origin)
}

func upsertValue(ctx context.Context, tx pgx.Tx, key string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = tx.Exec(ctx, upsertNote, key, string(data), forever)
	}
	return err
}
