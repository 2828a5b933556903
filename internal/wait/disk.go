package wait

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// maxDiskCalls bounds the calls of [ForDisk] that are under way, since each holds a thread for as long as it hangs.
const maxDiskCalls = 256

// ErrNoAnswer is part of the error when [ForDisk] has given up.
var ErrNoAnswer = errors.New("no answer from the disk")

// diskCalls has the calls that are under way, by path. Threads belong to the process, and so does this.
var diskCalls = struct {
	sync.Mutex
	byPath map[string]*diskCall
}{byPath: map[string]*diskCall{}}

type diskCall struct {
	due  time.Time
	done chan struct{}
}

// ForDisk runs system calls that nothing can interrupt, as on a dead NFS mount, and leaves them behind when ctx ends or
// the timeout has passed. So work must share no variables with its caller.
//
// Calls for one path take turns, and fail at once while one is overdue. A path that hangs thus costs one goroutine,
// however often it is tried, and does not delay other paths.
func ForDisk[T any](ctx context.Context, path string, timeout time.Duration, work func() (T, error)) (T, error) {
	var result, none T
	var err error
	for {
		call, isOurs := takeTurn(path, timeout)
		if call == nil {
			return none, fmt.Errorf("%w: %d calls are waiting", ErrNoAnswer, maxDiskCalls)
		}
		if isOurs {
			go func() {
				defer endTurn(path, call)
				result, err = work()
			}()
		}
		select {
		case <-call.done:
			if isOurs {
				return result, err
			}
		case <-time.After(time.Until(call.due)):
			return none, fmt.Errorf("%w in time", ErrNoAnswer)
		case <-ctx.Done():
			return none, fmt.Errorf("%w: %w", ErrNoAnswer, ctx.Err())
		}
	}
}

// takeTurn returns the path's call, which is a new one if there was none. It returns nil if there are too many.
func takeTurn(path string, timeout time.Duration) (call *diskCall, isNew bool) {
	diskCalls.Lock()
	defer diskCalls.Unlock()
	if call = diskCalls.byPath[path]; call != nil || len(diskCalls.byPath) == maxDiskCalls {
		return call, false
	}
	call = &diskCall{due: time.Now().Add(timeout), done: make(chan struct{})}
	diskCalls.byPath[path] = call
	return call, true
}

func endTurn(path string, call *diskCall) {
	diskCalls.Lock()
	defer diskCalls.Unlock()
	delete(diskCalls.byPath, path)
	close(call.done)
}
