package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

// A call is one request, in the newest schema.
type call struct {
	method   string
	request  []byte
	body     []byte        // the request as it came
	patience time.Duration // how long the call may be held
	until    time.Time     // and when that ends
	user     auth.User
	login    hrpc.Method
	address  string
	dialect  hrpc.Dialect
	client   *translators.Adapter // for the releases that the caller could be
	facts    translators.CallInfo // for the reply
}

// read translates the call's body. A method that no schema knows is left as it came.
func (c *call) read(ctx context.Context, client *translators.Adapter, method string) (err error) {
	_, span := telemetry.Start(ctx, "translate request")
	c.method, c.request, c.client, err = client.ReadRequest(method, c.body)
	if errors.Is(err, translators.ErrUnknownMethod) {
		c.method, c.request = method, c.body
	} else if err == nil && span.IsRecording() {
		changes := c.client.DescribeRequest(c.method, c.request, false)
		telemetry.Translated(span, changes.Filled, changes.Dropped)
	}
	telemetry.End(span, err)
	return err
}

func (c *call) write(ctx context.Context, reply []byte) ([]byte, error) {
	_, span := telemetry.Start(ctx, "translate reply")
	body, err := c.client.WriteReply(c.method, reply, &c.facts)
	if span.IsRecording() {
		changes := c.client.DescribeReply(c.method, reply, true)
		telemetry.Translated(span, changes.Filled, changes.Dropped)
	}
	telemetry.End(span, err)
	return body, err
}

func (c *call) onlyReads() bool {
	return c.method != yarn.GetDelegationToken && (strings.HasPrefix(c.method, "get") || strings.HasPrefix(c.method, "list"))
}

// application returns the one that the call is about, or "".
func (c *call) application() string {
	if path := applicationPaths[c.method]; path != nil {
		if id, found := yarn.ReadID(c.request, path...); found {
			return id.String()
		}
	}
	return ""
}

// clientAdapters plans at a dialect's first use, for all the releases that speak it, less those ruled out by oldest_client.
func clientAdapters(settings *config.Config) map[hrpc.Dialect]func() *translators.Adapter {
	oldest, _ := settings.Catalog.Find(settings.OldestClient) // nil if it is not set
	adapters := map[hrpc.Dialect]func() *translators.Adapter{}
	for _, dialect := range []hrpc.Dialect{hrpc.IPC7, hrpc.IPC8, hrpc.IPC9Beta, hrpc.IPC9} {
		releases := dialects.Releases(dialect)
		if oldest != nil && dialects.Of(oldest) == dialect {
			// Among the alphas, numbers differ from build to build, so a vendor's schema must stand alone.
			later := slices.DeleteFunc(releases, func(r *schemas.Release) bool {
				return r.Compare(oldest) <= 0 || oldest.Imported() && oldest.Alpha()
			})
			releases = append([]*schemas.Release{oldest}, later...)
		}
		adapters[dialect] = sync.OnceValue(func() *translators.Adapter { return translators.New(releases...) })
	}
	return adapters
}
