package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

const (
	// probeLasts keeps readiness checks, which anyone may send, from each costing a write.
	probeLasts   = 500 * time.Millisecond
	probeTimeout = 3 * time.Second
)

// Health is how the gateway as a whole is doing. It outlives reloads.
type Health struct {
	Stopping     atomic.Bool
	ReloadFailed atomic.Bool  // the last reload was refused
	Calls        atomic.Int64 // since the start

	journal *journal.Journal
	probing *semaphore.Weighted // guards the next two
	probed  time.Time
	err     error

	history
}

// NewHealth returns the health of a gateway that has just started.
func NewHealth(j *journal.Journal) *Health {
	return &Health{journal: j, probing: semaphore.NewWeighted(1)}
}

// ready says why a submission would not be taken now. A cluster that is down is no reason: its jobs are queued.
func (h *Health) ready(ctx context.Context) error {
	if h.Stopping.Load() {
		return errors.New("the gateway is stopping")
	}
	if err := h.probing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.probing.Release(1)
	if time.Since(h.probed) > probeLasts {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
		defer cancel()
		h.err = h.journal.Ready(ctx)
		h.probed = time.Now()
	}
	return h.err
}

func (a *API) readyz(w http.ResponseWriter, r *http.Request) {
	if err := a.Health.ready(r.Context()); err != nil {
		a.Log.Debug("not ready", "cause", err)
		http.Error(w, "not ready: the gateway is stopping, or cannot write to its journal",
			http.StatusServiceUnavailable)
		return
	}
	if err := a.Config.Login().Lapsed(); err != nil {
		a.Log.Debug("not ready", "cause", err)
		http.Error(w, "not ready: the gateway's Kerberos login has lapsed", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
