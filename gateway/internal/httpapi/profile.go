package httpapi

import (
	"net/http"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

const cpuProfileTime = 10 * time.Second

// handlePprof serves Go's profiles, which have stacks and counts and no data. It does not use net/http/pprof: merely
// importing that would publish them, with no login, on the default mux of any program that embeds the gateway.
func (a *API) handlePprof(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	switch {
	case !a.hasAdminToken(r):
		writeError(w, askForToken(w))
	case name == "cpu":
		if pprof.StartCPUProfile(w) != nil {
			writeError(w, refuse(http.StatusConflict, "another profile of the CPU is being taken"))
			return
		}
		wait.For(r.Context(), cpuProfileTime)
		pprof.StopCPUProfile()
	case pprof.Lookup(name) != nil:
		runtime.GC()                         // a heap's profile is of the last collection
		_ = pprof.Lookup(name).WriteTo(w, 0) // it fails only if the client has left
	default:
		writeError(w, refuse(http.StatusNotFound, "there is no such profile; try cpu, heap or goroutine"))
	}
}
