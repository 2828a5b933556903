package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// A destination is where the AM meant a connection to go.
type destination struct {
	address string
	node    *yarnpb.NodeId // by the token that it sent; nil for the scheduler, and for an alpha, which sends none
}

// serve answers a connection that the AM meant for the scheduler or for a NodeManager at target.
func (r *relay) serve(ctx context.Context, conn net.Conn, target string) error {
	to := destination{address: target}
	login := func(identifier []byte) ([]byte, string, string, error) {
		if r.realToken != nil && bytes.Equal(identifier, r.realToken.GetIdentifier()) {
			return r.realToken.GetPassword(), "am", "", nil
		}
		to.node = r.containers.nodeOfToken(identifier)
		return r.password, "am", "", nil
	}
	server := &hrpc.Server{
		Offers: []hrpc.Offer{hrpc.TokenOffer(hrpc.AnyProtection, login)},
		Simple: r.acceptsSimple,
		Accept: func(peer hrpc.Peer, _ net.Addr) hrpc.Handler {
			firstCall := r.am.Load() == nil
			if firstCall && r.am.CompareAndSwap(nil, translators.NewMaster(dialects.Releases(peer.Dialect)...)) {
				r.log.Info("the AM has called", "dialect", peer.Dialect.String())
			}
			return func(ctx context.Context, rpc *hrpc.Call) ([]byte, error) { return r.call(ctx, rpc, to) }
		},
		Exception: r.exception,
	}
	err := server.ServeConn(ctx, conn)
	refusal, refused := errors.AsType[*hrpc.Error](err)
	if refused && refusal.Class == hrpc.VersionMismatch && r.am.Load() == nil {
		r.fail(fmt.Errorf("the AM cannot be translated: %s", refusal.Message))
	}
	return err
}

// acceptsSimple lets a client skip authentication only where the AM may have no token, as with an alpha release.
// Every other client must have the relay's password.
func (r *relay) acceptsSimple(dialect hrpc.Dialect) bool {
	mayLackToken := !r.job.Has(schemas.AlwaysTokens) || !r.release.Has(schemas.AlwaysTokens)
	if am := r.am.Load(); am != nil {
		mayLackToken = !am.Release().Has(schemas.AlwaysTokens)
	}
	return mayLackToken && dialect <= hrpc.IPC8
}

// call translates a call from the AM's release to the newest schema, passes it to the RM or an NM, and translates
// the reply back.
func (r *relay) call(ctx context.Context, rpc *hrpc.Call, to destination) (reply []byte, err error) {
	known := r.am.Load()
	toRM := rpc.Protocol == schemas.Protocol(known.Release().MasterService())
	if !toRM && rpc.Protocol != schemas.Protocol(known.Release().ContainerService()) {
		return nil, &hrpc.Error{
			Class:   hrpc.NoSuchProtocolException,
			Code:    hrpc.CodeNoSuchProtocol,
			Message: "Unknown protocol: " + rpc.Protocol,
		}
	}
	method, request, am, err := known.ReadRequest(rpc.Method, rpc.Body)
	if errors.Is(err, translators.ErrUnknownMethod) {
		return nil, &hrpc.Error{
			Class:   hrpc.NoSuchMethodException,
			Code:    hrpc.CodeNoSuchMethod,
			Message: "yarngate-am has no schema for the method " + rpc.Method,
		}
	} else if err != nil {
		r.fail(fmt.Errorf("the AM cannot be translated: %w", err))
		return nil, err
	}
	r.am.CompareAndSwap(known, am) // a call may have narrowed the releases that the AM could be
	info := &translators.CallInfo{MinimumMemory: r.MinimumMemory, MinimumVCores: r.MinimumVCores}
	if toRM {
		reply, err = r.proxy.call(method, request, info)
	} else {
		reply, err = r.callNode(ctx, to, method, request)
	}
	if err != nil {
		r.log.Warn("a call failed", "method", method, "cause", err)
		return nil, err
	}
	return am.WriteReply(method, reply, info)
}

// supportsEpochs tells whether the AM is known to keep a container's whole id.
func (r *relay) supportsEpochs() bool { return r.readsEpochs(r.am.Load().Release()) }

// exchange makes one call on the cluster, in the newest schema. What the peer threw is an [*hrpc.Error].
func (r *relay) exchange(
	ctx context.Context, client *hrpc.Client, method string, request []byte, info *translators.CallInfo,
) ([]byte, error) {
	peerMethod, body, err := r.cluster().WriteRequest(method, request, info)
	if err != nil {
		return nil, r.refusal(err)
	}
	body, err = client.Call(ctx, peerMethod, body)
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		class, message := r.cluster().ReadException(thrown.Class, thrown.Message)
		return nil, &hrpc.Error{Class: class, Message: message, Code: thrown.Code, Fatal: thrown.Fatal}
	} else if err != nil {
		return nil, err
	}
	if body, err = r.cluster().ReadReply(method, body, info); err != nil {
		r.fail(fmt.Errorf("the reply of cluster %q to %s cannot be translated: %w", r.Cluster, method, err))
	}
	return body, err
}

// refusal is the relay's own answer to a call.
func (r *relay) refusal(err error) error {
	if _, lacks := errors.AsType[*translators.UnsupportedError](err); lacks {
		err = fmt.Errorf("cluster %q runs Hadoop %s, which has %w", r.Cluster, r.Release, err)
	}
	return &hrpc.Error{Class: yarn.Exception, Message: "yarngate-am: " + err.Error()}
}

// exception is what the AM is sent for an error. A network error gets the class that makes an AM try again, as it
// would without the relay.
func (r *relay) exception(_ hrpc.Dialect, err error) *hrpc.Error {
	failure := hrpc.Error{Class: yarn.RetryException, Message: "yarngate-am: " + err.Error()}
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		failure = *thrown
	} else if item, ok := errors.AsType[*translators.ContainerError](err); ok {
		failure = hrpc.Error{Class: yarn.Exception, Message: item.Message}
	}
	if am := r.am.Load(); am != nil {
		failure.Class, failure.Message = am.WriteException(failure.Class, failure.Message)
	}
	return &failure
}
