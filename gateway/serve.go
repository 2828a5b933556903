package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/schemas"
)

// Options says where a gateway's settings come from. Give ConfigFile or Clusters.
type Options struct {
	ConfigFile string
	Clusters   []string // each is [NAME=] and a web address, a conf folder or HOST:PORT; commas part several addresses
	Listen     string   // overrides the file
	Advertise  string   // overrides the file
	State      string   // overrides the file
	// Force lets the gateway start without a cluster that still has unfinished jobs.
	Force bool
	// Reload, if set, has the settings read again for each value that it gives.
	Reload  <-chan os.Signal
	Version string // for the status page and telemetry
	Log     *slog.Logger
	// Runtimes are pluggable container runtimes, tried after those of the file. A cluster allows one by its name.
	Runtimes []launch.Runtime
}

func (o Options) flags() config.Flags {
	return config.Flags{File: o.ConfigFile, Clusters: o.Clusters, Listen: o.Listen, Advertise: o.Advertise, State: o.State}
}

// A server is what lasts through reloads.
type server struct {
	options   Options
	started   time.Time
	port      string
	log       *slog.Logger
	telemetry *telemetry.Telemetry
	journal   *journal.Journal
	queue     *queue.Queue
	memo      *cache.Memo
	replies   *cache.Replies

	audit      auditLog
	rates      rateLimiter
	states     clusterStates
	oldClients oldClients
	history    history
	readiness  readiness
	calls      atomic.Int64
	shelf      *shelf

	reloading sync.Mutex
	current   atomic.Pointer[gateway]
	unlink    map[string]func() // ends the connection to each cluster; nil once the server has stopped
}

func (s *server) now() *gateway { return s.current.Load() }

// Serve runs a gateway until ctx ends, and then answers its open calls before it returns.
func Serve(ctx context.Context, options Options) (err error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return err
	}
	listener, err := network.Listen(ctx, settings.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	s := &server{options: options, started: time.Now(), log: telemetry.WithTraceIDs(cmp.Or(options.Log, slog.Default())), unlink: map[string]func(){}}
	_, s.port, _ = net.SplitHostPort(listener.Addr().String())
	s.shelf = newShelf(settings.State)
	if s.telemetry, err = telemetry.New(ctx, options.Version, s.log); err != nil {
		return err
	}
	defer s.telemetry.Close()
	if s.journal, err = journal.Open(ctx, settings.State, s.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.journal.Close()) }()
	s.memo, s.replies = cache.NewMemo(), cache.NewReplies(settings.Cache.TTL, int64(settings.Cache.MaxBytes))
	defer s.memo.Close()
	defer s.replies.Close()
	s.queue = s.newQueue()

	// The listener stops first, then the queue, then the clusters: each needs the next while it drains.
	defer s.stop()
	if err := s.apply(ctx, settings, options.Force); err != nil {
		return err
	}
	if err := s.observe(); err != nil {
		return err
	}
	defer inBackground(ctx, s.queue.Run)()
	defer inBackground(ctx, s.followStates, s.keepOldClients, s.keepHistory, s.reloadOnSignal)()
	return s.listen(ctx, listener)
}

// newQueue gives the queue whichever settings are current when it asks.
func (s *server) newQueue() *queue.Queue {
	return queue.New(queue.Options{
		Journal: s.journal, Telemetry: s.telemetry, Log: s.log,
		Read: func(dialect hrpc.Dialect, body []byte) ([]byte, *schemas.Release, error) {
			return s.now().readStored(dialect, body)
		},
		Place: func(ctx context.Context, r *queue.Request) (*queue.Placement, error) { return s.now().place(ctx, r) },
		Score: func(cluster string, waiting int) float64 { return s.now().score(cluster, waiting) },
		Fit: func(ctx context.Context, r *queue.Request, home *cluster.Session) (*queue.Fitted, error) {
			return s.now().fit(ctx, r, home)
		},
	})
}

// inBackground starts loops, which outlive ctx, and returns the function that ends them and waits for them.
func inBackground(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
