// Package gateway is yarngate's server: one endpoint for YARN clients of any release, in front of clusters of any
// release. [Serve] runs it.
//
// The package itself only wires the parts together, and takes a call through its life, which this file shows.
package gateway

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

const (
	// alphaMaxHold is long because an alpha client tries nothing twice: waiting is all that it can survive.
	alphaMaxHold = time.Hour
	// restMaxHold is short, since HTTP clients give up soon and can try again.
	restMaxHold = 10 * time.Second
)

// A connection is one client's. What its calls reveal of its release narrows its adapter.
type connection struct {
	server    *server
	socket    *countedConn
	client    auth.User // under the names that it gave
	login     hrpc.Method
	dialect   hrpc.Dialect
	address   string
	adapter   atomic.Pointer[translators.Adapter]
	admission atomic.Pointer[fleet.Admission]
	forwarded atomic.Pointer[forwardedPoll]
}

// serve takes a call from the client's release to the newest schema, through its handler, and back.
// A check that is added here or in [server.handle] belongs in the short ways of repeat.go too.
func (conn *connection) serve(ctx context.Context, rpc *hrpc.Call) (reply []byte, err error) {
	s := conn.server
	conn.socket.countCall(1)
	defer conn.socket.countCall(-1)
	began := time.Now()
	client := conn.adapter.Load()
	admission := conn.admit(ctx)
	ctx, measured := s.telemetry.Serve(underCaller(ctx, rpc), labelOf(client, rpc.Method), conn.dialect.String())
	defer func() { measured.Finish(ctx, err) }()
	defer clientrm.RecoverPanic(s.log, rpc.Method, &err)
	var failure error
	if !measured.IsRecording() {
		if reply, failure = conn.forwardAgain(ctx, rpc, admission); reply != nil {
			s.health.Calls.Add(1)
			rpc.IsSpent = true
			return reply, nil
		}
	}

	c := spentCalls.Get().(*clientrm.Call)
	defer recycle(c, rpc)
	*c = clientrm.Call{
		Body:         rpc.Body,
		User:         admission.User,
		Login:        conn.login,
		Dialect:      conn.dialect,
		Address:      conn.address,
		Began:        began,
		Memory:       rpc.Memory,
		Scratch:      rpc.Scratch,
		FirstFailure: failure,
	}
	defer describeCall(measured.Span, c)
	if err := checkProtocol(rpc, client); err != nil {
		return nil, err
	}
	if err := readRequest(ctx, c, client, rpc.Method); err != nil {
		return nil, err
	}
	if c.Client != client {
		conn.adapter.CompareAndSwap(client, c.Client)
	}
	reply, err = s.handle(ctx, c, admission, s.maxHold(client))
	if err != nil || c.Untranslated {
		return reply, err
	}
	reply, err = writeReply(ctx, c, reply)
	if err == nil {
		conn.expectRepeat(c, rpc, reply)
	}
	return reply, err
}

var spentCalls = sync.Pool{New: func() any { return new(clientrm.Call) }}

func recycle(c *clientrm.Call, rpc *hrpc.Call) {
	if rpc.IsSpent = c.IsSpent(); rpc.IsSpent {
		*c = clientrm.Call{}
		spentCalls.Put(c)
	}
}

// serveREST is serve for a call that the RM's REST API makes, in the newest schema.
func (s *server) serveREST(r *http.Request, user auth.User, method string, request []byte) (_ []byte, err error) {
	c := &clientrm.Call{
		Method:  method,
		Request: request,
		Body:    request,
		User:    user,
		Dialect: hrpc.IPC9,
		Address: r.RemoteAddr,
		Client:  newestClient(),
		Began:   time.Now(),
		Memory:  budget.Of(r.Context()),
	}
	ctx, measured := s.telemetry.Serve(r.Context(), method, "REST")
	defer func() { finishMeasuring(ctx, &measured, c, err) }()
	defer clientrm.RecoverPanic(s.log, method, &err)
	admission := s.current().members.Admit(ctx, user, nil)
	return s.handle(ctx, c, admission, min(s.maxHold(c.Client), restMaxHold))
}

// passREST is serveREST for a read that is passed on to the RMs' web servers. It counts as a call of method.
func (s *server) passREST(r *http.Request, user auth.User, method string, read func() error) (err error) {
	c := &clientrm.Call{Method: method, User: user, Address: r.RemoteAddr}
	ctx, measured := s.telemetry.Serve(r.Context(), method, "REST")
	defer func() { finishMeasuring(ctx, &measured, c, err) }()
	s.health.Calls.Add(1)
	maxHold := min(s.maxHold(newestClient()), restMaxHold)
	if err = s.rates.admit(ctx, user.Short(), s.current().config.RateLimit, maxHold); err == nil {
		err = read()
	}
	if auth.IsRefusal(err) {
		s.auditCall(ctx, c, err)
	}
	return err
}

// maxHold is how long a client's call may go unanswered while what it needs is unavailable.
func (s *server) maxHold(client *translators.Adapter) time.Duration {
	hold := s.current().config.Queue.Hold
	if !client.Release().Has(schemas.Retries) {
		return max(hold, alphaMaxHold)
	}
	return hold
}

// handle is the part of a call's life that RPC and the REST API share.
func (s *server) handle(
	ctx context.Context, c *clientrm.Call, admission *fleet.Admission, maxHold time.Duration,
) (reply []byte, err error) {
	s.health.Calls.Add(1)
	c.Until = c.Began.Add(maxHold)
	if err = s.rates.admit(ctx, c.User.Short(), s.current().config.RateLimit, maxHold); err == nil {
		reply, err = s.retryWhileUnavailable(ctx, c, admission)
	}
	if !yarn.OnlyReads(c.Method) {
		s.replies.Forget(c.User.Short()) // so that the client sees at once what it has changed
	}
	if !yarn.OnlyReads(c.Method) || err != nil && auth.IsRefusal(err) {
		s.auditCall(ctx, c, err)
	}
	return reply, err
}

// retryWhileUnavailable makes a restart or a failover, to the client, only a slow call. When the call's time is up,
// the client is told to try again. Each attempt runs under the settings and the rules that are current when it begins.
func (s *server) retryWhileUnavailable(
	ctx context.Context, c *clientrm.Call, admission *fleet.Admission,
) ([]byte, error) {
	backoff := wait.Backoff{First: 50 * time.Millisecond, Max: time.Second}
	for {
		reply, err := s.current().clientRM.Handle(ctx, c, admission)
		if err == nil || !yarn.IsRetriable(err) {
			return reply, err
		}
		c.Memory.Release()
		left := time.Until(c.Until)
		if left <= 0 || !wait.For(ctx, min(backoff.Next(), left)) {
			return nil, err
		}
		admission = s.current().members.Admit(ctx, c.User, admission)
	}
}

func (s *server) auditCall(ctx context.Context, c *clientrm.Call, err error) {
	details := describeCaller(c.User, c.Address)
	if id, found := c.Application(); found {
		details = append(details, "application", id.String())
	}
	s.audit.Record(ctx, c.Method, err, details...)
}
