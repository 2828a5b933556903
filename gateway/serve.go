package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/audit"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/httpapi"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/gateway/internal/staging"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/wait"
)

// Options says where a gateway's settings come from. Give ConfigFile or Clusters.
type Options struct {
	ConfigFile string
	// Each of Clusters is [NAME=] and a web address, a conf folder or HOST:PORT. Commas separate several addresses.
	Clusters  []string
	Listen    string // overrides the file
	Advertise string // overrides the file
	State     string // overrides the file
	// Force lets the gateway start without a cluster that still has unfinished jobs.
	Force bool
	// Reload, if set, has the settings read again for each value that it gives.
	Reload <-chan os.Signal
	// Ready, if set, is called once the gateway serves.
	Ready   func()
	Version string // for the console and telemetry
	Log     *slog.Logger
	// Runtimes are pluggable container runtimes, tried after those of the file. A cluster allows one by its name.
	Runtimes []launch.Runtime
}

func (o Options) flags() config.Flags {
	return config.Flags{
		File:      o.ConfigFile,
		Clusters:  o.Clusters,
		Listen:    o.Listen,
		Advertise: o.Advertise,
		State:     o.State,
	}
}

// A server is what lasts through reloads.
type server struct {
	options Options
	started time.Time
	port    string
	log     *slog.Logger

	telemetry  *telemetry.Telemetry
	journal    *journal.Journal
	fleet      *fleet.Fleet
	queue      *queue.Queue
	inventory  *recurring.Inventory
	migrations *migration.Store
	memory     *budget.Budget
	memo       *cache.Memo
	replies    *cache.Replies
	downloads  *staging.Downloads
	health     *httpapi.Health
	audit      audit.Log
	oldClients audit.OldClients
	rates      rateLimiter

	generation atomic.Pointer[generation]
	reloading  *semaphore.Weighted // guards the fleet, and the next two
	stopLogin  func()
	stopped    bool
}

func (s *server) current() *generation { return s.generation.Load() }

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
	s := &server{
		options:   options,
		started:   time.Now(),
		log:       telemetry.WithTraceIDs(cmp.Or(options.Log, slog.Default())),
		memory:    budget.New(int64(settings.MaxMemory)),
		downloads: staging.NewDownloads(staging.Installed(), settings.State),
		reloading: semaphore.NewWeighted(1),
		stopLogin: func() {},
	}
	_, s.port, _ = net.SplitHostPort(listener.Addr().String())
	if s.telemetry, err = telemetry.New(ctx, options.Version, s.log); err != nil {
		return err
	}
	defer s.telemetry.Close()
	if s.journal, err = journal.Open(ctx, settings.State, s.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.journal.Close()) }()
	s.inventory = recurring.NewInventory(s.journal, s.log)
	if s.migrations, err = migration.Open(ctx, s.journal, &s.audit, s.log); err != nil {
		return err
	}
	s.memo = cache.NewMemo()
	defer s.memo.Close()
	s.replies = cache.NewReplies(settings.Cache.TTL, int64(settings.Cache.MaxBytes))
	defer s.replies.Close()
	s.health = httpapi.NewHealth(s.journal)
	s.queue = queue.New(s.journal, s.telemetry, s.log)
	s.fleet = fleet.NewFleet(s.journal, s.telemetry, s.log, staging.Installed())

	// The listener stops first, then the queue, then the clusters: each needs the next while it drains.
	defer s.stop(ctx)
	if err := s.apply(ctx, settings, options.Force); err != nil {
		return err
	}
	if err := s.registerMetrics(); err != nil {
		return err
	}
	stopInventory := wait.InBackground(ctx, func(ctx context.Context) { s.inventory.Run(ctx, s.queue.Leading) })
	defer stopInventory()
	stopQueue := wait.InBackground(ctx, s.queue.Run)
	defer stopQueue()
	stopLoops := wait.InBackground(ctx,
		s.reloadOnSignal,
		s.journal.KeepCatalog,
		s.migrations.Follow,
		func(ctx context.Context) { s.placeAgainAt(ctx, s.migrations.Changed) },
		func(ctx context.Context) { s.placeAgainAt(ctx, s.fleet.StateChanged) },
		func(ctx context.Context) { s.migrations.Steer(ctx, s.inventory.Changed, s.queue.Leading) },
		func(ctx context.Context) { s.migrations.Notify(ctx, s.queue.Leading) },
		func(ctx context.Context) { s.oldClients.Run(ctx, s.journal) },
		func(ctx context.Context) { s.health.Sample(ctx, func() *httpapi.API { return s.current().api }) },
	)
	defer stopLoops()
	return s.listen(ctx, listener)
}

// placeAgainAt has the jobs that wait placed again at each change of something.
func (s *server) placeAgainAt(ctx context.Context, nextChange func() <-chan struct{}) {
	for changed := nextChange(); wait.ForChange(ctx, changed, wait.Forever); {
		changed = nextChange()
		s.queue.PlaceAgain()
	}
}

func (s *server) stop(ctx context.Context) {
	_ = s.reloading.Acquire(context.WithoutCancel(ctx), 1) // with that context, it cannot fail
	defer s.reloading.Release(1)
	s.stopped = true
	s.fleet.Close()
	s.stopLogin()
	if g := s.current(); g != nil {
		g.config.Kerberos.Identity.Close()
	}
	s.audit.Use(nil, s.log)
}
