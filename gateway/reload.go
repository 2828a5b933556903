package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/forecast"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/wait"
)

func (s *server) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.options.Reload:
			err := s.reload(ctx, false)
			s.audit.Record(ctx, "reload by signal", err)
			if err == nil {
				s.logStranded(ctx)
			}
		}
	}
}

func (s *server) logStranded(ctx context.Context) {
	for _, line := range describeStranded(forecast.StrandedNow(ctx, s.current().planner)) {
		s.log.WarnContext(ctx, "the settings leave jobs with nowhere to go", "cause", line)
	}
}

// reload applies all of the settings as they now stand, or none.
func (s *server) reload(ctx context.Context, force bool) error {
	if err := s.reloading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.reloading.Release(1)
	err := s.loadAndApply(ctx, force)
	s.health.ReloadFailed.Store(err != nil)
	if err != nil {
		s.log.ErrorContext(ctx, "the settings were not reloaded", "cause", err)
	} else {
		s.log.InfoContext(ctx, "reloaded the settings")
	}
	return err
}

func (s *server) loadAndApply(ctx context.Context, force bool) error {
	before := s.current().config
	settings, err := config.Load(s.options.flags())
	switch {
	case err != nil:
		return err
	case s.stopped:
		return errors.New("the gateway is stopping")
	case settings.Listen != before.Listen || settings.State != before.State:
		return errors.New("`listen` and `state` change only with a restart")
	case saslOffer(settings) != saslOffer(before):
		//nolint:staticcheck // it begins with a name
		return errors.New("Kerberos is turned on or off, and its principal or protection changed, only with a restart")
	}
	// The same identity keeps its tickets, which the KDC may not be there to give again.
	earlier := before.Kerberos.Identity
	if earlier.Is(settings.Kerberos.Identity) {
		settings.Kerberos.Identity = earlier
	}
	if err := s.apply(ctx, settings, force); err != nil {
		return err
	}
	if settings.Kerberos.Identity != earlier {
		earlier.Close()
	}
	return nil
}

// saslOffer sums up what the RPC server offers its clients, which is fixed when it starts.
func saslOffer(c *config.Config) string {
	if !c.Kerberos.Required() {
		return ""
	}
	return c.Kerberos.Identity.String() + c.Kerberos.Levels.String()
}

// apply does all that can fail before it changes anything.
func (s *server) apply(ctx context.Context, settings *config.Config, force bool) error {
	token, err := adminToken(ctx, settings)
	if err != nil {
		return err
	}
	var auditFile io.WriteCloser
	if settings.AuditLog != "" {
		auditFile, err = os.OpenFile(settings.AuditLog, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			return fmt.Errorf("audit_log: %w", err)
		}
	}
	rules := place.NewRules(settings, s.options.Runtimes...)
	members, err := s.fleet.Apply(ctx, settings, rules, s.port, force)
	if err != nil {
		if auditFile != nil {
			_ = auditFile.Close() // nothing was written
		}
		return err
	}

	s.audit.Use(auditFile, s.log)
	s.inventory.SetLimit(settings.Migration.MaxRecurring)
	s.migrations.Configure(settings)
	s.memory.SetLimit(int64(settings.MaxMemory))
	g := s.newGeneration(settings, members, rules, token)
	s.queue.Configure(settings.Queue, settings.Retention, g.planner.Clusters(), g.planner)
	s.replies.Configure(settings.Cache.TTL, int64(settings.Cache.MaxBytes))
	s.generation.Store(g)
	s.stopLogin()
	s.stopLogin = wait.InBackground(ctx, settings.Login().Run)
	return nil
}
