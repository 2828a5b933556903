package journal

import (
	"bytes"
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/yarn"
)

// This file has both stores' ways to read and write many notes or records at once.

func (s *boltStore) swapNotes(ctx context.Context, first []byte, notes []note) (swapped bool, err error) {
	apply := func(tx *bolt.Tx) (changed bool, err error) {
		bucket := tx.Bucket(notesBucket)
		stored := bucket.Get([]byte(notes[0].key))
		if swapped = bytes.Equal(stored[min(len(stored), numberSize):], first); !swapped {
			return false, nil
		}
		for _, n := range notes {
			if n.expires.After(time.Now()) {
				err = errors.Join(err, writeNote(tx, n))
			} else {
				err = errors.Join(err, bucket.Delete([]byte(n.key)))
			}
		}
		return true, err
	}
	if err := s.commits.do(ctx, apply, nil); err != nil {
		return false, err
	}
	return swapped, nil
}

// swapNotesSQL writes the notes $4 to $6 only if the note $1 goes from the value $3 to $2. That row's lock makes
// another writer wait, and then find a new value. The row may be missing only if $3 is empty.
const swapNotesSQL = `WITH guard AS (
		INSERT INTO yarngate_notes AS stored SELECT $1::text, $2::text, $7::timestamptz
		WHERE $3::text = '' OR EXISTS (SELECT FROM yarngate_notes WHERE key = $1 FOR UPDATE)
		ON CONFLICT (key) DO UPDATE SET value = $2 WHERE stored.value = $3 RETURNING 1),
	rest AS (
		INSERT INTO yarngate_notes SELECT given.* FROM guard, unnest($4::text[], $5::text[], $6::timestamptz[]) AS given
		ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires)
	SELECT EXISTS (SELECT FROM guard)`

func (s *postgresStore) swapNotes(ctx context.Context, first []byte, notes []note) (swapped bool, err error) {
	var keys, values []string
	var expiries []time.Time
	for _, n := range notes[1:] {
		keys = append(keys, n.key)
		values = append(values, string(n.value))
		expiries = append(expiries, n.expires)
	}
	guard := notes[0]
	err = s.queryValue(ctx, &swapped, swapNotesSQL,
		guard.key, string(guard.value), string(first), keys, values, expiries, guard.expires)
	return swapped, err
}

func (s *boltStore) notesAfter(_ context.Context, prefix, after string, limit int) (notes []note, err error) {
	now := time.Now().UnixMilli()
	err = s.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(notesBucket).Cursor()
		key, value := cursor.Seek([]byte(after))
		for ; bytes.HasPrefix(key, []byte(prefix)) && len(notes) < limit; key, value = cursor.Next() {
			if string(key) != after && number(value) > now {
				notes = append(notes, note{key: string(key), value: bytes.Clone(value[numberSize:])})
			}
		}
		return nil
	})
	return notes, unavailable(err)
}

// notesAfter needs keys that go on in letters and digits after the prefix, which every collation sorts alike.
func (s *postgresStore) notesAfter(ctx context.Context, prefix, after string, limit int) (notes []note, err error) {
	const sql = `SELECT key, value FROM yarngate_notes
		WHERE key > $2 AND key < $1 || 'z' AND starts_with(key, $1) AND expires > $3 ORDER BY key LIMIT $4`
	err = s.with(ctx, func(ctx context.Context, c connection) error {
		var n note
		_, err := c.run(ctx, sql, []any{prefix, after, time.Now(), limit}, []any{&n.key, &n.value}, func() error {
			notes = append(notes, n)
			return nil
		})
		return err
	})
	return notes, err
}

func (s *boltStore) endedAfter(
	_ context.Context, changed time.Time, id yarn.AppID, before time.Time, limit int,
) (records []*Application, err error) {
	last := endedKey(&Application{ID: id, Changed: time.UnixMilli(max(changed.UnixMilli(), 0))})
	err = s.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(endedBucket).Cursor()
		key, _ := cursor.Seek(last)
		for ; key != nil && number(key) < before.UnixMilli() && len(records) < limit; key, _ = cursor.Next() {
			if bytes.Equal(key, last) {
				continue
			}
			a, err := readApplication(tx, key[numberSize:])
			if err != nil {
				return err
			}
			if a != nil {
				records = append(records, a)
			}
		}
		return nil
	})
	return records, unavailable(err)
}

func (s *postgresStore) endedAfter(
	ctx context.Context, changed time.Time, id yarn.AppID, before time.Time, limit int,
) (records []*Application, err error) {
	const sql = selectRecords + `WHERE ended >= $1 AND ended < $4 AND (ended, id_timestamp, id_number) > ($1, $2, $3)
		ORDER BY ended, 1, 2 LIMIT $5`
	return s.queryRecords(ctx, sql, changed, id.Timestamp, id.Number, before, limit)
}

func (s *boltStore) getAll(_ context.Context, ids []yarn.AppID) (records []*Application, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		for _, id := range ids {
			a, err := readApplication(tx, idKey(id))
			if err != nil {
				return err
			}
			if a != nil {
				records = append(records, a)
			}
		}
		return nil
	})
	return records, unavailable(err)
}

func (s *postgresStore) getAll(ctx context.Context, ids []yarn.AppID) ([]*Application, error) {
	var timestamps []int64
	var numbers []int32
	for _, id := range ids {
		timestamps = append(timestamps, id.Timestamp)
		numbers = append(numbers, id.Number)
	}
	const sql = selectRecords + "WHERE (id_timestamp, id_number) IN (SELECT * FROM unnest($1::bigint[], $2::integer[]))"
	return s.queryRecords(ctx, sql, timestamps, numbers)
}

func (s *boltStore) after(_ context.Context, id *yarn.AppID, limit int) (records []*Application, err error) {
	err = s.view(func(tx *bolt.Tx) error {
		defer releasePages(tx)
		cursor := tx.Bucket(appsBucket).Cursor()
		key, data := cursor.First()
		if id != nil {
			key, data = cursor.Seek(append(idKey(*id), 0))
		}
		for ; key != nil && len(records) < limit; key, data = cursor.Next() {
			a, err := decodeApplication(idOfKey(key), data)
			if err != nil {
				return err
			}
			records = append(records, a)
		}
		return nil
	})
	return records, unavailable(err)
}

func (s *postgresStore) after(ctx context.Context, id *yarn.AppID, limit int) ([]*Application, error) {
	if id == nil {
		return s.queryRecords(ctx, selectRecords+"ORDER BY 1, 2 LIMIT $1", limit)
	}
	const sql = selectRecords + "WHERE (id_timestamp, id_number) > ($1, $2) ORDER BY 1, 2 LIMIT $3"
	return s.queryRecords(ctx, sql, id.Timestamp, id.Number, limit)
}

func (s *postgresStore) queryRecords(ctx context.Context, sql string, args ...any) (records []*Application, err error) {
	err = s.with(ctx, func(ctx context.Context, c connection) error {
		var r row
		_, err := c.run(ctx, sql, args, r.targets(), r.appendTo(&records))
		return err
	})
	return records, err
}
