// Package submission knows what a submitApplication call means. It decodes a job, chooses the clusters that may run
// it, and edits it for the one that the queue picks.
package submission

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/gateway/internal/staging"
	"github.com/yarngate/yarngate/gateway/internal/tokens"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// A Planner works under one version of the settings. It is the queue's [queue.Planner].
type Planner struct {
	Config    *config.Config
	Members   *fleet.Set
	Rules     *place.Rules
	Tokens    *tokens.Store
	Journal   *journal.Journal
	Downloads *staging.Downloads
	Log       *slog.Logger
	// These two may be nil.
	Migrations *migration.Store
	Inventory  *recurring.Inventory
	// Port is the one that the gateway listens on.
	Port string
	// Clients has the adapter for a client of which only the dialect is known.
	Clients map[hrpc.Dialect]func() *translators.Adapter
}

// Load goes by the dialect and the body alone, and not by what the client's other calls have shown of its release.
// So a job means the same when it is read back from the journal.
func (p *Planner) Load(user auth.User, dialect hrpc.Dialect, body []byte) (queue.Job, error) {
	adapter := p.Clients[dialect]
	if adapter == nil {
		return nil, fmt.Errorf("its stored submission is in the unknown dialect %d", dialect)
	}
	_, request, client, err := adapter().ReadRequest(yarn.SubmitApplication, body)
	if err != nil {
		return nil, err
	}
	job, err := p.Parse(user, client.Release(), request)
	if err != nil {
		return nil, err
	}
	return job, nil
}

// Score ranks one of the members, with the weight of the cluster called as.
func (p *Planner) Score(cluster, as string, waiting int) float64 {
	return p.Rules.Score(as, p.Members.Get(cluster).Inventory(), waiting)
}

// Changed is [fleet.Set.Changed].
func (p *Planner) Changed() <-chan struct{} { return p.Members.Changed() }

// Clusters returns the members as the queue sees them.
func (p *Planner) Clusters() (clusters []queue.Cluster) {
	for _, m := range p.Members.All() {
		clusters = append(clusters, liveCluster{m})
	}
	return clusters
}

// A liveCluster gives the queue sessions as its RMs.
type liveCluster struct{ *fleet.Member }

func (c liveCluster) Name() string { return c.Member.Name }

func (c liveCluster) RM() queue.RM {
	if session := c.ResponsiveOrNil(); session != nil {
		return session
	}
	return nil
}

func (c liveCluster) AwaitRM(ctx context.Context) (queue.RM, error) {
	session, err := c.AwaitResponsive(ctx)
	if err != nil {
		return nil, err
	}
	return session, nil
}
