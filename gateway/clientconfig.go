package gateway

import (
	"encoding/xml"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
)

// ClientConfig returns the yarn-site.xml that points clients at these replicas, or at this host if none is given.
func ClientConfig(options Options, replicas []string) (string, error) {
	settings, err := options.stateSettings()
	if err != nil {
		return "", err
	}
	if _, port, _ := net.SplitHostPort(settings.Listen); len(replicas) == 0 {
		replicas = []string{net.JoinHostPort(publicHost(settings.Listen), port)}
	}
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var site struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	set := func(name, value string) { site.Properties = append(site.Properties, property{name, value}) }
	const rm = "yarn.resourcemanager."
	webapp := rm + "webapp.address"
	if settings.TLS.Cert != "" {
		webapp = rm + "webapp.https.address"
		set("yarn.http.policy", "HTTPS_ONLY")
	}
	set(rm+"address", replicas[0]) // all that a client from before HA reads
	set(webapp, replicas[0])
	if settings.Kerberos.Required() {
		set(rm+"principal", settings.Kerberos.Principal)
	}
	set(rm+"ha.enabled", strconv.FormatBool(len(replicas) > 1))
	var ids []string
	for i, address := range replicas {
		host, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return "", fmt.Errorf("%.100q is not HOST:PORT", address)
		}
		if id := "gw" + strconv.Itoa(i+1); len(replicas) > 1 {
			ids = append(ids, id)
			set(rm+"hostname."+id, host)
			set(rm+"address."+id, address)
			set(webapp+"."+id, address)
		}
	}
	if ids != nil {
		set(rm+"ha.rm-ids", strings.Join(ids, ","))
	}
	text, err := xml.MarshalIndent(site, "", "  ")
	return xml.Header + string(text) + "\n", err
}

// addressOf names this host where the gateway listens on all of its addresses.
func (s *server) addressOf(settings *config.Config) string {
	scheme := "http://"
	if settings.TLS.Cert != "" {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(publicHost(settings.Listen), s.port)
}

func publicHost(listen string) string {
	host, _, _ := net.SplitHostPort(listen)
	if name, err := os.Hostname(); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return name
	}
	return host
}
