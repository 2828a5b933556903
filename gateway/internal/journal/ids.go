package journal

import (
	"context"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/yarn"
)

// NewID mints an id. Its cluster timestamp moves forward, to the clock at least, whenever a gateway starts
// or reconnects to its database. So ids stay unique even after an old copy of the state is restored.
func (j *Journal) NewID(ctx context.Context) (yarn.AppID, error) { return j.store.newID(ctx) }

// Minted tells whether ids are being minted under this timestamp.
func (j *Journal) Minted(timestamp int64) bool {
	return j.store.minted(timestamp) || j.store.minted(timestamp+backdating)
}

// backdating is ten years in milliseconds, which is longer than any RM has run.
const backdating = 10 * 365 * 24 * 60 * 60 * 1000

// Backdated makes of a minted id one that comes before those of any RM. Such ids keep their order, and are as unique.
func Backdated(id yarn.AppID) yarn.AppID {
	id.Timestamp -= backdating
	return id
}

// IsBackdated tells whether an id's timestamp is too early for a run of an RM that may still have live jobs.
func IsBackdated(timestamp int64) bool { return timestamp < time.Now().UnixMilli()-backdating/2 }

// SkipIDs has later ids come with at least this timestamp, and with a number above this one.
func (j *Journal) SkipIDs(ctx context.Context, least yarn.AppID) error {
	return j.store.skipIDs(ctx, least)
}

func (s *boltStore) skipIDs(ctx context.Context, least yarn.AppID) error {
	apply := func(tx *bolt.Tx) (bool, error) {
		meta := tx.Bucket(metaBucket)
		if number(meta.Get(timestampKey)) >= least.Timestamp {
			return false, nil
		}
		return true, meta.Put(timestampKey, appendNumber(nil, least.Timestamp))
	}
	return s.commits.do(ctx, apply, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lastID.Timestamp = max(s.lastID.Timestamp, least.Timestamp)
		s.lastID.Number = max(s.lastID.Number, least.Number)
	})
}

func (s *postgresStore) skipIDs(ctx context.Context, least yarn.AppID) error {
	const sql = `UPDATE yarngate_meta
		SET id_timestamp = greatest(id_timestamp, $1), id_number = greatest(id_number, $2)`
	return s.exec(ctx, sql, least.Timestamp, least.Number)
}
