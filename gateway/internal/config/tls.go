package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS names PEM files. At the top of the settings, Cert and Key are the gateway's server certificate. Under a cluster,
// CA verifies its servers, and Cert and Key are the gateway's client certificate.
type TLS struct {
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`

	// Loaded has what the files held when the settings were read. It is nil if none is named.
	Loaded *tls.Config `yaml:"-"`
}

func (c *Config) loadTLS(errs *errorList) {
	c.TLS.load(errs, "tls")
	if c.TLS.CA != "" && c.TLS.Cert == "" {
		errs.add("tls", "give `cert` and `key`; `ca` only tells yarngate's own commands whom to trust")
	}
	for i := range c.Clusters {
		c.Clusters[i].TLS.load(errs, clusterPath(i)+".tls")
	}
}

func (t *TLS) load(errs *errorList, path string) {
	if *t == (TLS{}) {
		return
	}
	var err error
	t.Loaded, err = Trusting(t.CA)
	switch {
	case err != nil:
		errs.add(path+".ca", "%v", err)
	case (t.Cert == "") != (t.Key == ""):
		errs.add(path, "give both `cert` and `key`")
	case t.Cert != "":
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			errs.add(path+".cert", "%v; both files must be PEM, and the key must have no password", err)
		}
		t.Loaded.Certificates = []tls.Certificate{pair}
	}
}

// Trusting returns settings that trust the certificates in a file, or the system's if none is named.
func Trusting(path string) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return settings, nil
	}
	text, err := os.ReadFile(path)
	settings.RootCAs = x509.NewCertPool()
	if err == nil && !settings.RootCAs.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate in PEM; "+
			"export one from a Java store with `keytool -exportcert -rfc`", path)
	}
	return settings, err
}
