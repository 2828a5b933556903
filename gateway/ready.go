package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// readyLasts keeps probes, which anyone may send, from each costing a write.
	readyLasts   = 500 * time.Millisecond
	readyTimeout = 3 * time.Second
)

type readiness struct {
	stopping    atomic.Bool
	reloadFault atomic.Pointer[error]

	mu     sync.Mutex
	probed time.Time
	fault  error
}

// ready says why a submission would not be taken now. A cluster that is down is no reason: its jobs are queued.
func (s *server) ready(ctx context.Context) error {
	r := &s.readiness
	if r.stopping.Load() {
		return errors.New("the gateway is stopping")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.probed) > readyLasts {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
		defer cancel()
		r.fault = s.journal.Ready(ctx)
		r.probed = time.Now()
	}
	return r.fault
}

func (s *server) readyz(w http.ResponseWriter, r *http.Request) {
	if err := s.ready(r.Context()); err != nil {
		s.log.Debug("not ready", "cause", err)
		http.Error(w, "not ready: the gateway is stopping, or cannot write to its journal", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
