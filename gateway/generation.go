package gateway

import (
	"context"
	"net/http"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/httpapi"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/rmrest"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/gateway/internal/tokens"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/translators"
)

// A generation is the parts of the server that work under one version of its settings. It is never changed:
// a reload makes another.
type generation struct {
	config   *config.Config
	clients  map[hrpc.Dialect]func() *translators.Adapter
	members  *fleet.Set
	tokens   *tokens.Store
	planner  *submission.Planner
	clientRM *clientrm.Service
	api      *httpapi.API
	web      http.Handler
}

func (s *server) newGeneration(
	settings *config.Config, members *fleet.Set, rules *place.Rules, adminToken string,
) *generation {
	g := &generation{
		config:  settings,
		clients: clientAdapters(settings),
		members: members,
		tokens:  tokens.NewStore(s.journal, &settings.Kerberos, members),
	}
	g.planner = &submission.Planner{
		Config:     settings,
		Members:    members,
		Rules:      rules,
		Tokens:     g.tokens,
		Journal:    s.journal,
		Downloads:  s.downloads,
		Log:        s.log,
		Migrations: s.migrations,
		Inventory:  s.inventory,
		Port:       s.port,
		Clients:    g.clients,
	}
	scheme := "http://"
	if settings.TLS.Cert != "" {
		scheme = "https://"
	}
	g.clientRM = &clientrm.Service{
		Config:     settings,
		Members:    members,
		Journal:    s.journal,
		Queue:      s.queue,
		Planner:    g.planner,
		Tokens:     g.tokens,
		Replies:    s.replies,
		Log:        s.log,
		ProxyURL:   scheme + members.Advertised + rmrest.ProxyPath,
		Changeover: new(clientrm.Changeover),
	}
	if last := s.current(); last != nil && len(last.members.All()) == 1 {
		g.clientRM.Changeover = last.clientRM.Changeover
	}
	g.api = &httpapi.API{
		Config:     settings,
		AdminToken: adminToken,
		Version:    s.options.Version,
		Members:    members,
		Journal:    s.journal,
		Queue:      s.queue,
		Planner:    g.planner,
		Migrations: s.migrations,
		ClientRM:   g.clientRM,
		RM: &rmrest.RM{
			Started: s.started, Members: members, ClientRM: g.clientRM, Call: s.serveREST, Pass: s.passREST,
		},
		Tokens:     g.tokens,
		Downloads:  s.downloads,
		Memory:     s.memory,
		Memo:       s.memo,
		Replies:    s.replies,
		Health:     s.health,
		OldClients: &s.oldClients,
		Audit:      &s.audit,
		Telemetry:  s.telemetry,
		Log:        s.log,
		Reload: func(ctx context.Context, force bool) (*httpapi.API, error) {
			err := s.reload(ctx, force)
			return s.current().api, err
		},
	}
	g.web = g.api.Handler()
	return g
}
