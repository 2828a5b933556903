package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS names files in PEM. For the gateway they are its own certificate; for a cluster, whom to trust and what to show.
type TLS struct {
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`

	// Loaded has what the files held when the settings were read. It is nil if none is named.
	Loaded *tls.Config
}

func (c *Config) loadTLS(f *faults) {
	if c.TLS.load(f, "tls"); c.TLS.CA != "" && c.TLS.Cert == "" {
		f.add("tls", "give `cert` and `key`; `ca` only tells yarngate's own commands whom to trust")
	}
	for i := range c.Clusters {
		c.Clusters[i].TLS.load(f, fmt.Sprintf("clusters[%d].tls", i))
	}
}

func (t *TLS) load(f *faults, path string) {
	if *t == (TLS{}) {
		return
	}
	var err error
	if t.Loaded, err = Trusting(t.CA); err != nil {
		f.add(path+".ca", "%v", err)
	} else if (t.Cert == "") != (t.Key == "") {
		f.add(path, "give both `cert` and `key`")
	} else if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if t.Loaded.Certificates = []tls.Certificate{pair}; err != nil {
			f.add(path+".cert", "%v; both files must be PEM, and the key must have no password", err)
		}
	}
}

// Trusting returns settings that trust the certificates in a file, or the system's if none is named.
func Trusting(path string) (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return settings, nil
	}
	text, err := os.ReadFile(path)
	if settings.RootCAs = x509.NewCertPool(); err == nil && !settings.RootCAs.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no certificate in PEM; export one from a Java store with `keytool -exportcert -rfc`", path)
	}
	return settings, err
}
