package relay

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

func medianMillis(rounds int, work func(round int) time.Duration) float64 {
	var times []time.Duration
	for round := range rounds {
		times = append(times, work(round))
	}
	slices.Sort(times)
	return times[rounds/2].Seconds() * 1000
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// BenchmarkRelay compares the binary, as `make build` makes it, with the same AM and no relay.
func BenchmarkRelay(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "yarngate-am")
	b.Setenv("CGO_ENABLED", "0")
	check(b, exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "../../cmd/yarngate-am").Run())
	report := func(value, target float64, unit string) {
		b.ReportMetric(value, unit)
		if value >= target {
			b.Errorf("%.2f %s, and the target is under %.0f", value, unit, target)
		}
	}
	b.ReportMetric(0, "ns/op")
	report(float64(must(os.Stat(binary)).Size())/1e6, 15, "MB-on-disk")

	// An AM's start is the time to its command, and then to the answer to its first call.
	bare := medianMillis(21, func(int) time.Duration {
		return timed(func() { check(b, exec.Command("bash", "-c", "exec /bin/bash -c true").Run()) })
	})
	launched := func(how start) float64 {
		return medianMillis(21, func(int) time.Duration {
			_, launcher := prepareContainer(b, how, nowhere, "true")
			return timed(func() { check(b, launcher.Run()) })
		})
	}
	fromStaging := launched(staged(binary))
	fromGateway := launched(start{need: relayplan.Need{Required: true}, source: serving(b, binary)})
	var a *am
	rm := startPeer(b)
	registering := medianMillis(11, func(int) time.Duration {
		a = startAM(b, binary, relayplan.Plan{Release: "2.7.7", Schedulers: []string{rm.address}})
		return timed(func() { expect(b, a.call(rm, yarn.RegisterApplicationMaster, ""), "queue") })
	})
	report(fromStaging-bare+registering, 100, "ms-added-to-start")
	report(fromGateway-bare+registering, 300, "ms-added-with-the-fetch")

	to := hrpc.Peer{Dialect: hrpc.IPC9, Protocol: schemas.Protocol(schemas.Newest().MasterService())}
	direct := must(hrpc.TokenLogin(nil, []byte(realPassword), hrpc.Authentication).Dial(b.Context(), rm.address, to))
	defer direct.Close()
	_, allocate := methodOf(yarn.Allocate)
	beat := func(client *hrpc.Client) float64 {
		return medianMillis(5000, func(round int) time.Duration {
			request := parse(allocate.Input(), fmt.Sprint("response_id: ", round, " ", ask(1, round%100, 1)))
			return timed(func() { must(client.Call(b.Context(), yarn.Allocate, request)) })
		})
	}
	report(beat(a.clients[rm.address])-beat(direct), 1, "ms-added-to-heartbeat")
	megabytes := func(key string) float64 {
		status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", a.relayPID())))
		kilobytes := regexp.MustCompile(key + `:\s*(\d+) kB`).FindSubmatch(status)[1]
		return must(strconv.ParseFloat(string(kilobytes), 64)) * 1024 / 1e6
	}
	report(megabytes("VmHWM"), 30, "MB-resident")
	report(megabytes("VmSize"), 400, "MB-virtual")
}
