package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A boltStore is a journal in one file, for one gateway.
type boltStore struct {
	db      *bolt.DB
	commits *committer
	mirror  *mirror

	minting sync.Mutex
	last    yarn.AppID
}

func openBolt(dir string, m *mirror) (*boltStore, error) {
	path := filepath.Join(dir, fileName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the state folder: %w", err)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createFile(path, nil); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("the state folder: %w", err)
		}
	}
	if err := readFile(path, func(tx *bolt.Tx) error { return fillMirror(tx, m) }); err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil { // a copy may have come back with wider rights
		return nil, err
	}
	db, err := openFile(path)
	if err != nil {
		return nil, err
	}
	s := &boltStore{db: db, commits: startCommitter(db), mirror: m}
	if err := errors.Join(makeTokenFile(dir), s.nextTimestamp(context.Background())); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

const decodeBatch = 500

func fillMirror(tx *bolt.Tx, m *mirror) error {
	var keys [][]byte
	ended := tx.Bucket(endedBucket).Cursor()
	for key, here := ended.Last(); key != nil && len(keys) < maxEndedHere; key, here = ended.Prev() {
		if len(here) > 0 {
			keys = append(keys, key[8:])
		}
	}
	unfinished := tx.Bucket(unfinishedBucket).Cursor()
	for key, _ := unfinished.First(); key != nil; key, _ = unfinished.Next() {
		keys = append(keys, key)
	}
	// Decoding is most of a start's time, so it is spread over the cores. Only this goroutine touches the file.
	records := make([]*Application, len(keys))
	var decoding errgroup.Group
	decoding.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < len(keys); start += decodeBatch {
		var batch [][2][]byte
		for _, key := range keys[start:min(start+decodeBatch, len(keys))] {
			batch = append(batch, [2][]byte{bytes.Clone(key), bytes.Clone(tx.Bucket(appsBucket).Get(key))})
		}
		decoding.Go(func() (err error) {
			for i := 0; i < len(batch) && err == nil; i++ {
				records[start+i], err = decodeApplication(idOfKey(batch[i][0]), batch[i][1])
			}
			return err
		})
	}
	if err := decoding.Wait(); err != nil {
		return damaged(tx.DB().Path(), err)
	}
	m.replace(records)
	return nil
}

func (s *boltStore) close() error {
	s.commits.stop()
	return s.db.Close()
}

func (*boltStore) shared() bool            { return false }
func (*boltStore) refresh(context.Context) {}

func (*boltStore) lead(context.Context, int) (time.Duration, error) { return time.Hour, nil }

// nextTimestamp is the only write that ids need: under it, one process counts in memory.
func (s *boltStore) nextTimestamp(ctx context.Context) error {
	var timestamp int64
	return s.commits.do(ctx, func(tx *bolt.Tx) (bool, error) {
		meta := tx.Bucket(metaBucket)
		timestamp = max(time.Now().UnixMilli(), number(meta.Get(timestampKey))+1)
		return true, meta.Put(timestampKey, appendNumber(nil, timestamp))
	}, func() { s.last = yarn.AppID{Timestamp: timestamp, Number: firstNumber()} })
}

func (s *boltStore) newID(ctx context.Context) (yarn.AppID, error) {
	s.minting.Lock()
	defer s.minting.Unlock()
	if s.last.Number == math.MaxInt32 {
		if err := s.nextTimestamp(ctx); err != nil {
			return yarn.AppID{}, err
		}
	}
	s.last.Number++
	return s.last, nil
}

func (s *boltStore) minted(timestamp int64) bool {
	s.minting.Lock()
	defer s.minting.Unlock()
	return timestamp == s.last.Timestamp
}

func (s *boltStore) get(_ context.Context, id yarn.AppID) (a *Application, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		a, err = readApplication(tx, idKey(id))
		return err
	})
	return a, unavailable(err)
}

func (s *boltStore) body(_ context.Context, id yarn.AppID) (body []byte, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		body = bytes.Clone(tx.Bucket(bodiesBucket).Get(idKey(id)))
		return nil
	})
	return body, unavailable(err)
}

func (s *boltStore) update(ctx context.Context, id yarn.AppID, body []byte, change func(*Application) *Application) (*Application, error) {
	var current, next *Application
	err := s.commits.do(ctx, func(tx *bolt.Tx) (_ bool, err error) {
		if current, err = readApplication(tx, idKey(id)); err != nil {
			return false, err
		}
		if next = change(current); next == nil {
			return false, nil
		}
		return true, writeApplication(tx, current, next, body)
	}, func() {
		if next != nil {
			current = next
			s.mirror.apply(next)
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

func (s *boltStore) putNote(ctx context.Context, n note) error {
	return s.commits.do(ctx, func(tx *bolt.Tx) (bool, error) { return true, writeNote(tx, n) }, nil)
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

func (s *boltStore) export(_ context.Context, each func(entry) error) error {
	return s.db.View(func(tx *bolt.Tx) error { return exportFile(tx, each) })
}
