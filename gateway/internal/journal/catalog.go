package journal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"golang.org/x/text/unicode/norm"

	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// maxSearchedName is how many bytes of a job's name a search reads.
	maxSearchedName = 1000
	// catalogBatch is how many records are read, or entries copied, at a time. No write waits for longer than that.
	catalogBatch = 2000
	// catalogWait is how long a search waits for the catalog to be read, and catalogRetry the pause after a failure.
	catalogWait, catalogRetry = 10 * time.Second, time.Second
)

// A catalog has in memory the little that a search needs of each ended job. It is never stored: each gateway reads
// it from the records after its start, and then follows their changes.
type catalog struct {
	mu      sync.RWMutex
	entries map[int64][]catalogEntry // by their ids' timestamp, in the order of their numbers
	added   uint32                   // counts the entries that were ever added
	resets  int
	whole   bool // every record has been read since the last reset
	changed wait.Signal
}

type catalogEntry struct {
	number           int32
	serial           uint32 // the catalog's count when the job was first added
	submitted, ended int64  // in Unix milliseconds
	class            unique.Handle[class]
	name             string // folded
}

// A class is all that filters and view rules go by, which many ended jobs have in common.
type class struct {
	user, principal, viewACL string
	queue, namedQueue, kind  string
	cluster, meantFor        string
	state                    yarnpb.YarnApplicationState
	finalStatus              yarnpb.FinalApplicationStatus
	endedByGateway, unknown  bool
}

func classOf(a *Application) class {
	return class{
		user:           a.User,
		principal:      a.Principal,
		viewACL:        a.ViewACL,
		queue:          a.Queue,
		namedQueue:     a.NamedQueue,
		kind:           a.Type,
		cluster:        a.Cluster,
		meantFor:       strings.Join(a.MeantFor, " "),
		state:          a.Last.State,
		finalStatus:    a.Last.FinalStatus,
		endedByGateway: a.EndedByGateway,
		unknown:        a.Unknown != nil,
	}
}

// sample returns a record that stands for every job of the class.
func (c class) sample() *Application {
	a := &Application{
		Stage:          Ended,
		User:           c.user,
		Principal:      c.principal,
		ViewACL:        c.viewACL,
		Queue:          c.queue,
		NamedQueue:     c.namedQueue,
		Type:           c.kind,
		Cluster:        c.cluster,
		MeantFor:       strings.Fields(c.meantFor),
		Last:           Status{State: c.state, FinalStatus: c.finalStatus},
		EndedByGateway: c.endedByGateway,
	}
	if c.unknown {
		a.Unknown = &Unknown{}
	}
	return a
}

// Fold gives the one form of a text's cases and compositions in which a search compares it.
func Fold(text string) string {
	return strings.ToLower(norm.NFC.String(text[:min(len(text), maxSearchedName)]))
}

func byNumber(e catalogEntry, number int32) int { return cmp.Compare(e.number, number) }

// put adds an ended job, or replaces an older entry of it. The caller holds the lock.
func (c *catalog) put(a *Application) {
	entry := catalogEntry{
		number:    a.ID.Number,
		submitted: a.SubmitTime(),
		ended:     a.Changed.UnixMilli(),
		class:     unique.Make(classOf(a)),
		name:      strings.Clone(Fold(a.Name)),
	}
	entries := c.entries[a.ID.Timestamp]
	at, found := slices.BinarySearchFunc(entries, entry.number, byNumber)
	if found {
		entry.serial = entries[at].serial
		entries[at] = entry
		return
	}
	c.added++
	entry.serial = c.added
	c.entries[a.ID.Timestamp] = slices.Insert(entries, at, entry)
}

// follow takes in a change. A job that was taken for ended may turn up again, and then leaves the catalog.
func (c *catalog) follow(a *Application) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !a.Unfinished() {
		c.put(a)
		return
	}
	entries := c.entries[a.ID.Timestamp]
	if at, found := slices.BinarySearchFunc(entries, a.ID.Number, byNumber); found {
		c.entries[a.ID.Timestamp] = slices.Delete(entries, at, at+1)
	}
}

