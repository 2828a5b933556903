package journal

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/yarn"
)

// Newest is above every id.
var Newest = yarn.AppID{Timestamp: math.MaxInt64, Number: math.MaxInt32}

// Before returns up to limit records whose ids are below one, the highest first. It reads no others.
func (j *Journal) Before(ctx context.Context, id yarn.AppID, limit int) ([]*Application, error) {
	return j.store.before(ctx, id, limit)
}

func (s *boltStore) before(_ context.Context, id yarn.AppID, limit int) (records []*Application, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(appsBucket).Cursor()
		key, data := cursor.Seek(idKey(id))
		if key == nil {
			key, data = cursor.Last()
		}
		for ; key != nil && len(records) < limit; key, data = cursor.Prev() {
			if bytes.Compare(key, idKey(id)) >= 0 {
				continue
			}
			a, err := decodeApplication(idOfKey(key), data)
			if records = append(records, a); err != nil {
				return err
			}
		}
		return nil
	})
	return records, unavailable(err)
}

func (s *postgresStore) before(ctx context.Context, id yarn.AppID, limit int) (records []*Application, err error) {
	err = s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT id_timestamp, id_number, record FROM yarngate_applications
			WHERE (id_timestamp, id_number) < ($1, $2) ORDER BY 1 DESC, 2 DESC LIMIT $3`, id.Timestamp, id.Number, limit)
		records, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*Application, error) {
			var id yarn.AppID
			var record []byte
			if err := row.Scan(&id.Timestamp, &id.Number, &record); err != nil {
				return nil, err
			}
			return decodeApplication(id, record)
		})
		return err
	})
	return records, err
}

// Ready says why a submission could not be stored now, or is nil. It writes, since a full disk can still be read.
func (j *Journal) Ready(ctx context.Context) error {
	if failed := j.failure.Load(); failed != nil && time.Since(failed.at) < failureLasts {
		return failed.err
	}
	return j.PutValue(ctx, "ready", true, time.Now().Add(time.Minute))
}

// failureLasts covers a disk that has room for a note and not for a job.
const failureLasts = 3 * time.Second

type failure struct {
	err error
	at  time.Time
}

func (j *Journal) noteFailure(ctx context.Context, err error) {
	if errors.Is(err, yarn.ErrUnavailable) && ctx.Err() == nil {
		j.failure.Store(&failure{err, time.Now()})
	}
}
