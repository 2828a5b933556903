package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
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
}

func (o Options) load() (*config.Config, error) {
	return config.Load(config.Flags{File: o.ConfigFile, Clusters: o.Clusters, Listen: o.Listen, State: o.State})
}

// Serve runs a gateway until ctx ends, and then answers its open calls before it returns.
func Serve(ctx context.Context, options Options) (err error) {
	settings, err := options.load()
	if err != nil {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", settings.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	records, err := journal.Open(ctx, settings.State)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	g := newGateway(settings, records, cmp.Or(options.Log, slog.Default()))

	// Clusters outlive the listener, since the calls that are being drained need them.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for _, c := range g.clusters {
		running.Go(func() { c.Run(background) })
		running.Go(func() { g.watch(background, c) })
	}
	running.Go(func() { g.prune(background) })
	return g.listen(ctx, listener)
}

func newGateway(settings *config.Config, records *journal.Journal, log *slog.Logger) *gateway {
	g := &gateway{
		config: settings, log: log, journal: records, rules: place.NewRules(settings),
		byName: map[string]*cluster.Cluster{}, clients: clientAdapters(settings),
	}
	options := cluster.Options{Catalog: settings.Catalog, User: settings.User, Log: log, IsOwnTimestamp: records.Minted}
	for _, c := range settings.Clusters {
		g.byName[c.Name] = cluster.New(c, options)
		g.clusters = append(g.clusters, g.byName[c.Name])
	}
	return g
}

// clientAdapters plans, for each dialect, for all the releases that speak it, less those ruled out by oldest_client.
func clientAdapters(settings *config.Config) map[hrpc.Dialect]*translators.Adapter {
	oldest, _ := settings.Catalog.Find(settings.OldestClient) // nil if it is not set
	adapters := map[hrpc.Dialect]*translators.Adapter{}
	for _, dialect := range []hrpc.Dialect{hrpc.IPC7, hrpc.IPC8, hrpc.IPC9Beta, hrpc.IPC9} {
		releases := cluster.ReleasesOf(dialect)
		if oldest != nil && cluster.DialectOf(oldest) == dialect {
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
