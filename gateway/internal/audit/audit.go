// Package audit records who does what: the audit log, and the list of users who still run old clients.
package audit

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/telemetry"
)

// A Log has a line for everything that changes something, or that tried to.
type Log struct {
	mu   sync.RWMutex
	file io.WriteCloser // nil if the lines go to the main log
	log  *slog.Logger
}

// Use sends the lines to a file, or to the main log if that is nil. It closes the file before, which lets a reload
// follow the file's rotation.
func (l *Log) Use(file io.WriteCloser, main *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close() // every line was written as it came
	}
	l.file = file
	l.log = slog.New(unfiltered{main.Handler()})
	if file != nil {
		l.log = telemetry.WithTraceIDs(slog.New(slog.NewJSONHandler(fallbackWriter{file, main}, nil)))
	}
}

// Record writes a line. err is the action's outcome, and details are keys and values as slog takes them.
func (l *Log) Record(ctx context.Context, action string, err error, details ...any) {
	details = append([]any{"action", action, "ok", err == nil}, details...)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n") // an RM's exception goes on with a stack trace
		details = append(details, "cause", fmt.Sprintf("%.500s", cause))
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	l.log.InfoContext(ctx, "audit", details...)
}

// unfiltered keeps a quiet log level from silencing the audit.
type unfiltered struct{ slog.Handler }

func (unfiltered) Enabled(context.Context, slog.Level) bool { return true }

// A fallbackWriter puts a line that the file does not take into the main log.
type fallbackWriter struct {
	io.Writer
	main *slog.Logger
}

func (w fallbackWriter) Write(line []byte) (int, error) {
	n, err := w.Writer.Write(line)
	if err != nil {
		w.main.Error("cannot write to the audit log", "cause", err, "line", string(line))
	}
	return n, err
}
