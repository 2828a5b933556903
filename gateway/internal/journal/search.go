package journal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unique"

	"github.com/yarngate/yarngate/internal/yarn"
)

var errReplaced = errors.New("it is being read again")

// A Search chooses a page of the jobs on record.
type Search struct {
	// Text, in the form that [Fold] gives, is a part of the name. A job whose id passes IsID matches under any name.
	Text string
	IsID func(yarn.AppID) bool
	// Since and Until bound the time of submission, in Unix milliseconds. Until is not included, and 0 is no bound.
	Since, Until int64
	// Wanted may block. Of an ended job it sees only the fields of a class, and it is asked once for each class.
	Wanted func(*Application) bool
	Before *Application // the page follows this job; nil for the first page
	Limit  int
}

// A Page is what a search has found.
type Page struct {
	Jobs  []*Application // the newest first
	Total int            // of all pages
	Newer int            // how many of those come before this page
	// Next and Previous are the Before of the pages on either side. Each is nil if that page is missing or the first.
	Next, Previous *yarn.AppID
}

// A rank is a job's place in the order of submission.
type rank struct {
	submitted int64
	id        yarn.AppID
}

func rankOf(a *Application) rank { return rank{a.SubmitTime(), a.ID} }

func oldestFirst(a, b rank) int {
	if a.submitted != b.submitted {
		return cmp.Compare(a.submitted, b.submitted)
	}
	return a.id.Compare(b.id)
}

func newestFirst(a, b rank) int { return oldestFirst(b, a) }

// A shortlist keeps the first few of many ranks, in memory that does not grow with their number.
type shortlist struct {
	order func(a, b rank) int
	size  int
	ranks []rank
	last  *rank // of the first few at the latest trim, if there were that many
	count int
}

func (s *shortlist) add(r rank) {
	s.count++
	if s.last != nil && s.order(r, *s.last) > 0 {
		return
	}
	if s.ranks = append(s.ranks, r); len(s.ranks) >= 2*s.size {
		s.trim()
	}
}

func (s *shortlist) trim() []rank {
	slices.SortFunc(s.ranks, s.order)
	if len(s.ranks) >= s.size {
		s.ranks = s.ranks[:s.size]
		s.last = new(s.ranks[s.size-1])
	}
	return s.ranks
}

func (s *Search) isInTime(submitted int64) bool {
	return (s.Since == 0 || submitted >= s.Since) && (s.Until == 0 || submitted < s.Until)
}

func (s *Search) isNamed(id yarn.AppID, folded string) bool {
	return strings.Contains(folded, s.Text) || s.IsID != nil && s.IsID(id)
}

// Search looks through every job in memory, and reads only the page's records from the store. It needs
// [Journal.KeepCatalog] to be running.
func (j *Journal) Search(ctx context.Context, s Search) (*Page, error) {
	j.Refresh(ctx)
	older := shortlist{order: newestFirst, size: s.Limit}
	newer := shortlist{order: oldestFirst, size: s.Limit + 1}
	err := j.eachMatch(ctx, &s, func(r rank) {
		if s.Before == nil || oldestFirst(r, rankOf(s.Before)) < 0 {
			older.add(r)
		} else {
			newer.add(r)
		}
	})
	if err != nil {
		return nil, err
	}
	page := &Page{Total: older.count + newer.count, Newer: newer.count}
	var ids []yarn.AppID
	for _, r := range older.trim() {
		ids = append(ids, r.id)
	}
	if older.count > s.Limit {
		page.Next = &ids[s.Limit-1]
	}
	if newer.count > s.Limit {
		page.Previous = &newer.trim()[s.Limit].id
	}
	records, err := j.GetAll(ctx, ids)
	for _, id := range ids {
		// The record may have been pruned since, or its id used again for a job that is not for these eyes.
		if a := records[id]; a != nil && s.Wanted(a) {
			page.Jobs = append(page.Jobs, a)
		}
	}
	return page, err
}

// eachMatch counts a job that ends meanwhile once, as unfinished.
func (j *Journal) eachMatch(ctx context.Context, s *Search, visit func(rank)) error {
	if err := j.catalog.await(ctx); err != nil {
		return err
	}
	j.mu.RLock()
	unfinished := slices.AppendSeq(make([]*Application, 0, len(j.unfinished)), maps.Values(j.unfinished))
	whole, resets, added := j.catalog.state()
	j.mu.RUnlock()
	for _, a := range unfinished {
		if s.isInTime(a.SubmitTime()) && (s.Text == "" || s.isNamed(a.ID, Fold(a.Name))) && s.Wanted(a) {
			visit(rankOf(a))
		}
	}
	wanted := map[unique.Handle[class]]bool{}
	err := j.catalog.each(ctx, func(timestamp int64, e *catalogEntry) {
		id := yarn.AppID{Timestamp: timestamp, Number: e.number}
		if int32(e.serial-added) > 0 || !s.isInTime(e.submitted) || !s.isNamed(id, e.name) {
			return
		}
		isWanted, known := wanted[e.class]
		if !known {
			isWanted = s.Wanted(e.class.Value().sample())
			wanted[e.class] = isWanted
		}
		if isWanted {
			visit(rank{e.submitted, id})
		}
	})
	if _, resetsNow, _ := j.catalog.state(); !whole || resetsNow != resets {
		return unavailable(errReplaced)
	}
	return err
}

// GetAll is [Journal.Get] for many applications, in one read of the store. It leaves out those that are not on record.
func (j *Journal) GetAll(ctx context.Context, ids []yarn.AppID) (map[yarn.AppID]*Application, error) {
	records := make(map[yarn.AppID]*Application, len(ids))
	var ended []yarn.AppID
	for _, id := range ids {
		if a := j.Known(id); a != nil {
			records[id] = a
		} else {
			ended = append(ended, id)
		}
	}
	if len(ended) == 0 {
		return records, nil
	}
	stored, err := j.store.getAll(ctx, ended)
	for _, a := range stored {
		records[a.ID] = a
	}
	return records, err
}
