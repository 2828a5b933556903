package harness

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
)

const RESTRoot = "/ws/v1/cluster"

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

// CertificateOf writes a test server's certificate and key to files.
func CertificateOf(t *testing.T, secure *httptest.Server) (cert, key string) {
	dir := t.TempDir()
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	Check(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	Check(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey))(t)}), 0o600))
	return cert, key
}
