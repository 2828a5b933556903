package journal

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/time/rate"
)

// A fileID is what a copy of a file does not share with it. It leaves out the device, whose number can change at a
// reboot or in a new container.
type fileID struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born,omitempty"` // in Unix nanoseconds, if the file system keeps that
}

// is prefers the time of birth, since inode numbers are used again, and some file systems make them up at each mount.
func (id fileID) is(other fileID) bool {
	if id.Born != 0 && other.Born != 0 {
		return id.Born == other.Born
	}
	return id.Inode == other.Inode
}

func identifyByInode(path string) (fileID, error) {
	var found syscall.Stat_t
	err := syscall.Stat(path, &found)
	return fileID{Inode: found.Ino}, err
}

// A fileOrigin names the file in which a journal was last opened.
type fileOrigin struct {
	File    fileID    `json:"file"`
	Stopped time.Time `json:"stopped,omitzero"` // zero while a gateway runs on it, and after a crash
}

func (o fileOrigin) write(tx *bolt.Tx) error { return writeValue(tx, originKey, o) }

// claimFile marks the pending jobs if the journal is a copy, and then makes this file its origin. A journal that names
// no origin is new, or was written by a yarngate that kept none.
func claimFile(db *bolt.DB, m *memIndex, log *slog.Logger) (origin fileOrigin, w *witness, err error) {
	if origin.File, err = identify(db.Path()); err != nil {
		return origin, nil, err
	}
	w = &witness{dir: filepath.Dir(db.Path()), pacer: rate.Sometimes{Interval: witnessEvery}}
	witnessed, names, err := w.read()
	if err != nil {
		return origin, nil, err
	}
	var marked []*Application
	err = db.Update(func(tx *bolt.Tx) error {
		var before fileOrigin
		found := readValue(tx, originKey, &before)
		if found && (!before.File.is(origin.File) || witnessed >= tx.ID()) {
			if marked, err = markFile(tx, m, before.Stopped); err != nil {
				return err
			}
		}
		return origin.write(tx)
	})
	if err != nil {
		return origin, nil, err
	}
	for _, a := range marked {
		m.apply(a)
	}
	logMarked(log, "the state folder holds a copy", len(marked))
	for _, name := range names {
		err = errors.Join(err, os.Remove(name))
	}
	if len(names) > 0 {
		err = errors.Join(err, db.View(func(tx *bolt.Tx) error { return w.advance(tx.ID()) }))
	}
	return origin, w, err
}

func markFile(tx *bolt.Tx, m *memIndex, stopped time.Time) (marked []*Application, err error) {
	pending := m.Unfinished(func(a *Application) bool { return a.Pending != nil })
	for _, a := range pending {
		next := restoredForm(a)
		if err := writeApplication(tx, a, next, nil); err != nil {
			return nil, err
		}
		marked = append(marked, next)
	}
	var earlier time.Time
	readValue(tx, copiedKey, &earlier)
	return marked, writeValue(tx, copiedKey, copiedAt(stopped, earlier, pending))
}

func readValue(tx *bolt.Tx, key string, value any) (found bool) {
	stored := tx.Bucket(notesBucket).Get([]byte(key))
	return len(stored) > numberSize && json.Unmarshal(stored[numberSize:], value) == nil
}

func writeValue(tx *bolt.Tx, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeNote(tx, note{key, data, forever})
}

// A witness is an empty file whose name has the number of a recent transaction that recorded a send. `cp` onto an
// existing journal keeps that file's identity, but leaves the witness too, which is then ahead of it.
type witness struct {
	dir   string
	path  string // empty until there is one
	pacer rate.Sometimes
}

const (
	witnessPrefix = "last-send-"
	// witnessEvery spares a burst of sends its renames, each of which would slow the next sync.
	witnessEvery = time.Second
)

// sawSend ignores a failure: jobs are not stopped for want of a witness.
func (w *witness) sawSend(transaction int) { w.pacer.Do(func() { _ = w.advance(transaction) }) }

// read returns the highest number that a witness has, and the paths of all.
func (w *witness) read() (highest int, paths []string, err error) {
	entries, err := os.ReadDir(w.dir)
	for _, entry := range entries {
		if digits, ok := strings.CutPrefix(entry.Name(), witnessPrefix); ok {
			transaction, _ := strconv.Atoi(digits)
			highest = max(highest, transaction)
			paths = append(paths, filepath.Join(w.dir, entry.Name()))
		}
	}
	return highest, paths, err
}

// advance comes after the transaction's sync and has none of its own, so a crash can only leave the witness behind.
func (w *witness) advance(transaction int) error {
	from := w.path
	w.path = filepath.Join(w.dir, witnessPrefix+strconv.Itoa(transaction))
	if from == w.path || os.Rename(from, w.path) == nil {
		return nil
	}
	return os.WriteFile(w.path, nil, 0o600)
}
