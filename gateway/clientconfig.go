package gateway

import (
	"context"
	"encoding/xml"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/loglayout"
)

// ClientConfig returns the yarn-site.xml that points clients at these replicas, or at this host if none is given.
// It is [ClientConfigContext] with the notes sent to options.Log, if that is set.
func ClientConfig(options Options, replicas []string) (string, error) {
	site, notes, err := ClientConfigContext(context.Background(), options, replicas)
	if options.Log != nil {
		for _, note := range notes {
			options.Log.Warn(note)
		}
	}
	return site, err
}

// ClientConfigContext returns the yarn-site.xml that points clients at these replicas, or at this host if none is
// given, and lets them read every cluster's aggregated logs. It asks the clusters for a few seconds at most. One that
// does not answer is no error: the notes say which logs may stay out of reach.
func ClientConfigContext(ctx context.Context, options Options, replicas []string) (string, []string, error) {
	settings, err := options.stateSettings()
	if err != nil {
		return "", nil, err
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
	// A client's pause after a lost connection is otherwise 30 s. Its limit on waiting is left alone, since
	// jobs pass that on to their AMs.
	set(rm+"connect.retry-interval.ms", "500")
	if len(replicas) > 1 {
		set("yarn.client.failover-sleep-base-ms", "500")
		set("yarn.client.failover-sleep-max-ms", "500")
	}
	var ids []string
	for i, address := range replicas {
		host, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return "", nil, fmt.Errorf("%.100q is not HOST:PORT", address)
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
	clusters, unasked := askForLogs(ctx, options, settings)
	logSettings, notes := loglayout.ForReaders(clusters)
	for _, setting := range logSettings {
		set(setting.Key, setting.Value)
	}
	text, err := xml.MarshalIndent(site, "", "  ")
	return xml.Header + string(text) + "\n", append(unasked, notes...), err
}
