package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/dialects"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

// Options says where a gateway's settings come from. Give ConfigFile or Clusters.
type Options struct {
	ConfigFile string
	Clusters   []string // each is [NAME=]HOST:PORT, with more addresses after commas for HA
	Listen     string   // overrides the file
	State      string   // overrides the file
	Log        *slog.Logger
	// Runtimes are pluggable container runtimes, tried after those of the file. A cluster allows one by its name.
	Runtimes []launch.Runtime
}

func (o Options) flags() config.Flags {
	return config.Flags{File: o.ConfigFile, Clusters: o.Clusters, Listen: o.Listen, State: o.State}
}

// Serve runs a gateway until ctx ends, and then answers its open calls before it returns.
func Serve(ctx context.Context, options Options) (err error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	log := cmp.Or(options.Log, slog.Default())
	records, err := journal.Open(ctx, settings.State, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	g := newGateway(ctx, settings, records, log, options.Runtimes)
	defer g.memo.Close()
	if settings.Cache.TTL > 0 {
		g.replies = cache.NewReplies(settings.Cache.TTL, int64(settings.Cache.MaxBytes))
		defer g.replies.Close()
	}
	if g.adminToken, err = adminToken(ctx, settings); err != nil {
		return err
	}

	// The listener stops first, then the queue, then the clusters: each needs the next while it drains.
	for _, c := range g.clusters {
		defer inBackground(ctx, c.Run)()
		defer inBackground(ctx, func(ctx context.Context) { g.noteLimits(ctx, c) })()
		defer inBackground(ctx, func(ctx context.Context) { g.keepSnapshot(ctx, g.keepers[c.Name]) })()
		defer inBackground(ctx, func(ctx context.Context) { g.surveyors[c.Name].run(ctx, log) })()
		defer inBackground(ctx, func(ctx context.Context) { g.tend(ctx, g.depots[c.Name]) })()
	}
	defer inBackground(ctx, g.queue.Run)()
	return g.listen(ctx, listener)
}

// inBackground starts run, which outlives ctx, and returns the function that ends it and waits for it.
func inBackground(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func newGateway(ctx context.Context, settings *config.Config, records *journal.Journal, log *slog.Logger, runtimes []launch.Runtime) *gateway {
	g := &gateway{
		config: settings, log: log, journal: records, rules: place.NewRules(settings, runtimes...),
		byName: map[string]*cluster.Cluster{}, clients: clientAdapters(settings),
		keepers: map[string]*keeper{}, surveyors: map[string]*surveyor{}, depots: map[string]*depot{}, memo: cache.NewMemo(),
	}
	options := cluster.Options{Catalog: settings.Catalog, User: settings.User, Log: log, IsOwnTimestamp: records.Minted}
	for _, c := range settings.Clusters {
		g.byName[c.Name] = cluster.New(c, options)
		g.clusters = append(g.clusters, g.byName[c.Name])
		g.keepers[c.Name] = g.newKeeper(ctx, g.byName[c.Name], c)
		g.surveyors[c.Name], g.depots[c.Name] = newSurveyor(g.byName[c.Name], g.rules, settings.User), newDepot(settings, c, g.rules)
		for _, warning := range c.Warnings {
			log.Warn(warning, "cluster", c.Name)
		}
	}
	g.queue = queue.New(queue.Options{
		Config: settings, Journal: records, Clusters: g.clusters, Log: log, Read: g.readStored, Place: g.place, Score: g.score, Fit: g.fit,
	})
	return g
}

// clientAdapters plans, for each dialect, for all the releases that speak it, less those ruled out by oldest_client.
func clientAdapters(settings *config.Config) map[hrpc.Dialect]*translators.Adapter {
	oldest, _ := settings.Catalog.Find(settings.OldestClient) // nil if it is not set
	adapters := map[hrpc.Dialect]*translators.Adapter{}
	for _, dialect := range []hrpc.Dialect{hrpc.IPC7, hrpc.IPC8, hrpc.IPC9Beta, hrpc.IPC9} {
		releases := dialects.Releases(dialect)
		if oldest != nil && dialects.Of(oldest) == dialect {
			// Among the alphas, numbers differ from build to build, so a vendor's schema must stand alone.
			later := slices.DeleteFunc(releases, func(r *schemas.Release) bool {
				return r.Compare(oldest) <= 0 || oldest.Imported() && oldest.Alpha()
			})
			releases = append([]*schemas.Release{oldest}, later...)
		}
		adapters[dialect] = translators.New(releases...)
	}
	return adapters
}
