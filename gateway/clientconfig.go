package gateway

import (
	"encoding/xml"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// ClientConfig returns the yarn-site.xml that points clients at these replicas, or at this host if none is given.
func ClientConfig(options Options, replicas []string) (string, error) {
	settings, err := options.stateSettings()
	if err != nil {
		return "", err
	}
	if len(replicas) == 0 {
		replicas = []string{configuredAddress(settings)}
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
	// The scheme is left to the client's own yarn.http.policy, which also decides how it calls NMs and the
	// timeline server.
	setWeb := func(suffix, address string) {
		set(rm+"webapp.address"+suffix, address)
		if settings.TLS.Cert != "" {
			set(rm+"webapp.https.address"+suffix, address)
		}
	}
	set(rm+"address", replicas[0]) // all that a client from before HA reads
	setWeb("", replicas[0])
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
			setWeb("."+id, address)
		}
	}
	if ids != nil {
		set(rm+"ha.rm-ids", strings.Join(ids, ","))
	}
	text, err := xml.MarshalIndent(site, "", "  ")
	return xml.Header + string(text) + "\n", err
}
