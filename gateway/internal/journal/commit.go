package journal

import (
	"context"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// maxGroup bounds the writes that share one sync.
const maxGroup = 512

// A committer puts all the writes that arrived during one sync into the next. bbolt's own Batch waits
// out a timer instead, which a lone submission would pay in full.
type committer struct {
	db      *bolt.DB
	writes  chan *write
	closing chan struct{}
	stopped chan struct{}
}

type write struct {
	apply     func(*bolt.Tx) (changed bool, err error) // runs again if another write of its group fails
	committed func()
	done      chan error
}

func startCommitter(db *bolt.DB) *committer {
	c := &committer{db: db, writes: make(chan *write), closing: make(chan struct{}), stopped: make(chan struct{})}
	go c.run()
	return c
}

func (c *committer) stop() {
	close(c.closing)
	<-c.stopped
}

// do returns once apply's changes are on disk. committed, if given, runs after the sync and before do returns, in
// the order of the writes. Once the committer has taken a write, do waits for the outcome even if ctx ends.
func (c *committer) do(ctx context.Context, apply func(*bolt.Tx) (bool, error), committed func()) error {
	w := &write{apply: apply, committed: committed, done: make(chan error, 1)}
	select {
	case c.writes <- w:
		return unavailable(<-w.done)
	case <-c.closing:
		return unavailable(bolterrors.ErrDatabaseNotOpen)
	case <-ctx.Done():
		return unavailable(ctx.Err())
	}
}

func (c *committer) run() {
	defer close(c.stopped)
	for {
		select {
		case first := <-c.writes:
			c.commit(c.gather(first))
		case <-c.closing:
			return
		}
	}
}

// gather adds the writes that are waiting already.
func (c *committer) gather(first *write) []*write {
	group := []*write{first}
	for len(group) < maxGroup {
		select {
		case w := <-c.writes:
			group = append(group, w)
		default:
			return group
		}
	}
	return group
}

// errUnchanged rolls back a transaction that changed nothing, which saves its sync.
var errUnchanged = errors.New("nothing to sync")

func (c *committer) commit(group []*write) {
	failed := -1
	err := c.db.Update(func(tx *bolt.Tx) error {
		outcome := errUnchanged
		for i, w := range group {
			changed, err := w.apply(tx)
			if err != nil {
				failed = i
				return err
			}
			if changed {
				outcome = nil
			}
		}
		return outcome
	})
	if failed >= 0 { // one bad write must not fail the others
		group[failed].done <- err
		c.commit(slices.Delete(group, failed, failed+1))
		return
	}
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	for _, w := range group {
		if err == nil && w.committed != nil {
			w.committed()
		}
		w.done <- err
	}
}
