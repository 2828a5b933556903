package gateway

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/gateway/internal/httpapi"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// withForwardedPoll gives a test a connection that has had one reply to a poll, with the cache off.
func withForwardedPoll(t *testing.T, test func(*testing.T, context.Context, *fakerm.RM, *connection, hrpc.Call)) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rm))
		s := &server{health: httpapi.NewHealth(site.Journal), telemetry: &telemetry.Telemetry{}, log: gatewaytest.Log}
		s.replies = cache.NewReplies(0, 1<<20)
		defer s.replies.Close()
		useSettings(s, site)
		ann := auth.User{Name: "ann"}
		conn := &connection{server: s, socket: &countedConn{listener: &limitedListener{}}, client: ann}
		conn.adapter.Store(newestClient())

		record := journal.Application{Stage: journal.Saved, Cluster: "a", User: ann.Name}
		record.Last.State = yarnpb.YarnApplicationState_RUNNING
		id := site.Record(record)
		session := site.Members.Get("a").ResponsiveOrNil()
		gatewaytest.Check(t, session.Submit(site.Ctx, ann, yarn.Encode(gatewaytest.Submission(id))))
		rm.SetState(id.String(), "RUNNING")
		poll := hrpc.Call{
			Protocol: schemas.Newest().ClientProtocol(),
			Version:  1,
			Method:   yarn.GetApplicationReport,
			Body:     wire.AppendBytes(nil, 1, yarn.Encode(id.Proto())),
		}
		_, err := conn.serve(site.Ctx, new(poll))
		gatewaytest.Check(t, err)
		test(t, site.Ctx, rm, conn, poll)
	})
}

func TestOnlyTheSamePollIsForwardedTheShortWay(t *testing.T) {
	withForwardedPoll(t, func(t *testing.T, ctx context.Context, _ *fakerm.RM, conn *connection, poll hrpc.Call) {
		for name, change := range map[string]func(*hrpc.Call){
			"job":      func(c *hrpc.Call) { c.Body = wire.AppendBytes(nil, 1, yarn.Encode(yarn.AppID{}.Proto())) },
			"method":   func(c *hrpc.Call) { c.Method = yarn.ForceKillApplication },
			"protocol": func(c *hrpc.Call) { c.Protocol = "other" },
			"version":  func(c *hrpc.Call) { c.Version = 2 },
		} {
			other := poll
			change(&other)
			if reply, err := conn.forwardAgain(ctx, &other, conn.admit(ctx)); reply != nil || err != nil {
				t.Errorf("a call with another %s was forwarded as the poll", name)
			}
		}
		short, _ := conn.forwardAgain(ctx, &poll, conn.admit(ctx))
		conn.forwarded.Store(nil)
		long, err := conn.serve(ctx, &poll)
		if err != nil || short == nil || !bytes.Equal(short, long) {
			t.Errorf("the short way gives %q, and the long one %q and %v", short, long, err)
		}
	})
}

func TestAFailureOnTheShortWayIsThePollsFirstAttempt(t *testing.T) {
	for name, test := range map[string]struct {
		failure error
		calls   int
	}{
		"a refusal":   {yarn.Throw(yarn.Exception, "no"), 1},
		"a busy RM":   {&hrpc.Error{Class: hrpc.RetriableException, Message: "Server too busy"}, 2},
		"a lost call": {fakerm.ErrHangUp, 1},
	} {
		withForwardedPoll(t, func(t *testing.T, ctx context.Context, rm *fakerm.RM, conn *connection, poll hrpc.Call) {
			var asked []time.Time
			failOnce := func(_ context.Context, _ fakerm.Call, answer func() (native.Doc, error)) (native.Doc, error) {
				if asked = append(asked, time.Now()); len(asked) == 1 {
					return nil, test.failure
				}
				return answer()
			}
			rm.Intercept(poll.Method, failOnce)
			_, err := conn.serve(ctx, &poll)
			isHasty := len(asked) > 1 && asked[1].Equal(asked[0])
			if len(asked) != test.calls || isHasty || (err != nil) != (name == "a refusal") {
				t.Errorf("after %s, the RM was asked at %v, and the poll gave %v", name, asked, err)
			}
		})
	}
}
