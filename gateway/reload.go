package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

func (s *server) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.options.Reload:
			s.audit.record(ctx, "reload by signal", s.reload(ctx, false))
		}
	}
}

func (g *gateway) reloadByRequest(r *http.Request) (any, error) {
	var request api.Reload
	if r.ContentLength != 0 {
		if err := readJSON(r, &request); err != nil {
			return nil, err
		}
	}
	if err := g.reload(context.WithoutCancel(r.Context()), request.Force); err != nil {
		return nil, refuse(http.StatusConflict, "nothing was changed: %v", err)
	}
	return g.now().status(r)
}

// reload applies all of the settings as they now stand, or none.
func (s *server) reload(ctx context.Context, force bool) (err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	settings, err := config.Load(s.options.flags())
	switch before := s.now().config; {
	case err != nil:
	case s.unlink == nil:
		err = errors.New("the gateway is stopping")
	case settings.Listen != before.Listen || settings.State != before.State:
		err = errors.New("`listen` and `state` change only with a restart")
	case offerOf(settings) != offerOf(before):
		err = errors.New("Kerberos is turned on or off, and its principal or protection changed, only with a restart") //nolint:staticcheck // a name
	default:
		// The same identity keeps its tickets, which the KDC may not be there to give again.
		earlier := before.Kerberos.Identity
		if earlier.Is(settings.Kerberos.Identity) {
			settings.Kerberos.Identity = earlier
		}
		if err = s.apply(ctx, settings, force); err == nil && settings.Kerberos.Identity != earlier {
			earlier.Close()
		}
	}
	if s.readiness.reloadFault.Store(&err); err != nil {
		s.log.ErrorContext(ctx, "the settings were not reloaded", "cause", err)
	} else {
		s.log.InfoContext(ctx, "reloaded the settings")
	}
	return err
}

func offerOf(c *config.Config) string {
	if !c.Kerberos.Required() {
		return ""
	}
	return c.Kerberos.Identity.String() + c.Kerberos.Levels.String()
}

// apply does all that can fail before it changes anything.
func (s *server) apply(ctx context.Context, settings *config.Config, force bool) (err error) {
	g := &gateway{
		server: s, config: settings, rules: place.NewRules(settings, s.options.Runtimes...), clients: clientAdapters(settings),
		advertised: advertisedAddress(settings, s.port),
		byName:     map[string]*cluster.Cluster{}, keepers: map[string]*keeper{}, surveyors: map[string]*surveyor{}, depots: map[string]*depot{},
	}
	g.address = g.scheme() + g.advertised
	if err := g.checkAdvertised(); err != nil {
		return err
	}
	if g.adminToken, err = adminToken(ctx, settings); err != nil {
		return err
	}
	var auditFile io.WriteCloser
	if settings.AuditLog != "" {
		if auditFile, err = os.OpenFile(settings.AuditLog, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err != nil {
			return fmt.Errorf("audit_log: %w", err)
		}
	}
	if err = s.states.read(ctx, s.journal, settings.Clusters); err == nil {
		err = s.checkDropped(ctx, settings, force)
	}
	if err != nil {
		if auditFile != nil {
			_ = auditFile.Close()
		}
		return err
	}

	s.audit.open(auditFile, s.log)
	before := s.now()
	if before == nil {
		before = &gateway{retire: func() {}}
	}
	before.retire()
	var loops []func(context.Context)
	for _, c := range settings.Clusters {
		loops = append(loops, g.addCluster(ctx, c, before)...)
	}
	g.web, g.retire = g.routes(), inBackground(ctx, loops...)
	s.current.Store(g)
	s.queue.Configure(settings, g.clusters)
	s.replies.Configure(settings.Cache.TTL, int64(settings.Cache.MaxBytes))
	for name, unlink := range s.unlink {
		if g.byName[name] == nil {
			unlink()
			delete(s.unlink, name)
		}
	}
	return nil
}

// addCluster keeps the connections and the knowledge of a cluster that was there before. It returns the loops that keep that fresh.
func (g *gateway) addCluster(ctx context.Context, settings config.Cluster, before *gateway) []func(context.Context) {
	name := settings.Name
	c := before.byName[name]
	if c == nil {
		c = cluster.New(g.config, settings, cluster.Options{
			Log: g.log, Telemetry: g.telemetry, IsOwnTimestamp: g.journal.Minted, Memory: rmNotes{g.server},
		})
		g.unlink[name] = inBackground(ctx, c.Run, func(ctx context.Context) { g.noteLimits(ctx, c) })
	} else {
		c.Reconfigure(g.config, settings)
	}
	k, s, d := g.newKeeper(ctx, c, settings, before.keepers[name]), newSurveyor(c, g.rules, g.config.User), newDepot(g.config, settings, g.rules)
	if before.byName[name] != nil {
		s.succeed(before.surveyors[name])
		d.latest.Store(before.depots[name].latest.Load())
	}
	g.clusters, g.byName[name], g.keepers[name], g.surveyors[name], g.depots[name] = append(g.clusters, c), c, k, s, d
	for _, warning := range settings.Warnings {
		g.log.Warn(warning, "cluster", name)
	}
	return []func(context.Context){
		func(ctx context.Context) { g.keepSnapshot(ctx, k) },
		func(ctx context.Context) { s.run(ctx, g.log, func(host string) { g.logUnreachable(settings, host) }) },
		func(ctx context.Context) { g.tend(ctx, d) },
	}
}

func (s *server) stop() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if g := s.now(); g != nil {
		g.retire()
		defer g.config.Kerberos.Identity.Close()
	}
	for _, unlink := range s.unlink {
		unlink()
	}
	s.unlink = nil
	s.audit.open(nil, s.log)
}
