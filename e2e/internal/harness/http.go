package harness

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/network"
)

// RESTRoot is where the RM's REST API is.
const RESTRoot = "/ws/v1/cluster"

// A Page is an HTTP reply. Redirects are not followed.
type Page struct {
	Status int
	Header http.Header
	Text   string
	Doc
}

// FetchWith makes a request. headers are pairs of a name and a value.
func FetchWith(t testing.TB, transport http.RoundTripper, method, address, body string, headers ...string) (p Page) {
	t.Helper()
	request := Must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))(t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := transport.RoundTrip(request)
	Check(t, err)
	defer response.Body.Close()
	p.Status = response.StatusCode
	p.Header = response.Header
	p.Text = string(Must(io.ReadAll(response.Body))(t))
	decoder := json.NewDecoder(strings.NewReader(p.Text))
	decoder.UseNumber()
	_ = decoder.Decode(&p.Doc)
	return p
}

// Send makes a request to a gateway.
func Send(t testing.TB, g *gate.Gateway, method, path, body string, headers ...string) Page {
	t.Helper()
	return FetchWith(t, gate.Transport(), method, "http://"+g.Address+path, body, headers...)
}

// Get is [Send] with GET.
func Get(t testing.TB, g *gate.Gateway, path string) Page {
	t.Helper()
	return Send(t, g, http.MethodGet, path, "")
}

// Is checks the status, and that the body has every one of parts.
func (p Page) Is(t testing.TB, status int, parts ...string) Page {
	t.Helper()
	if p.Status != status {
		t.Errorf("the status is %d, want %d: %.500s", p.Status, status, p.Text)
	}
	WantText(t, p.Text, parts...)
	return p
}

// CertificateOf writes a test server's certificate and key to files.
func CertificateOf(t testing.TB, secure *httptest.Server) (cert, key string) {
	dir := t.TempDir()
	cert = filepath.Join(dir, "cert.pem")
	key = filepath.Join(dir, "key.pem")
	Check(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}),
		0o600))
	Check(t, os.WriteFile(key,
		pem.EncodeToMemory(&pem.Block{
			Type:  "PRIVATE KEY",
			Bytes: Must(x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey))(t),
		}), 0o600))
	return cert, key
}

// WebServer serves HTTP on the test's network until the test ends.
func WebServer(t testing.TB, handler http.Handler) *httptest.Server {
	server := newServer(t, handler)
	server.Start()
	return server
}

// TLSServer is [WebServer] with HTTPS, and the certificate of package httptest.
func TLSServer(t testing.TB, handler http.Handler) *httptest.Server {
	server := newServer(t, handler)
	server.StartTLS()
	server.Client().Transport.(*http.Transport).DialContext = network.Dial
	return server
}

func newServer(t testing.TB, handler http.Handler) *httptest.Server {
	t.Helper()
	server := &httptest.Server{
		Listener: Must(network.Listen(t.Context(), "127.0.0.1:0"))(t),
		Config: &http.Server{
			Handler:     handler,
			BaseContext: func(net.Listener) context.Context { return t.Context() },
			ErrorLog:    log.New(io.Discard, "", 0),
		},
	}
	t.Cleanup(server.Close)
	return server
}

// ProxyTo is a handler for [WebServer] that passes requests on to a fake RM's web server.
func ProxyTo(t testing.TB, rm *fakerm.RM) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(rm.Web))(t))
	proxy.Transport = gate.Transport()
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return proxy
}
