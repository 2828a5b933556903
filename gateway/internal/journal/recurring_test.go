package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

func inAYear(*Recurring) time.Time { return time.Now().AddDate(1, 0, 0) }

func TestRecurringJobsAreWrittenByOneReplicaAtATimeAndReadInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		ctx := t.Context()
		check(t, j.clusterRetired("a").Put(ctx, true)) // its key is the next after theirs
		var jobs []*Recurring
		var ids []string
		for i := range 2*recurringPage + 1 {
			ids = append(ids, fmt.Sprintf("%012x", i*0x31f3a9bcde))
			jobs = append(jobs, &Recurring{ID: ids[i], Name: "a\x00b"})
		}
		first := must(j.Intake(ctx))
		if !must(j.PutRecurring(ctx, first, jobs, inAYear)) {
			t.Fatal("the first write was turned down")
		}
		if must(j.PutRecurring(ctx, first, []*Recurring{{ID: "ffffffffffff"}}, inAYear)) {
			t.Error("a write from an old intake was taken")
		}
		expired := func(*Recurring) time.Time { return time.UnixMilli(0) }
		if !must(j.PutRecurring(ctx, must(j.Intake(ctx)), jobs[:1], expired)) {
			t.Error("a write from the latest intake was turned down")
		}
		for after, want := range map[string][]string{"": ids[1:], ids[700]: ids[701:]} {
			var got []string
			check(t, j.EachRecurring(ctx, after, func(job *Recurring) bool {
				got = append(got, job.ID)
				return job.Name == "a\x00b"
			}))
			if !slices.Equal(got, want) {
				t.Errorf("after %q there are %d, want %d", after, len(got), len(want))
			}
		}
	})
}

func TestEndsAreReadOnceEachInTheOrderOfTheirChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		var ending sync.WaitGroup
		for number := range 50 {
			check(t, enqueue(j, number, "body"))
			if number%5 > 0 {
				ending.Go(func() { advance(j, number, Ended, false) })
			}
		}
		ending.Wait()
		var intake Intake
		if early := must(j.EndedAfter(t.Context(), intake, time.Now().Add(-time.Minute), 7)); len(early) > 0 {
			t.Errorf("%d ends are from before there were any", len(early))
		}
		seen := map[int32]int{}
		for more := true; more; {
			records := must(j.EndedAfter(t.Context(), intake, time.Now().Add(time.Minute), 7))
			for _, a := range records {
				seen[a.ID.Number]++
				intake.Ended, intake.ID = a.Changed, a.ID
			}
			more = len(records) > 0 && seen[intake.ID.Number] == 1
		}
		for number := range int32(50) {
			if want := min(int(number%5), 1); seen[number] != want {
				t.Errorf("job %d was read %d times, want %d", number, seen[number], want)
			}
		}
	})
}

func TestNotesAreNotSwappedForAGuardThatIsGone(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		j, _ := open(t, state)
		ctx := t.Context()
		notes := []note{
			{key: "guard", value: []byte("2"), expires: forever},
			{key: "other", value: []byte("3"), expires: forever},
		}
		if must(j.store.swapNotes(ctx, []byte("1"), notes)) {
			t.Error("a missing note was taken to have the value that was read")
		}
		for _, n := range notes {
			if value := must(j.store.note(ctx, n.key)); value != nil {
				t.Errorf("the note %s is %s", n.key, value)
			}
		}
	})
}

func TestNoChangeOfTheMigrationsIsLost(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		journals := replicas(t, state)
		var changing sync.WaitGroup
		for i := range 20 {
			changing.Go(func() {
				must(journals[i%len(journals)].UpdateMigrations(t.Context(),
					func(all []*Migration) ([]*Migration, error) {
						return append(all, &Migration{Percent: i, StepTime: time.Hour}), nil
					}))
			})
		}
		changing.Wait()
		_, err := journals[0].UpdateMigrations(t.Context(), func([]*Migration) ([]*Migration, error) {
			return nil, errors.New("refused")
		})
		wantError(t, err, "refused")
		if all := must(journals[0].Migrations(t.Context())); len(all) != 20 || all[0].StepTime != time.Hour {
			t.Errorf("%d of 20 changes were kept", len(all))
		}
	})
}

// These are stored as they stand, so each must decode whole in every later release.
func TestRecurringJobsAndMigrationsKeepTheirStoredForm(t *testing.T) {
	const at = `"2026-03-01T02:00:00Z"`
	for stored, into := range map[string]any{
		`{"id":"2e30911d3dc5","user":"ann","queue":"etl","type":"SPARK","name":"daily *","first_seen":` + at +
			`,"last_seen":` + at + `,"ends":2,"needs":{"seen":` + at + `,"submitter":{"name":"ann",` +
			`"principal":"ann@LAB","real":"oozie","authenticated":true,"anonymous":true,"by_rest":true,` +
			`"from":"10.0.0.1","proxy_from":"10.0.0.2","protection":1},"release":"2.7.7","outline":"CgA=","size":9,` +
			`"oversize":{"PLAN":200000},"tokens":[{"kind":"HDFS","renewer":"rm"}],"runtimes":["docker"],` +
			`"services":["tez_shuffle"],"relay":true,"reserved":["a"],"parent":"0123456789ab"},` +
			`"clusters":{"b":{"runs":[{"a":"application_1_0001","o":"failed","c":"exit code 1","s":1,"w":2,"t":3,` +
			`"m":4,"v":5,"b":true,"f":"a"}],"days":[{"d":20513,"r":2,"b":1,"m":4}],"bypassed":` + at +
			`,"stay":{"to":"c","kind":"unfit","why":"no queue"}}}}`: &Recurring{},
		`{"from":"a","to":"b","state":"moving","percent":10,"users":["ann"],"queues":["etl*"],"types":["TEZ"],` +
			`"started":` + at + `,"since":` + at + `,"stepped":` + at + `,"auto":true,"step_time":1000000000,` +
			`"step_runs":20,"kept":["queue old"],"pins":{"2e30911d3dc5":{"cluster":"a","at":` + at +
			`,"auto":true,"why":"it fails"}},"decisions":[{"number":1,"at":` + at + `,"kind":"pin-back",` +
			`"percent":10,"job":"2e30911d3dc5","auto":true,"why":"it fails"}],"decided":{"pin-back":1},` +
			`"notified":1}`: &Migration{},
		`{"writes":3,"ended":` + at + `,"id":{"Timestamp":1,"Number":2},"count":4}`: &Intake{},
	} {
		check(t, json.Unmarshal([]byte(stored), into))
		if again := string(mustEncode(into)); again != stored {
			t.Errorf("%s\nbecomes\n%s", stored, again)
		}
	}
}
