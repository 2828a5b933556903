package gateway

import (
	"net/http"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

const cpuProfileTime = 10 * time.Second

// profile serves Go's profiles, which hold stacks and counts, and no data.
func (g *gateway) profile() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch name := r.PathValue("name"); {
		case !g.hasAdminToken(r):
			failWith(http.StatusUnauthorized, needsToken).ServeHTTP(w, r)
		case pprof.Lookup(name) != nil:
			runtime.GC()                         // a heap's profile is of the last collection
			_ = pprof.Lookup(name).WriteTo(w, 0) // the client has left
		case name != "cpu":
			failWith(http.StatusNotFound, "there is no such profile; try cpu, heap or goroutine").ServeHTTP(w, r)
		case pprof.StartCPUProfile(w) != nil:
			failWith(http.StatusConflict, "another profile of the CPU is being taken").ServeHTTP(w, r)
		default:
			wait.For(r.Context(), cpuProfileTime)
			pprof.StopCPUProfile()
		}
	}
}
