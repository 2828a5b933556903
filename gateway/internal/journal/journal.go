package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/yarn"
)

// format is the version of what is stored. It changes only with a migration from the one before.
const format = 1

func checkFormat(found int64) error {
	if found != format {
		return fmt.Errorf("the state has format %d, and this yarngate reads format %d; use a newer yarngate",
			found, format)
	}
	return nil
}

// A store is bbolt or PostgreSQL. It keeps the memIndex that it was opened with up to date.
type store interface {
	newID(ctx context.Context) (yarn.AppID, error)
	// skipIDs never lowers the timestamp or the number, so ids stay in order.
	skipIDs(ctx context.Context, least yarn.AppID) error
	minted(timestamp int64) bool
	// get and body return nil for what is not stored.
	get(ctx context.Context, id yarn.AppID) (*Application, error)
	body(ctx context.Context, id yarn.AppID) ([]byte, error)
	// update stores what next makes of the stored record, as one atomic step, and returns the record as it then
	// stands. A body is stored if it is given, and dropped once the record is not pending.
	update(ctx context.Context, id yarn.AppID, body []byte, next successor) (*Application, error)
	before(ctx context.Context, id yarn.AppID, limit int) ([]*Application, error)
	// after returns the records whose ids are above id, the lowest first. It begins at the first record if id is nil.
	after(ctx context.Context, id *yarn.AppID, limit int) ([]*Application, error)
	getAll(ctx context.Context, ids []yarn.AppID) ([]*Application, error)
	prune(ctx context.Context, endedBefore time.Time) error
	putNote(ctx context.Context, n note) error
	note(ctx context.Context, key string) ([]byte, error)
	// swapNotes stores all of the notes, as one step, if the stored value of notes[0] is first, which is nil for none.
	// notes[0] must never expire.
	swapNotes(ctx context.Context, first []byte, notes []note) (swapped bool, err error)
	notesAfter(ctx context.Context, prefix, after string, limit int) ([]note, error)
	endedAfter(
		ctx context.Context, changed time.Time, id yarn.AppID, before time.Time, limit int,
	) ([]*Application, error)
	// dropExpiredTokens returns when the next token expires, which is forever if there is none.
	dropExpiredTokens(ctx context.Context) (next time.Time, err error)

	// shared tells whether other gateways write here too. Then refresh catches up with them, and lead elects one.
	shared() bool
	refresh(ctx context.Context)
	lead(ctx context.Context, reachableClusters int) (time.Duration, error)

	// export gives all that is stored, as of one moment.
	export(ctx context.Context, each func(entry) error) error
	close() error
}

// A successor returns the record that is to replace current, or nil to leave it. current is nil if there is none.
type successor func(current *Application) *Application

type note struct {
	key     string
	value   []byte
	expires time.Time
}

// An entry is one stored thing: an application with any body, a note, or the latest cluster timestamp.
type entry struct {
	app       *Application
	body      []byte
	note      *note
	timestamp int64
}

// A Journal is safe for concurrent use. An error of its store wraps [yarn.ErrUnavailable].
type Journal struct {
	*memIndex
	store   store
	expirer *expirer
	failure atomic.Pointer[failure] // of the latest write that failed
}

// IsDatabase tells whether state is a PostgreSQL URL, and not a folder.
func IsDatabase(state string) bool { return strings.Contains(state, "://") }

// Open opens the journal in a folder or a database, and sets it up if it is new.
func Open(ctx context.Context, state string, log *slog.Logger) (*Journal, error) {
	j := &Journal{memIndex: newMemIndex()}
	var err error
	if IsDatabase(state) {
		j.store, err = openPostgres(ctx, state, j.memIndex, log)
	} else {
		j.store, err = openBolt(state, j.memIndex, log)
	}
	if err != nil {
		return nil, err
	}
	j.expirer = startExpirer(ctx, j.store)
	return j, nil
}

// Close waits for the writes under way, erases the secrets that are no longer needed, and ends every goroutine and
// timer of the journal, unless its disk hangs.
func (j *Journal) Close() error {
	defer j.stopAging()
	j.expirer.close()
	return j.store.close()
}

