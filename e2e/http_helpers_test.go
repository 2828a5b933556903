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

// A Page is an HTTP reply. Redirects are not followed.
type Page struct {
	Status int
	Header http.Header
	Text   string
	Doc
}

func FetchWith(t testing.TB, transport http.RoundTripper, method, address, body string, headers ...string) (p Page) {
	t.Helper()
	request := Must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := transport.RoundTrip(request)
	Check(t, err)
	defer response.Body.Close()
	p.Status, p.Header, p.Text = response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body))(t))
	decoder := json.NewDecoder(strings.NewReader(p.Text))
	decoder.UseNumber()
	_ = decoder.Decode(&p.Doc)
	return p
}

func Send(t testing.TB, g *gate.Gateway, method, path, body string, headers ...string) Page {
	t.Helper()
	return FetchWith(t, http.DefaultTransport, method, "http://"+g.Address+path, body, headers...)
}

func Get(t testing.TB, g *gate.Gateway, path string) Page {
	t.Helper()
	return Send(t, g, http.MethodGet, path, "")
}

func (p Page) Is(t testing.TB, status int, parts ...string) Page {
	t.Helper()
	if p.Status != status {
		t.Errorf("the status is %d, want %d: %.500s", p.Status, status, p.Text)
	}
	WantText(t, p.Text, parts...)
	return p
}

func StatusOf(t testing.TB, g *gate.Gateway) *api.Status {
	t.Helper()
	return Must((&api.Client{Address: g.Address}).Status(t.Context()))(t)
}

func WantNoText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%q is in ...%.300q", part, text[max(at-100, 0):])
		}
	}
}
