package rmrest

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/auth"
)

const (
	maxPageBytes = 128 << 20
	maxKeptBytes = 64 << 20
	// aloneWithin is how long an RM may take when nobody else's answer waits for it.
	aloneWithin = 45 * time.Second
)

// A page is one answer, of an RM or made from RPC. Once it is kept, it is never changed.
type page struct {
	status int
	format webdoc.Format // empty if it is neither
	body   []byte
	read   time.Time
	isMade bool // by the gateway
}

// isVerdict tells an answer of the RM's REST API from one of its web server's filters, or of a route that it lacks.
func (p *page) isVerdict() bool {
	isRefusal := p.status == http.StatusBadRequest || p.status == http.StatusForbidden
	return p.format != "" && (p.status == http.StatusOK || isRefusal)
}

// asAnswer keeps a web server's HTML away from the gateway's origin.
func (p *page) asAnswer(whose string) (*page, error) {
	if p.format != "" && p.status != http.StatusUnauthorized {
		return p, nil
	}
	status := p.status
	if status != http.StatusNotFound && status != http.StatusForbidden {
		status = http.StatusBadGateway
	}
	return nil, fail(status, "the RM of %s answers %d %s", whose, p.status, http.StatusText(p.status))
}

func pageOf(form webdoc.Form, format webdoc.Format, value any) (*page, error) {
	document, err := form.From(value)
	if err != nil {
		return nil, err
	}
	if form == schedulerForm && format == webdoc.XML {
		document.Walk((*webdoc.Node).TypeAsAttribute)
	}
	body := form.Write(format, document)
	return &page{status: http.StatusOK, format: format, body: body, read: time.Now(), isMade: true}, nil
}

// A question is what an RM's web server is asked.
type question struct {
	user   auth.User
	path   string
	query  url.Values
	format webdoc.Format
}

func (r *request) question() question {
	return question{user: r.user, path: r.URL.Path, query: r.passedQuery(), format: r.format}
}

func (q question) open(ctx context.Context, session *cluster.Session) (*http.Response, error) {
	return session.OpenPage(ctx, q.user, q.path, q.query, string(q.format))
}

func (q question) ask(ctx context.Context, session *cluster.Session, within time.Duration) (*page, error) {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	response, err := q.open(ctx, session)
	if err != nil {
		return nil, err
	}
	return readPage(response)
}

func readPage(response *http.Response) (*page, error) {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes+1))
	if len(body) > maxPageBytes {
		err = fmt.Errorf("the RM's answer is over the limit of %d bytes", maxPageBytes)
	}
	if err != nil {
		return nil, err
	}
	format := webdoc.FormatOf(response.Header.Get("Content-Type"))
	return &page{status: response.StatusCode, format: format, body: body, read: time.Now()}, nil
}

// keptPages has the clusters' last answers. Its zero value is ready for use.
type keptPages struct {
	flights singleflight.Group

	mu    sync.Mutex
	pages *simplelru.LRU[string, *page]
	bytes int
}

func (q question) key(cluster string) string {
	return fmt.Sprintf("%s %q %t %s %s?%s",
		cluster, q.user.Given(), q.user.Anonymous, q.format, q.path, q.query.Encode())
}

// get returns nil if there is no page as young as that.
func (k *keptPages) get(key string, maxAge time.Duration) *page {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pages == nil {
		return nil
	}
	if kept, found := k.pages.Get(key); found && time.Since(kept.read) < maxAge {
		return kept
	}
	return nil
}

func (k *keptPages) put(key string, p *page) {
	const overhead = 200
	cost := func(key string, p *page) int { return overhead + len(key) + cap(p.body) }
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pages == nil {
		k.pages, _ = simplelru.NewLRU(math.MaxInt, func(key string, p *page) { k.bytes -= cost(key, p) })
	}
	k.pages.Remove(key)
	k.pages.Add(key, p)
	k.bytes += cost(key, p)
	for k.bytes > maxKeptBytes {
		k.pages.RemoveOldest()
	}
}
