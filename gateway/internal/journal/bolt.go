package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	fileName = "journal.db"
	// format changes only with a migration from the one before.
	format = 1
)

// The buckets. Numbers and times are big-endian, times in milliseconds; an id is its timestamp, then its number.
var (
	metaBucket       = []byte("meta")         // "format", "timestamp"
	appsBucket       = []byte("applications") // id → Application as JSON
	unfinishedBucket = []byte("unfinished")   // id → nothing
	endedBucket      = []byte("ended")        // time, id → nothing
	notesBucket      = []byte("notes")        // key → expiry, JSON

	formatKey, timestampKey = []byte("format"), []byte("timestamp")
)

type boltStore struct {
	db      *bolt.DB
	commits *committer
	changed func(*Application)
}

// openBolt tells changed of every unfinished application, and later of every change, in order.
func openBolt(dir string, changed func(*Application)) (*boltStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the state folder: %w", err)
	}
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: 200 * time.Millisecond, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another gateway is using %s; each needs a state folder of its own", dir)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &boltStore{db: db, changed: changed}
	if err := db.Update(s.load); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	s.commits = startCommitter(db)
	return s, nil
}

func (s *boltStore) load(tx *bolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		if found := number(meta.Get(formatKey)); found != format {
			return fmt.Errorf("it has format %d, and this yarngate reads format %d; use a newer yarngate", found, format)
		}
		return tx.Bucket(unfinishedBucket).ForEach(func(key, _ []byte) error {
			a, err := readApplication(tx, key)
			if a != nil {
				s.changed(a)
			}
			return err
		})
	}
	for _, name := range [][]byte{metaBucket, appsBucket, unfinishedBucket, endedBucket, notesBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, appendNumber(nil, format))
}

func (s *boltStore) close() error {
	s.commits.stop()
	return s.db.Close()
}

func appendNumber(dst []byte, n int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(n)) }

func number(data []byte) int64 {
	if len(data) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

func idKey(id yarn.AppID) []byte {
	return binary.BigEndian.AppendUint32(appendNumber(make([]byte, 0, 12), id.Timestamp), uint32(id.Number))
}

func endedKey(a *Application) []byte {
	return append(appendNumber(nil, a.Changed.UnixMilli()), idKey(a.ID)...)
}

func readApplication(tx *bolt.Tx, key []byte) (*Application, error) {
	data := tx.Bucket(appsBucket).Get(key)
	if data == nil {
		return nil, nil
	}
	a := &Application{ID: yarn.AppID{Timestamp: number(key), Number: int32(binary.BigEndian.Uint32(key[8:]))}}
	if err := json.Unmarshal(data, a); err != nil {
		return nil, fmt.Errorf("the record of %s is damaged: %w", a.ID, err)
	}
	return a, nil
}

func (s *boltStore) nextTimestamp(ctx context.Context) (timestamp int64, err error) {
	err = s.commits.do(ctx, func(tx *bolt.Tx) (bool, error) {
		meta := tx.Bucket(metaBucket)
		timestamp = max(time.Now().UnixMilli(), number(meta.Get(timestampKey))+1)
		return true, meta.Put(timestampKey, appendNumber(nil, timestamp))
	}, nil)
	return timestamp, err
}

func (s *boltStore) get(_ context.Context, id yarn.AppID) (a *Application, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		a, err = readApplication(tx, idKey(id))
		return err
	})
	return a, unavailable(err)
}

// update stores what change returns, unless that is nil.
func (s *boltStore) update(ctx context.Context, id yarn.AppID, change func(*Application) *Application) (*Application, error) {
	var current, next *Application
	key := idKey(id)
	err := s.commits.do(ctx, func(tx *bolt.Tx) (_ bool, err error) {
		if current, err = readApplication(tx, key); err != nil {
			return false, err
		}
		if next = change(current); next == nil {
			return false, nil
		}
		data, err := json.Marshal(next)
		if err != nil {
			return false, err
		}
		unfinished, ended := tx.Bucket(unfinishedBucket), tx.Bucket(endedBucket)
		if current != nil && !current.Unfinished() {
			err = ended.Delete(endedKey(current))
		}
		if !next.Unfinished() {
			err = errors.Join(err, unfinished.Delete(key), ended.Put(endedKey(next), nil))
		} else if current == nil || !current.Unfinished() {
			err = errors.Join(err, unfinished.Put(key, nil))
		}
		return true, errors.Join(err, tx.Bucket(appsBucket).Put(key, data))
	}, func() {
		if next != nil {
			current = next
			s.changed(next)
		}
	})
	if err != nil {
		return nil, err
	}
	return current, nil
}

// pruneBatch keeps each transaction short, so that submissions do not wait behind it.
const pruneBatch = 1000

func (s *boltStore) prune(ctx context.Context, endedBefore time.Time) error {
	for more := true; more; {
		err := s.commits.do(ctx, func(tx *bolt.Tx) (_ bool, err error) {
			var old [][]byte
			cursor := tx.Bucket(endedBucket).Cursor()
			for key, _ := cursor.First(); key != nil && number(key) < endedBefore.UnixMilli() && len(old) < pruneBatch; key, _ = cursor.Next() {
				old = append(old, bytes.Clone(key))
			}
			for _, key := range old {
				err = errors.Join(err, tx.Bucket(endedBucket).Delete(key), tx.Bucket(appsBucket).Delete(key[8:]))
			}
			more = len(old) == pruneBatch
			return len(old) > 0, err
		}, nil)
		if err != nil {
			return err
		}
	}
	return s.commits.do(ctx, func(tx *bolt.Tx) (_ bool, err error) {
		var expired [][]byte
		cursor := tx.Bucket(notesBucket).Cursor()
		for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
			if number(value) <= time.Now().UnixMilli() {
				expired = append(expired, bytes.Clone(key))
			}
		}
		for _, key := range expired {
			err = errors.Join(err, tx.Bucket(notesBucket).Delete(key))
		}
		return len(expired) > 0, err
	}, nil)
}

func (s *boltStore) putNote(ctx context.Context, key string, value []byte, expires time.Time) error {
	return s.commits.do(ctx, func(tx *bolt.Tx) (bool, error) {
		return true, tx.Bucket(notesBucket).Put([]byte(key), append(appendNumber(nil, expires.UnixMilli()), value...))
	}, nil)
}

func (s *boltStore) note(_ context.Context, key string) (value []byte, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if stored := tx.Bucket(notesBucket).Get([]byte(key)); number(stored) > time.Now().UnixMilli() {
			value = bytes.Clone(stored[8:])
		}
		return nil
	})
	return value, unavailable(err)
}
