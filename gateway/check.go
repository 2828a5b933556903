package gateway

import (
	"context"
	"log/slog"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
)

// A ClusterCheck is what [Check] found at one cluster.
type ClusterCheck struct {
	Name       string   `json:"name"`
	Fault      string   `json:"fault,omitempty"` // why the cluster cannot be used; the rest is then empty
	ActiveRM   string   `json:"active_rm,omitempty"`
	Release    string   `json:"release,omitempty"`
	DetectedBy string   `json:"detected_by,omitempty"`
	Schema     string   `json:"schema,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

// Check reads the settings, and then connects to each cluster as a gateway would. It leaves the state alone,
// so it can run beside a gateway. The error is for the settings; a cluster's fault is in its entry.
func Check(ctx context.Context, options Options) ([]ClusterCheck, error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return nil, err
	}
	shared := cluster.Options{Catalog: settings.Catalog, User: settings.User, Log: slog.New(slog.DiscardHandler)}
	checks := make([]ClusterCheck, len(settings.Clusters))
	var probes sync.WaitGroup
	for i, c := range settings.Clusters {
		probes.Go(func() {
			address, profile, err := cluster.New(c, shared).Probe(ctx)
			if err != nil {
				checks[i] = ClusterCheck{Name: c.Name, Fault: err.Error()}
				return
			}
			checks[i] = ClusterCheck{
				Name: c.Name, ActiveRM: address, Release: profile.Release, DetectedBy: string(profile.Source),
				Schema: profile.Adapter.Release().String(), Warnings: append(profile.Warnings(), c.Warnings...),
			}
		})
	}
	probes.Wait()
	return checks, nil
}
