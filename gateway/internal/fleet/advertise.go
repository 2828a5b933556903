package fleet

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

// AdvertisedAddress returns the HOST:PORT at which nodes and browsers reach a gateway that listens on port.
// Where that listens on all of its host's addresses, it is the host's name.
func AdvertisedAddress(settings *config.Config, port string) string {
	if settings.Advertise != "" {
		return settings.Advertise
	}
	host := cluster.HostOf(settings.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = thisHost().name
	}
	return net.JoinHostPort(host, port)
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

// IsLoopback tells whether a host's name or address means whichever host it is used on.
func IsLoopback(host string) bool {
	first, _, _ := strings.Cut(host, ".")
	return strings.EqualFold(first, "localhost") || net.ParseIP(host).IsLoopback()
}

func isThisHost(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || slices.Contains(thisHost().addresses, address)
	}
	first, _, _ := strings.Cut(host, ".")
	own, _, _ := strings.Cut(thisHost().name, ".")
	return IsLoopback(host) || strings.EqualFold(first, own)
}

func remoteHost(nodes []place.Node) string {
	for _, node := range nodes {
		if node.Live && !isThisHost(node.Host) {
			return node.Host
		}
	}
	return ""
}

func configuredHosts(c config.Cluster) (hosts []string) {
	for _, address := range c.RPC {
		hosts = append(hosts, cluster.HostOf(address))
	}
	for _, address := range c.Web {
		if parsed, err := url.Parse(address); err == nil {
			hosts = append(hosts, parsed.Hostname())
		}
	}
	return hosts
}

// unreachableFrom says why one of these hosts cannot use the gateway's address, or is nil.
func unreachableFrom(advertised string, hosts []string) error {
	if !IsLoopback(cluster.HostOf(advertised)) {
		return nil
	}
	i := slices.IndexFunc(hosts, func(host string) bool { return !isThisHost(host) })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("nodes cannot fetch the relay from %s, since that is loopback and %s is another host; "+
		"set `listen`, or `advertise`, to an address that they reach", advertised, hosts[i])
}

// CheckReach says why a cluster cannot use the gateway's address, going by the hosts in its config and those given.
// It is nil if the operator has left the address to its default, and no node would fetch the relay from it.
func CheckReach(settings *config.Config, c config.Cluster, advertised string, hosts ...string) error {
	fetchesRelay := c.Staging == "" && c.Relay != "never"
	if settings.Advertise == "" && !fetchesRelay {
		return nil
	}
	return unreachableFrom(advertised, append(configuredHosts(c), hosts...))
}

// checkAdvertised fails for an `advertise` that cannot be right. A gateway that only listens on loopback, as it does
// by default, still serves this host's clients. So there the error is logged, and jobs that need the relay are refused.
func (f *Fleet) checkAdvertised(set *Set) error {
	for _, c := range set.settings.Clusters {
		if err := CheckReach(set.settings, c, set.Advertised); err != nil && set.settings.Advertise != "" {
			return fmt.Errorf("advertise: cluster %q: %w", c.Name, err)
		}
		logUnreachable(f.log.With("cluster", c.Name), set, c)
	}
	return nil
}

func logUnreachable(log *slog.Logger, set *Set, c config.Cluster, hosts ...string) {
	if err := CheckReach(set.settings, c, set.Advertised, hosts...); err != nil {
		log.Error("jobs that need the relay will be refused", "cause", err)
	}
}

// Unreachable says why the cluster's RM or nodes cannot use the gateway's address, or is nil.
func (m *Member) Unreachable() error {
	var hosts []string
	if session := m.ResponsiveOrNil(); session != nil {
		hosts = append(hosts, cluster.HostOf(session.Address))
	}
	if remote := m.inventory.latest.Load().remoteHost; remote != "" {
		hosts = append(hosts, remote)
	}
	return unreachableFrom(m.set.Advertised, hosts)
}