// Get returns an application's record, or nil. While the store is unavailable, it answers from memory if it can.
func (j *Journal) Get(ctx context.Context, id yarn.AppID) (*Application, error) {
	known := j.Known(id)
	// Another replica may just have changed a pending job, but a saved one keeps its home.
	if known != nil && (known.Stage == Saved || !j.store.shared()) {
		return known, nil
	}
	stored, err := j.store.get(ctx, id)
	if err != nil && known != nil {
		return known, nil
	}
	return stored, err
}

// Newest is above every id.
var Newest = yarn.AppID{Timestamp: math.MaxInt64, Number: math.MaxInt32}

// Before returns up to limit records whose ids are below id, the highest first. Its cost depends on limit alone.
func (j *Journal) Before(ctx context.Context, id yarn.AppID, limit int) ([]*Application, error) {
	return j.store.before(ctx, id, limit)
}

// Body returns a pending job's submission, or nil.
func (j *Journal) Body(ctx context.Context, id yarn.AppID) ([]byte, error) {
	return j.store.body(ctx, id)
}

// Update is the journal's compare-and-set. It reads, changes and syncs a record as one step, and returns the record
// as it then stands, or nil.
//
// change gets a copy, with an empty Stage if there is no record, and returns false to leave things as they are.
// It may be called more than once, even with a stale record, and only its last call counts. It must not block or
// call the journal. The copy shares its slices and its Refusal with the original, so change must replace those
// and never write into them.
func (j *Journal) Update(ctx context.Context, id yarn.AppID, change func(*Application) bool) (*Application, error) {
	return j.UpdateWithBody(ctx, id, nil, change)
}

// UpdateWithBody also stores the job's submission, if the record changes.
func (j *Journal) UpdateWithBody(
	ctx context.Context, id yarn.AppID, body []byte, change func(*Application) bool,
) (record *Application, err error) {
	ctx, span := telemetry.Start(ctx, "journal")
	defer func() {
		j.recordFailure(ctx, err)
		if record != nil && span.IsRecording() {
			span.SetAttributes(telemetry.Application.String(id.String()))
			span.SetAttributes(telemetry.Stage.String(string(record.Stage)))
		}
		telemetry.End(span, err)
	}()
	return j.store.update(ctx, id, body, func(stored *Application) *Application {
		a := Application{ID: id}
		if stored != nil {
			a = *stored
		}
		if a.Pending != nil {
			a.Pending = new(*a.Pending)
		}
		version := a.Version
		if !change(&a) {
			return nil
		}
		if !a.Stage.isPending() {
			a.Pending = nil
		}
		a.Version = version + 1
		a.Changed = time.Now()
		return &a
	})
}

// Refresh takes in what other replicas have stored so far, if the store can be reached.
func (j *Journal) Refresh(ctx context.Context) { j.store.refresh(ctx) }

// Lead takes or renews the lease of the one replica that delivers jobs. It returns how long the lease lasts from the
// start of the call, or zero if another replica has it. A replica that goes on reaching more clusters than the
// leader takes the lease over. Only one goroutine may call Lead.
func (j *Journal) Lead(ctx context.Context, reachableClusters int) (time.Duration, error) {
	return j.store.lead(ctx, reachableClusters)
}

// Prune forgets the applications that ended before a time, and the notes that have expired.
func (j *Journal) Prune(ctx context.Context, endedBefore time.Time) error {
	j.ForgetEnded(endedBefore)
	return j.store.prune(ctx, endedBefore)
}

// putValue stores a note, as JSON, until it expires. A time in the past removes it.
func (j *Journal) putValue(ctx context.Context, key string, value any, expires time.Time) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if strings.HasPrefix(key, tokenPrefix) {
		defer j.expirer.expect(expires) // after the write, so that the search finds it
	}
	return j.store.putNote(ctx, note{key, data, expires})
}

// getValue reads a note into value.
func (j *Journal) getValue(ctx context.Context, key string, value any) (found bool, err error) {
	data, err := j.store.note(ctx, key)
	if data == nil {
		return false, err
	}
	return true, json.Unmarshal(data, value)
}

func mustEncode(value any) []byte {
	data, _ := json.Marshal(value) // nothing in the journal's types can fail
	return data
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the gateway's journal is %w: %w", yarn.ErrUnavailable, err)
}
