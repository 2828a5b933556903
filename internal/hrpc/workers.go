package hrpc

import (
	"iter"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdleWorkers is far above the calls that a server answers at once, unless they wait for something.
	maxIdleWorkers = 64
	// scratchSize has room for a report.
	scratchSize = 4 << 10
	// A connection goes unread for one or two of handoffEvery while its reader answers a call.
	handoffEvery = 20 * time.Millisecond
)

// A worker is a coroutine on which readers serve their frames. So a reader's own stack stays at the smallest size,
// where one that has answered a poll takes four times that. Unlike a new goroutine, a coroutine wakes no other thread.
type worker struct {
	resume  func() (isReader, ok bool)
	stop    func()
	conn    *serverConn
	scratch []byte
}

func newWorker() *worker {
	w := &worker{scratch: make([]byte, 0, scratchSize)}
	w.resume, w.stop = iter.Pull(func(yield func(bool) bool) {
		for isWanted := true; isWanted; {
			isWanted = yield(w.conn.serveFrame(w.scratch))
		}
	})
	return w
}

type workers struct {
	mu    sync.Mutex
	idle  []*worker
	conns int
}

// serveFrame is [serverConn.serveFrame] on a worker.
func (p *workers) serveFrame(c *serverConn) (isReader bool) {
	w := p.take()
	w.conn = c
	isReader, _ = w.resume()
	w.conn = nil
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) < maxIdleWorkers {
		p.idle = append(p.idle, w)
	} else {
		w.stop()
	}
	return isReader
}

func (p *workers) take() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return newWorker()
	}
	w := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return w
}

// countConn is told when a connection begins, with 1, and when it ends, with -1. No worker outlives the last.
func (p *workers) countConn(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns += change
	if p.conns > 0 {
		return
	}
	for _, w := range p.idle {
		w.stop()
	}
	p.idle = nil
}

// handoffs starts a new reader for each connection whose reader is slow to answer a call. All share one timer, since
// setting one for each call would wake another thread.
type handoffs struct {
	mu        sync.Mutex
	answering []answering // the oldest first
	round     int
	isTiming  bool
}

type answering struct {
	call  *request
	conn  *serverConn
	round int
}

func (h *handoffs) begin(c *serverConn, r *request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answering = append(h.answering, answering{r, c, h.round})
	if !h.isTiming {
		h.isTiming = true
		time.AfterFunc(handoffEvery, h.replaceSlow)
	}
}

// end tells whether the goroutine that has answered is still its connection's reader.
func (h *handoffs) end(r *request) (isReader bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, a := range slices.Backward(h.answering) {
		if a.call == r {
			h.answering = slices.Delete(h.answering, i, i+1)
			return true
		}
	}
	return false
}

func (h *handoffs) replaceSlow() {
	h.mu.Lock()
	defer h.mu.Unlock()
	slow := 0
	for slow < len(h.answering) && h.answering[slow].round < h.round {
		go h.answering[slow].conn.readCalls()
		slow++
	}
	h.answering = slices.Delete(h.answering, 0, slow)
	h.round++
	if h.isTiming = len(h.answering) > 0; h.isTiming {
		time.AfterFunc(handoffEvery, h.replaceSlow)
	}
}
