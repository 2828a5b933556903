package journal

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func everyJob(*Application) bool { return true }

func keepCatalog(t testing.TB, j *Journal) { t.Cleanup(wait.InBackground(t.Context(), j.KeepCatalog)) }

// madeUp returns a job of one of five runs of RMs, whose ids say nothing of the order of submission.
func madeUp(random *rand.Rand, number int) *Application {
	user := random.IntN(500)
	a := &Application{
		ID:              yarn.AppID{Timestamp: 1_700_000_000_000 + random.Int64N(5), Number: int32(number)},
		Version:         1,
		Changed:         time.Now(),
		Stage:           Ended,
		Cluster:         fmt.Sprint("cluster", random.IntN(4)),
		Digest:          make([]byte, 32),
		User:            fmt.Sprint("user", user),
		Name:            fmt.Sprintf("Nightly-Rollup-%d of partition %08x", random.IntN(5000), random.Uint32()),
		Queue:           fmt.Sprint("root.team", user%40),
		Type:            []string{"SPARK", "MAPREDUCE", "TEZ"}[random.IntN(3)],
		Submitted:       1_800_000_000_000 + int64(number/3) + random.Int64N(100),
		PlacementReason: "it was the only cluster that suited the job",
		Last:            Status{State: yarnpb.YarnApplicationState_FINISHED, FinalStatus: 1, Host: "node17.example"},
	}
	if random.IntN(10) == 0 {
		a.Last.FinalStatus = yarnpb.FinalApplicationStatus_APP_FAILED
		a.Last.Diagnostics = strings.Repeat("Container exited with a non-zero exit code 1. ", 10)
	}
	a.Trail.Add(time.Now(), SentTo, a.Cluster)
	return a
}

// stock makes a journal of ended jobs, as a restore does.
func stock(t testing.TB, state string, count int, job func(number int) *Application) {
	jobs := func(each func(entry) error) (err error) {
		for number := 1; number <= count && err == nil; number++ {
			err = each(entry{app: job(number)})
		}
		return err
	}
	backup := t.TempDir() + "/backup.db"
	check(t, writeFile(backup, jobs))
	must(Restore(t.Context(), state, backup))
}

func putJob(ctx context.Context, j *Journal, a *Application) {
	must(j.Update(ctx, a.ID, func(stored *Application) bool {
		*stored = *a
		return true
	}))
}

func idsOf(jobs []*Application) (ids []yarn.AppID) {
	for _, a := range jobs {
		ids = append(ids, a.ID)
	}
	return ids
}

func TestASearchGivesWhatAScanOfEveryRecordWould(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		random := rand.New(rand.NewPCG(1, 2))
		var all []*Application
		stock(t, state, catalogBatch+100, func(number int) *Application {
			all = append(all, madeUp(random, number))
			return all[number-1]
		})
		j, _ := open(t, state)
		keepCatalog(t, j)
		for i := range 30 { // some turn up again while the catalog is being read, and some of those end once more
			a := all[i*70]
			a.Stage = Saved
			putJob(t.Context(), j, a)
			if i%2 == 0 {
				a.Stage = Ended
				a.Type = "again"
				putJob(t.Context(), j, a)
			}
		}
		slices.SortFunc(all, func(a, b *Application) int { return newestFirst(rankOf(a), rankOf(b)) })
		for _, s := range []Search{
			{Limit: 700, Wanted: everyJob},
			{Limit: 7, Wanted: everyJob, Text: "rollup-12"},
			{Limit: 5, Wanted: func(a *Application) bool { return a.Type == "again" }},
			{Limit: 1, Wanted: func(a *Application) bool { return a.Unfinished() }},
			{Limit: 50, Wanted: everyJob, Since: all[300].Submitted, Until: all[100].Submitted},
			{Limit: 9, Wanted: everyJob, Text: "no name", IsID: func(id yarn.AppID) bool { return id.Number == 77 }},
		} {
			wanted := slices.DeleteFunc(slices.Clone(all), func(a *Application) bool {
				isNamed := strings.Contains(strings.ToLower(a.Name), s.Text) || s.IsID != nil && a.ID.Number == 77
				return !isNamed || !s.Wanted(a) || a.Submitted < s.Since || s.Until > 0 && a.Submitted >= s.Until
			})
			if len(wanted) == 0 {
				t.Fatalf("%+v tests nothing", s)
			}
			for at := 0; at < len(wanted); at += s.Limit {
				page := must(j.Search(t.Context(), s))
				end := min(at+s.Limit, len(wanted))
				if !slices.Equal(idsOf(page.Jobs), idsOf(wanted[at:end])) || page.Total != len(wanted) {
					t.Fatalf("%+v at %d: %d jobs of %d, want %d", s, at, len(page.Jobs), page.Total, len(wanted))
				}
				hasPrevious := page.Previous != nil && *page.Previous == wanted[max(at-s.Limit-1, 0)].ID
				hasNext := page.Next != nil && *page.Next == wanted[end-1].ID
				if page.Newer != at || hasPrevious != (at > s.Limit) || hasNext != (end < len(wanted)) {
					t.Fatalf("%+v at %d: %d are newer, between %v and %v", s, at, page.Newer, page.Previous, page.Next)
				}
				s.Before = wanted[end-1]
			}
		}
		check(t, j.Prune(t.Context(), time.Now().Add(time.Hour)))
		if left := must(j.Search(t.Context(), Search{Limit: 1, Wanted: everyJob})).Total; left != 15 {
			t.Errorf("%d jobs are left after pruning, want the 15 unfinished ones", left)
		}
	})
}

