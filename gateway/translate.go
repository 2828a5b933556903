package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

// clientAdapters has an adapter for each dialect, which is planned at its first use.
func clientAdapters(settings *config.Config) map[hrpc.Dialect]func() *translators.Adapter {
	oldest, _ := settings.Catalog.Find(settings.OldestClient) // nil if it is not set
	adapters := map[hrpc.Dialect]func() *translators.Adapter{}
	for _, dialect := range []hrpc.Dialect{hrpc.IPC7, hrpc.IPC8, hrpc.IPC9Beta, hrpc.IPC9} {
		releases := clientReleases(dialect, oldest)
		adapters[dialect] = sync.OnceValue(func() *translators.Adapter { return translators.New(releases...) })
	}
	return adapters
}

// clientReleases lists the releases that speak a dialect, less those that oldest_client rules out.
func clientReleases(dialect hrpc.Dialect, oldest *schemas.Release) []*schemas.Release {
	releases := dialects.Releases(dialect)
	if oldest == nil || dialects.Of(oldest) != dialect {
		return releases
	}
	// Among the alphas, field numbers differ from build to build, so a vendor's schema must stand alone.
	if oldest.Imported() && oldest.Alpha() {
		return []*schemas.Release{oldest}
	}
	later := slices.DeleteFunc(releases, func(r *schemas.Release) bool { return r.Compare(oldest) <= 0 })
	return append([]*schemas.Release{oldest}, later...)
}

var newestClient = sync.OnceValue(func() *translators.Adapter { return translators.New(schemas.Newest()) })

func checkProtocol(rpc *hrpc.Call, client *translators.Adapter) error {
	served := client.Release().ClientProtocol()
	if rpc.Protocol != served {
		return &hrpc.Error{
			Class: hrpc.NoSuchProtocolException,
			Code:  hrpc.CodeNoSuchProtocol,
			Message: fmt.Sprintf(
				"Unknown protocol: %s. yarngate serves only %s, which belongs in yarn.resourcemanager.address",
				rpc.Protocol, served),
		}
	}
	if rpc.Version != 1 {
		return &hrpc.Error{
			Class:   hrpc.VersionMismatch,
			Code:    hrpc.CodeProtocolVersion,
			Message: fmt.Sprintf("Protocol %s version mismatch. (client = %d, server = 1)", served, rpc.Version),
		}
	}
	return nil
}

// readRequest translates a call's body into the newest schema. A method that no schema knows is left as it came.
func readRequest(ctx context.Context, c *clientrm.Call, client *translators.Adapter, method string) (err error) {
	_, span := telemetry.Start(ctx, "translate request")
	c.Method, c.Request, c.Client, err = client.ReadRequest(method, c.Body)
	if err == nil && span.IsRecording() {
		changes := c.Client.DescribeRequest(c.Method, c.Request, false)
		telemetry.Translated(span, changes.Filled, changes.Dropped)
	}
	telemetry.End(span, err)
	if errors.Is(err, translators.ErrUnknownMethod) {
		c.Method = method
		c.Request = c.Body
		c.Client = client
		c.Untranslated = true
		return nil
	}
	return err
}

func writeReply(ctx context.Context, c *clientrm.Call, reply []byte) ([]byte, error) {
	_, span := telemetry.Start(ctx, "translate reply")
	body, err := c.Client.WriteReply(c.Method, reply, &c.Info)
	if span.IsRecording() {
		changes := c.Client.DescribeReply(c.Method, reply, true)
		telemetry.Translated(span, changes.Filled, changes.Dropped)
	}
	telemetry.End(span, err)
	return body, err
}

// exception chooses the Java class of an error, which decides what the client does next.
func (s *server) exception(dialect hrpc.Dialect, err error) *hrpc.Error {
	failure := hrpc.Error{Class: yarn.Exception, Message: yarn.DiagnosticsPrefix + err.Error()}
	thrown, isException := errors.AsType[*hrpc.Error](err)
	switch {
	case yarn.IsRetriable(err):
		failure.Class = yarn.RetryException
	case isException && thrown.Class == hrpc.ServerException && thrown.Fatal:
		// A refused frame. Under its own class, an IOException, clients would send it again for 15 minutes.
		failure.Message = yarn.DiagnosticsPrefix + thrown.Message
		failure.Code = thrown.Code
	case isException:
		failure = *thrown
	}
	failure.Class, failure.Message = s.current().clients[dialect]().WriteException(failure.Class, failure.Message)
	return &failure
}
