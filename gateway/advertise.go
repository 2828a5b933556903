package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
)

// advertisedAddress names this host where the gateway listens on all of its addresses. port is the one that it listens on.
func advertisedAddress(settings *config.Config, port string) string {
	if settings.Advertise != "" {
		return settings.Advertise
	}
	host := hostOf(settings.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = thisHost().name
	}
	return net.JoinHostPort(host, port)
}

func (g *gateway) scheme() string {
	if g.config.TLS.Cert != "" {
		return "https://"
	}
	return "http://"
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

type machine struct {
	name      string
	addresses []netip.Addr
}

var thisHost = sync.OnceValue(func() (m machine) {
	m.name, _ = os.Hostname()           // Linux always has one
	networks, _ := net.InterfaceAddrs() // with none, only loopback is taken for this host
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			m.addresses = append(m.addresses, prefix.Addr())
		}
	}
	return m
})

func isLoopback(host string) bool {
	first, _, _ := strings.Cut(host, ".")
	return strings.EqualFold(first, "localhost") || net.ParseIP(host).IsLoopback()
}

func isThisHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || slices.Contains(thisHost().addresses, address)
	}
	first, _, _ := strings.Cut(host, ".")
	own, _, _ := strings.Cut(thisHost().name, ".")
	return isLoopback(host) || strings.EqualFold(first, own)
}

// unreachableFrom says why one of a cluster's hosts cannot use the gateway's address, or is nil.
func unreachableFrom(advertised string, hosts ...string) error {
	if !isLoopback(hostOf(advertised)) {
		return nil
	}
	i := slices.IndexFunc(hosts, func(host string) bool { return !isThisHost(host) })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("nodes cannot fetch the relay from %s, since that is loopback and %s is another host; "+
		"set `listen`, or `advertise`, to an address that they reach", advertised, hosts[i])
}

func configuredHosts(c config.Cluster) (hosts []string) {
	for _, address := range c.RPC {
		hosts = append(hosts, hostOf(address))
	}
	for _, address := range c.Web {
		if parsed, err := url.Parse(address); err == nil {
			hosts = append(hosts, parsed.Hostname())
		}
	}
	return hosts
}

// needsAdvertised is false where the operator has left the address to its default, and no node fetches the relay from it.
func needsAdvertised(settings *config.Config, c config.Cluster) bool {
	return settings.Advertise != "" || c.Staging == "" && c.Relay != "never"
}

// checkAdvertised fails for an `advertise` that cannot be right. A gateway that only listens on loopback, as it does
// by default, still serves this host's clients, so there the error is logged, and jobs that need the relay are refused.
func (g *gateway) checkAdvertised() error {
	for _, c := range g.config.Clusters {
		hosts := configuredHosts(c)
		if err := unreachableFrom(g.advertised, hosts...); err != nil && g.config.Advertise != "" {
			return fmt.Errorf("advertise: cluster %q: %w", c.Name, err)
		}
		g.logUnreachable(c, hosts...)
	}
	return nil
}

func (g *gateway) logUnreachable(c config.Cluster, hosts ...string) {
	if err := unreachableFrom(g.advertised, hosts...); err != nil && needsAdvertised(g.config, c) {
		g.log.Error("jobs that need the relay will be refused", "cluster", c.Name, "cause", err)
	}
}

// unreachable is unreachableFrom for what is known of a cluster now.
func (g *gateway) unreachable(c *cluster.Cluster) error {
	var hosts []string
	if session := c.ResponsiveOrNil(); session != nil {
		hosts = append(hosts, hostOf(session.Address))
	}
	if remote := g.surveyors[c.Name].latest.Load().remoteHost; remote != "" {
		hosts = append(hosts, remote)
	}
	return unreachableFrom(g.advertised, hosts...)
}
