package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
)

// A page is an HTTP reply. Redirects are not followed.
type page struct {
	status int
	header http.Header
	text   string
	doc
}

func fetchWith(t testing.TB, transport http.RoundTripper, method, address, body string, headers ...string) (p page) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := transport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	p.status, p.header, p.text = response.StatusCode, response.Header, string(must(io.ReadAll(response.Body))(t))
	decoder := json.NewDecoder(strings.NewReader(p.text))
	decoder.UseNumber()
	_ = decoder.Decode(&p.doc)
	return p
}

func send(t testing.TB, g *gate.Gateway, method, path, body string, headers ...string) page {
	t.Helper()
	return fetchWith(t, http.DefaultTransport, method, "http://"+g.Address+path, body, headers...)
}

func get(t testing.TB, g *gate.Gateway, path string) page {
	t.Helper()
	return send(t, g, http.MethodGet, path, "")
}

func (p page) is(t testing.TB, status int, parts ...string) page {
	t.Helper()
	if p.status != status {
		t.Errorf("the status is %d, want %d: %.500s", p.status, status, p.text)
	}
	wantText(t, p.text, parts...)
	return p
}

func statusOf(t testing.TB, g *gate.Gateway) *api.Status {
	t.Helper()
	return must((&api.Client{Address: g.Address}).Status(t.Context()))(t)
}

func wantNoText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%q is in ...%.300q", part, text[max(at-100, 0):])
		}
	}
}
