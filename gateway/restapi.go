package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/web"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// restPatience is short, since HTTP clients give up soon and can try again.
const restPatience = 10 * time.Second

// resourceManager puts the RM's REST API on the handlers of the RPC side.
func (g *gateway) resourceManager() *web.RM {
	return &web.RM{Started: g.started, Release: schemas.Newest().String(), Caller: callerOf, Call: g.callForREST, ReadAtHome: g.readAtHome}
}

func (g *gateway) callForREST(r *http.Request, user auth.User, method string, request, reply proto.Message) (err error) {
	c := &call{
		method: method, request: yarn.Encode(request), user: user, address: r.RemoteAddr, dialect: hrpc.IPC9, client: newestClient(),
		patience: min(g.config.Queue.Hold, restPatience),
	}
	ctx, measured := g.telemetry.Serve(r.Context(), method, "REST")
	defer func() { finish(ctx, &measured, c, err) }()
	defer g.contain(method, &err)
	body, err := g.handle(ctx, c, handlers[method])
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(body, reply)
}

var newestClient = sync.OnceValue(func() *translators.Adapter { return translators.New(schemas.Newest()) })

// readAtHome reads a page of an application's own RM, for what only its REST API tells.
func (g *gateway) readAtHome(ctx context.Context, user auth.User, id yarn.AppID, path string, into any) error {
	t, err := g.locate(ctx, &call{method: yarn.GetApplicationReport, user: user, request: yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})})
	if err != nil || t.home == nil {
		return err
	}
	session, err := t.home.AwaitResponsive(ctx)
	if err != nil {
		return err
	}
	return session.ReadJSON(ctx, user, path, into)
}
