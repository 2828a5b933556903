package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/telemetry"
)

// An auditLog has a line for everything that changes something, or that tried to.
type auditLog struct {
	mu   sync.RWMutex
	file io.WriteCloser // nil if the lines go to the main log
	log  *slog.Logger
}

// open closes the file before, which lets a reload follow its rotation.
func (a *auditLog) open(file io.WriteCloser, main *slog.Logger) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file != nil {
		_ = a.file.Close() // every line was written as it came
	}
	if a.file, a.log = file, slog.New(unfiltered{main.Handler()}); file != nil {
		a.log = telemetry.WithTraceIDs(slog.New(slog.NewJSONHandler(witnessed{file, main}, nil)))
	}
}

// unfiltered keeps a quiet log level from silencing the audit.
type unfiltered struct{ slog.Handler }

func (unfiltered) Enabled(context.Context, slog.Level) bool { return true }

// witnessed puts a line that the file does not take into the main log.
type witnessed struct {
	io.Writer
	main *slog.Logger
}

func (w witnessed) Write(line []byte) (int, error) {
	n, err := w.Writer.Write(line)
	if err != nil {
		w.main.Error("cannot write to the audit log", "cause", err, "line", string(line))
	}
	return n, err
}

func (a *auditLog) record(ctx context.Context, action string, err error, details ...any) {
	details = append([]any{"action", action, "ok", err == nil}, details...)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		details = append(details, "cause", fmt.Sprintf("%.500s", cause))
	}
	a.mu.RLock()
	defer a.mu.RUnlock()
	a.log.InfoContext(ctx, "audit", details...)
}

func (a *auditLog) call(ctx context.Context, c *call, err error) {
	details := []any{"user", c.user.Name, "client", c.address}
	if c.user.Real != "" {
		details = append(details, "real_user", c.user.Real)
	}
	if id := c.application(); id != "" {
		details = append(details, "application", id)
	}
	a.record(ctx, c.method, err, details...)
}
