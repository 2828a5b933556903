package sim

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestAReloadThatItsOwnChangeShutsOutNamesTheRemedy(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		secure := TLSServer(t, http.NotFoundHandler())
		cert, key := CertificateOf(t, secure)
		other := &x509.Certificate{DNSNames: []string{"other.invalid"}}
		signed := Must(x509.CreateCertificate(rand.Reader, other, other, secure.Certificate().PublicKey,
			secure.TLS.Certificates[0].PrivateKey))(t)
		otherCert := filepath.Join(t.TempDir(), "other.pem")
		Check(t, os.WriteFile(otherCert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
		const https = "tls: {cert: %s, key: %s}"
		clusters := ClustersOf(StartFake(t, "3.4.2"))
		for _, c := range []struct{ before, after, cause string }{
			{"", fmt.Sprintf(https, cert, key), "tls: internal error"},
			{fmt.Sprintf(https, cert, key), "", "only https"},
			{fmt.Sprintf(https, cert, key), fmt.Sprintf(https, otherCert, key), "failed to verify"},
			{"", "admin_token: " + AdminToken, "needs the gateway's admin token"},
		} {
			g := StartGateway(t, "%s%s", clusters, c.before)
			Check(t, g.Configure(clusters+c.after))
			_, err := Command(t, g, "reload")
			WantText(t, fmt.Sprint(err), c.cause, "SIGHUP")
		}

		g := StartGateway(t, "%s", clusters)
		Check(t, g.Configure(clusters+"max_connections: many"))
		_, err := Command(t, g, "reload")
		WantError(t, err, "max_connections")
		WantNoText(t, err.Error(), "SIGHUP")
	})
}
