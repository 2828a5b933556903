package journal

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/yarngate/yarngate/internal/yarn"
)

// repairBatch is how many records are written in one round trip.
const repairBatch = 1000

// A repair mends the records of a database that may have gone back in time.
type repair struct {
	doubt string    // if set, why every pending job may have been sent
	since time.Time // what the database lacks came after this

	changes      []change
	lost, marked int // records that the database had lost a version of, and jobs that are now Restored
}

// A change replaces a record. current is nil if there is none.
type change struct{ current, next *Application }

func (r *repair) doubtAll(why string, since time.Time) {
	r.doubt = why
	r.since = since
}

// run compares the database with the index, which has taken in all that snapshot could see. At a start, both are empty.
func (r *repair) run(ctx context.Context, tx pgx.Tx, index *memIndex, snapshot string) error {
	if snapshot == "" && r.doubt == "" {
		return nil
	}
	if r.doubt == "" {
		r.since = time.Now()
	}
	// Memory is read first, so it can be ahead of the database only if that has lost a write.
	remembered := map[yarn.AppID]*Application{}
	for _, a := range slices.Concat(index.Unfinished(func(*Application) bool { return true }), index.EndedByGateway()) {
		remembered[a.ID] = a
	}
	var stored []*Application
	err := forEachStored(ctx, tx, remembered, snapshot, func(a *Application, seen bool) {
		stored = append(stored, a)
		r.compare(a, remembered[a.ID], seen)
		delete(remembered, a.ID)
	})
	if err != nil {
		return err
	}
	for _, a := range remembered {
		if a.Unfinished() { // an ended one may just have been pruned
			r.writeBack(nil, a)
		}
	}
	return r.store(ctx, tx, stored)
}

// forEachStored gives the unfinished records and the remembered ones, and tells whether snapshot could see each.
func forEachStored(
	ctx context.Context, tx pgx.Tx, remembered map[yarn.AppID]*Application, snapshot string,
	each func(a *Application, seen bool),
) error {
	const sql = `SELECT id_timestamp, id_number, record,
			coalesce(pg_visible_in_snapshot(written_by, nullif($3, '')::pg_snapshot), false)
		FROM yarngate_applications JOIN (
			SELECT id_timestamp, id_number FROM yarngate_applications WHERE ended IS NULL
			UNION SELECT * FROM unnest($1::bigint[], $2::integer[])) AS wanted USING (id_timestamp, id_number)`
	var timestamps []int64
	var numbers []int32
	for id := range remembered {
		timestamps = append(timestamps, id.Timestamp)
		numbers = append(numbers, id.Number)
	}
	var r row
	var seen bool
	rows, _ := tx.Query(ctx, sql, timestamps, numbers, snapshot)
	_, err := pgx.ForEachRow(rows, append(r.targets(), &seen), func() error {
		a, err := r.application()
		if err == nil {
			each(a, seen)
		}
		return err
	})
	return err
}

// compare takes a stored record and the remembered one, if any. seen tells whether the index has had the stored one.
func (r *repair) compare(stored, remembered *Application, seen bool) {
	switch {
	case remembered != nil && remembered.Version > stored.Version:
		r.writeBack(stored, remembered)
	case stored.Pending == nil:
	case r.doubt != "":
		r.mark(stored, stored)
	case remembered == nil && seen && !stored.Pending.Restored: // it has left the index, so it had ended
		r.lost++
		r.mark(stored, stored)
	}
}

// writeBack marks a pending job, since another replica may have seen more of it than this one.
func (r *repair) writeBack(stored, remembered *Application) {
	r.lost++
	if remembered.Pending != nil {
		r.mark(stored, remembered)
	} else {
		r.changes = append(r.changes, change{stored, remembered})
	}
}

func (r *repair) mark(stored, latest *Application) {
	r.marked++
	r.changes = append(r.changes, change{stored, restoredForm(latest)})
	if r.doubt == "" && latest.Changed.Before(r.since) {
		r.since = latest.Changed
	}
}

// store fails with errUnexamined if another replica has changed one of the records meanwhile.
func (r *repair) store(ctx context.Context, tx pgx.Tx, stored []*Application) error {
	for changes := range slices.Chunk(r.changes, repairBatch) {
		var batch pgx.Batch
		for _, c := range changes {
			sql, args := compareAndSetStatement(c.current, c.next, nil)
			batch.Queue(sql, args...).Exec(func(tag pgconn.CommandTag) error {
				if tag.RowsAffected() != 1 {
					return errUnexamined
				}
				return nil
			})
		}
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
	}
	if r.marked == 0 {
		return nil
	}
	var value []byte
	err := tx.QueryRow(ctx, "SELECT (SELECT value FROM yarngate_notes WHERE key = $1)", copiedKey).Scan(&value)
	if err != nil {
		return err
	}
	var earlier time.Time
	_ = json.Unmarshal(value, &earlier) // with no note, it stays zero
	return upsertValue(ctx, tx, copiedKey, copiedAt(r.since, earlier, stored))
}

func (r *repair) report(log *slog.Logger) {
	cause := r.doubt
	if r.lost > 0 {
		log.Error("the state database has lost writes; what this gateway remembers was written back", "jobs", r.lost)
		cause = "the database has lost writes"
	}
	logMarked(log, cause, r.marked)
}