func (c *catalog) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = map[int64][]catalogEntry{}
	c.resets++
	c.whole = false
	c.changed.Broadcast()
}

func (c *catalog) forget(endedBefore time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for timestamp, entries := range c.entries {
		entries = slices.DeleteFunc(entries, func(e catalogEntry) bool { return e.ended < endedBefore.UnixMilli() })
		c.entries[timestamp] = entries
		if len(entries) == 0 {
			delete(c.entries, timestamp)
		}
	}
}

func (c *catalog) state() (whole bool, resets int, added uint32) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.whole, c.resets, c.added
}

// each visits the entries, the highest id first, and holds no lock while it does.
func (c *catalog) each(ctx context.Context, visit func(timestamp int64, e *catalogEntry)) error {
	c.mu.RLock()
	timestamps := slices.Sorted(maps.Keys(c.entries))
	c.mu.RUnlock()
	batch := make([]catalogEntry, 0, catalogBatch)
	for _, timestamp := range slices.Backward(timestamps) {
		for batch = c.copyBelow(batch, timestamp, nil); len(batch) > 0 && ctx.Err() == nil; {
			for i := len(batch) - 1; i >= 0; i-- {
				visit(timestamp, &batch[i])
			}
			batch = c.copyBelow(batch, timestamp, new(batch[0].number))
		}
	}
	return ctx.Err()
}

// copyBelow fills batch with the entries that come just before a number, or with the last ones if that is nil.
func (c *catalog) copyBelow(batch []catalogEntry, timestamp int64, number *int32) []catalogEntry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entries := c.entries[timestamp]
	end := len(entries)
	if number != nil {
		end, _ = slices.BinarySearchFunc(entries, *number, byNumber)
	}
	return append(batch[:0], entries[max(end-catalogBatch, 0):end]...)
}

// KeepCatalog reads the ended jobs for [Journal.Search], and again whenever the store may have been replaced, until
// ctx ends.
func (j *Journal) KeepCatalog(ctx context.Context) {
	for ctx.Err() == nil {
		changed := j.catalog.changed.Changed()
		whole, resets, _ := j.catalog.state()
		if whole {
			wait.ForChange(ctx, changed, wait.Forever)
		} else if j.readCatalog(ctx, resets) != nil { // the store logs that it is unavailable
			wait.For(ctx, catalogRetry)
		}
	}
}

// readCatalog goes up the ids, so that nearly every entry is added at the end of its list.
func (j *Journal) readCatalog(ctx context.Context, resets int) error {
	for after := (*yarn.AppID)(nil); ctx.Err() == nil; {
		records, err := j.store.after(ctx, after, catalogBatch)
		if err != nil || !j.addToCatalog(records, resets) {
			return err
		}
		after = &records[len(records)-1].ID
	}
	return ctx.Err()
}

// addToCatalog tells whether there is more to read. What the index has been told of a job is newer than its record.
func (m *memIndex) addToCatalog(records []*Application, resets int) (more bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	c := &m.catalog
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resets != resets {
		return false
	}
	for _, a := range records {
		_, known := slices.BinarySearchFunc(c.entries[a.ID.Timestamp], a.ID.Number, byNumber)
		if !known && !a.Unfinished() && m.unfinished[a.ID] == nil {
			c.put(a)
		}
	}
	if len(records) < catalogBatch {
		c.whole = true
		c.changed.Broadcast()
	}
	return !c.whole
}

func (c *catalog) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, catalogWait)
	defer cancel()
	isWhole := func() bool {
		whole, _, _ := c.state()
		return whole
	}
	if c.changed.Until(ctx, isWhole) {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	read := 0
	for _, entries := range c.entries {
		read += len(entries)
	}
	return fmt.Errorf("the search is %w while the gateway reads its journal; it has read %d ended jobs so far",
		yarn.ErrUnavailable, read)
}
