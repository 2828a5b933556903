package e2e

import (
	bigendian "encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/yarn"
)

// remember writes ended applications straight into a stopped gateway's journal.
// Submitting them would take half an hour.
func remember(b *testing.B, g *gate.Gateway, count, users int) {
	files := Must(filepath.Glob(filepath.Join(g.StateDir(), "*.db")))(b)
	db := Must(bolt.Open(files[0], 0o600, &bolt.Options{NoSync: true}))(b)
	now := time.Now()
	for first := 0; first < count; first += 10_000 {
		Check(b, db.Update(func(tx *bolt.Tx) (err error) {
			for i := first; i < first+10_000; i++ {
				key := bigendian.BigEndian.AppendUint32(bigendian.BigEndian.AppendUint64(nil, 1), uint32(i+1))
				record := fmt.Appendf(nil,
					`{"version":4,"changed":%q,"stage":"ended","cluster":"a","digest":"%043d=","user":"user%d",`+
						`"name":"nightly-rollup","queue":"default",`+
						`"type":"SPARK","last":{"state":6,"final_status":1,"attempt":1,"start_time":%d},`+
						`"placed":"it was the only cluster that suited the job"}`,
					now.Format(time.RFC3339), 0, i%users, now.UnixMilli())
				err = errors.Join(err, tx.Bucket([]byte("applications")).Put(key, record),
					tx.Bucket([]byte("ended")).Put(append(bigendian.BigEndian.AppendUint64(nil,
						uint64(now.UnixMilli())), key...), nil))
			}
			return err
		}))
	}
	Check(b, errors.Join(db.Sync(), db.Close()))
}

// BenchmarkScale has 20 fake clusters, 10,000 connections, 1,000 users and a million records, and then a tenth of each.
func BenchmarkScale(b *testing.B) {
	for _, tenths := range []int{10, 1} {
		b.Run(fmt.Sprint(tenths, " tenths"), func(b *testing.B) {
			connections := 1000 * tenths
			users := 100 * tenths
			records := 100_000 * tenths
			var rms []*fakerm.RM
			for range 2 * tenths {
				rms = append(rms, RecoveringFake(b, "3.4.2"))
			}
			g := InFrontOf(b, "queue: {ramp: 0s}\nadmin_token: "+AdminToken, rms...)
			Check(b, g.Stop())
			remember(b, g, records, users)
			timed := func(unit string, times int, work func()) {
				began := time.Now()
				for range times {
					work()
				}
				b.ReportMetric(float64(time.Since(began))/1e6/float64(times), unit)
			}
			timed("ms-to-start", 1, func() { Check(b, g.Restart(b.Context())) })

			Eventually(b, "the search", func() error { return Holds(Get(b, g, "/api/v1/jobs").Status == 200) })

			ids, callers := make([]string, users), make([]Caller, connections)
			for i := range callers {
				callers[i] = Dial(b, g.Address, "3.4.2", fmt.Sprint("user", i%users))
				if i < users {
					ids[i] = callers[i].Submit(string(rune('a'+i%len(rms))), nil)
				}
			}
			const polls = 50_000
			cpu := cpuTime(b, g.PID())
			var load sync.WaitGroup
			for worker := range 50 {
				load.Go(func() {
					for n := worker; n < polls; n += 50 {
						if err := callers[n%connections].Try("getApplicationReport", ByID(ids[n%users])); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			load.Wait()
			b.ReportMetric(float64((cpuTime(b, g.PID())-cpu).Microseconds())/polls, "µs-cpu/poll")
			timed("ms/record", 1000, func() {
				Get(b, g,
					"/api/v1/jobs/"+yarn.AppID{Timestamp: 1, Number: 1 + rand.Int32N(int32(records))}.String()).Is(b,
					http.StatusOK, "nightly")
			})
			timed("ms/page", 20, func() {
				Get(b, g, "/api/v1/jobs?before=application_1_50000").Is(b, http.StatusOK, "nightly")
			})
			timed("ms/rare-page", 20, func() { Want(b, Get(b, g, "/api/v1/jobs?user=nobody").Doc, "total", "0") })
			timed("ms/status", 20, func() { StatusOf(b, g) })
			timed("ms/merged-call", 20, func() { callers[0].Invoke("getClusterMetrics", nil) })
			_, descriptors, heap := resourceUse(b, g)
			b.ReportMetric(descriptors, "descriptors")
			b.ReportMetric(heap, "heap-MB")
			b.ReportMetric(memoryOf(b, g.PID(), "RssAnon"), "own-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
