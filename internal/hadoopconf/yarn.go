package hadoopconf

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"strings"
)

const rm = "yarn.resourcemanager."

// An RM has one ResourceManager's addresses. Web is a URL.
type RM struct{ RPC, Web, Scheduler, Admin string }

// ResourceManagers returns each RM's addresses. A lone RM whose settings name no host is at knownHost, if that is set.
func (c *Conf) ResourceManagers(knownHost string) ([]RM, error) {
	suffixes, err := c.rmSuffixes()
	if err != nil {
		return nil, err
	}
	var rms []RM
	for _, suffix := range suffixes {
		addresses, err := c.resourceManager(suffix, knownHost)
		if err != nil {
			return nil, err
		}
		rms = append(rms, addresses)
	}
	return rms, nil
}

// rmSuffixes returns the ending of each RM's keys: ".ID" with HA, and one empty ending without it.
func (c *Conf) rmSuffixes() ([]string, error) {
	if !strings.EqualFold(c.Get(rm+"ha.enabled"), "true") {
		return []string{""}, nil
	}
	ids, err := c.getExpanded(rm + "ha.rm-ids")
	if err != nil {
		return nil, err
	}
	var suffixes []string
	for item := range strings.SplitSeq(ids, ",") {
		if id := strings.TrimSpace(item); id != "" {
			suffixes = append(suffixes, "."+id)
		}
	}
	if len(suffixes) == 0 {
		return nil, fmt.Errorf("%s: HA is on, but %sha.rm-ids is not set", c.properties[rm+"ha.enabled"].at, rm)
	}
	return suffixes, nil
}

func (c *Conf) resourceManager(suffix, knownHost string) (RM, error) {
	rmHost, rpcPort, err := c.address("address", suffix, "8032")
	if err != nil {
		return RM{}, err
	}
	if suffix == "" {
		rmHost = cmp.Or(rmHost, knownHost)
	}
	if rmHost == "" {
		return RM{}, fmt.Errorf("%s names no ResourceManager: neither %saddress%s nor %[2]shostname%[3]s gives a host",
			filepath.Join(c.dir, c.site), rm, suffix)
	}
	// A service that listens on every interface is at the RM's own host.
	service := func(key, defaultPort string) (string, error) {
		host, port, err := c.address(key, suffix, defaultPort)
		return net.JoinHostPort(cmp.Or(host, rmHost), port), err
	}

	var web string
	if strings.EqualFold(c.Get("yarn.http.policy"), "HTTPS_ONLY") {
		web, err = service("webapp.https.address", "8090")
		web = "https://" + web
	} else {
		web, err = service("webapp.address", "8088")
		web = "http://" + web
	}
	if err != nil {
		return RM{}, err
	}
	scheduler, err := service("scheduler.address", "8030")
	if err != nil {
		return RM{}, err
	}
	admin, _ := service("admin.address", "8033") // only some AMs' pages use it, so a bad one stops nothing
	return RM{RPC: net.JoinHostPort(rmHost, rpcPort), Web: web, Scheduler: scheduler, Admin: admin}, nil
}

// address reads one of an RM's addresses, and falls back on its hostname. It gives no host in place of 0.0.0.0,
// which says where a server listens and not where it is. A bad hostname is an error only if it is used.
func (c *Conf) address(key, suffix, defaultPort string) (host, port string, err error) {
	hostname, hostnameErr := c.getExpanded(rm + "hostname" + suffix)
	given, err := c.getExpanded(rm + key + suffix)
	if given == "" {
		given = hostname
		err = cmp.Or(err, hostnameErr)
	}
	host, port, _ = net.SplitHostPort(given)
	if port == "" {
		host = strings.Trim(given, "[]")
		port = defaultPort
	}
	if isWildcard(host) {
		host = hostname
		err = cmp.Or(err, hostnameErr)
	}
	if isWildcard(host) {
		host = ""
	}
	return host, port, err
}

func isWildcard(host string) bool { return net.ParseIP(host).IsUnspecified() }

// NameNodes returns the addresses of an HDFS name service, or nil. With web set, they are those of WebHDFS.
func (c *Conf) NameNodes(service string, web bool) (addresses []string) {
	prefix := "dfs.namenode.rpc-address."
	if web && strings.EqualFold(c.Get("dfs.http.policy"), "HTTPS_ONLY") {
		prefix = "dfs.namenode.https-address."
	} else if web {
		prefix = "dfs.namenode.http-address."
	}
	// A service without HA lists no NameNodes. That gives one empty id, and its key ends with the service's name.
	for item := range strings.SplitSeq(c.Get("dfs.ha.namenodes."+service), ",") {
		key := prefix + service
		if id := strings.TrimSpace(item); id != "" {
			key += "." + id
		}
		if address := c.Get(key); address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
