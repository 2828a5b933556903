package gateway

import (
	"context"
	"log/slog"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

// A ClusterCheck is what [Check] found at one cluster.
type ClusterCheck struct {
	Name       string   `json:"name"`
	Fault      string   `json:"fault,omitempty"` // why the cluster cannot be used
	ActiveRM   string   `json:"active_rm,omitempty"`
	Release    string   `json:"release,omitempty"`
	DetectedBy string   `json:"detected_by,omitempty"`
	Schema     string   `json:"schema,omitempty"`
	Schedulers []string `json:"schedulers,omitempty"` // where its AMs are pointed
	Missing    []string `json:"missing,omitempty"`    // configured resources, without which it takes no job that needs them
	Warnings   []string `json:"warnings,omitempty"`
}

// Check reads the settings, and then connects to each cluster as a gateway would. It leaves the state alone,
// so it can run beside a gateway. The error is for the settings; a cluster's fault is in its entry.
func Check(ctx context.Context, options Options) ([]ClusterCheck, error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return nil, err
	}
	shared := cluster.Options{Log: slog.New(slog.DiscardHandler)}
	rules := place.NewRules(settings, options.Runtimes...)
	checks := make([]ClusterCheck, len(settings.Clusters))
	var probes sync.WaitGroup
	for i, c := range settings.Clusters {
		probes.Go(func() {
			check := &checks[i]
			check.Name, check.Warnings = c.Name, c.Warnings
			if err := cluster.New(settings, c, shared).Probe(ctx, func(s *cluster.Session) {
				profile := s.Profile()
				check.ActiveRM, check.Release, check.DetectedBy = s.Address, profile.Release, string(profile.Source)
				check.Schema, check.Warnings = profile.Adapter.Release().String(), append(profile.Warnings(), c.Warnings...)
				for _, rm := range profile.RMs {
					check.Schedulers = append(check.Schedulers, rm.Scheduler)
				}
			}); err != nil {
				check.Fault = err.Error()
			}
			newDepot(settings, c, rules).check(ctx, check)
		})
	}
	probes.Wait()
	return checks, nil
}