func TestASearchFindsWhatAnotherReplicaHasJustEnded(t *testing.T) {
	state := newDatabase(t)
	writer, _ := open(t, state)
	reader, _ := open(t, state)
	keepCatalog(t, reader)
	random := rand.New(rand.NewPCG(3, 4))
	for number := 1; number <= 5; number++ {
		putJob(t.Context(), writer, madeUp(random, number))
		if found := must(reader.Search(t.Context(), Search{Limit: 9, Wanted: everyJob})); len(found.Jobs) != number {
			t.Fatalf("found %d of %d jobs", len(found.Jobs), number)
		}
	}
}

func TestAJobThatEndsDuringASearchIsCountedOnce(t *testing.T) {
	j, _ := open(t, newFolder(t))
	keepCatalog(t, j)
	a := madeUp(rand.New(rand.NewPCG(5, 6)), 1)
	a.Stage = Saved
	putJob(t.Context(), j, a)
	endIt := func(*Application) bool {
		a.Stage = Ended
		putJob(t.Context(), j, a)
		return true
	}
	if found := must(j.Search(t.Context(), Search{Limit: 9, Wanted: endIt})); found.Total != 1 {
		t.Errorf("it was counted %d times", found.Total)
	}
}

// BenchmarkSearch fails if a page of a million jobs takes 200 ms, or a search by name 1 s.
func TestManyRecordsAreReadAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		ofRun := func(run int64, number int32) yarn.AppID {
			return yarn.AppID{Timestamp: id(0).Timestamp + run, Number: number}
		}
		// Two runs of an RM give the same numbers, so only both parts of an id tell a record.
		ended := []yarn.AppID{ofRun(0, 1), ofRun(0, 2), ofRun(1, 1), ofRun(1, 2)}
		random := rand.New(rand.NewPCG(1, 2))
		stock(t, state, len(ended), func(number int) *Application {
			a := madeUp(random, number)
			a.ID = ended[number-1]
			return a
		})
		j, _ := open(t, state)
		check(t, enqueue(j, 3, "body"))
		for _, c := range []struct{ asked, found []yarn.AppID }{
			{},
			{asked: []yarn.AppID{id(99), ofRun(2, 1)}},
			{asked: []yarn.AppID{id(3)}, found: []yarn.AppID{id(3)}},
			{
				asked: []yarn.AppID{ofRun(1, 2), id(99), id(3), id(1), id(1)},
				found: []yarn.AppID{ofRun(1, 2), id(3), id(1)},
			},
		} {
			records := must(j.GetAll(t.Context(), c.asked))
			if len(records) != len(c.found) {
				t.Errorf("%v gave %d records, want %v", c.asked, len(records), c.found)
			}
			for _, id := range c.found {
				want := cmp.Or(j.Known(id), must(j.Get(t.Context(), id))) // an unfinished job comes from memory
				if want == nil || !reflect.DeepEqual(records[id], want) {
					t.Errorf("%v is %+v, want %+v", id, records[id], want)
				}
			}
		}
	})
}

func BenchmarkSearch(b *testing.B) {
	const jobs = 1_000_000
	for kind, newState := range kinds {
		b.Run(kind, func(b *testing.B) {
			state := newState(b)
			random := rand.New(rand.NewPCG(1, 2))
			stock(b, state, jobs, func(number int) *Application { return madeUp(random, number) })
			j, _ := open(b, state)
			before := liveHeap()
			began := time.Now()
			check(b, j.readCatalog(b.Context(), j.catalog.resets))
			took, size := time.Since(began), liveHeap()-before
			middle := must(j.Before(b.Context(), yarn.AppID{Timestamp: 1_700_000_000_002, Number: jobs / 2}, 1))[0]
			failedOfOne := func(a *Application) bool { return a.User == "user7" && a.Last.FinalStatus != 1 }
			for name, s := range map[string]Search{
				"first":    {Wanted: everyJob},
				"middle":   {Wanted: everyJob, Before: middle},
				"filtered": {Wanted: failedOfOne},
				"name":     {Wanted: everyJob, Text: "rollup-4321 "},
				"anyname":  {Wanted: everyJob, Text: "partition"},
			} {
				b.Run(name, func(b *testing.B) {
					s.Limit = 100
					for b.Loop() {
						if page := must(j.Search(b.Context(), s)); len(page.Jobs) != s.Limit {
							b.Fatalf("found %d jobs", len(page.Jobs))
						}
					}
					target := map[bool]time.Duration{true: 200 * time.Millisecond, false: time.Second}[s.Text == ""]
					if each := b.Elapsed() / time.Duration(b.N); each > target {
						b.Errorf("a search takes %s, and the target is %s", each, target)
					}
					b.ReportMetric(took.Seconds(), "s-to-read")
					b.ReportMetric(size/jobs, "B/job")
				})
			}
		})
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
