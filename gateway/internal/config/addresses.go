package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hadoopconf"
)

// YARN's default ports.
const (
	clientPort    = "8032"
	schedulerPort = "8030"
)

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	// rmPage matches the path of a page of the RM, which a user may have pasted with its address.
	rmPage = regexp.MustCompile(
		`(/(cluster|ui2|ws/v1/cluster)(/(apps?|nodes|scheduler|info|cluster|index.html)(/.*)?)?)?/*$`)
)

// readHadoopConf supplies the addresses that are not given, and tells whether that went well.
func (c *Cluster) readHadoopConf(errs *errorList, path string) bool {
	if c.HadoopConf == "" {
		return true
	}
	conf, err := hadoopconf.Load(c.HadoopConf)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = fmt.Errorf("%w; give the folder that has the cluster's yarn-site.xml, such as /etc/hadoop/conf", err)
	}
	if err != nil {
		errs.add(path, "%v", err)
		return false
	}
	rms, err := conf.ResourceManagers("")
	if len(c.RPC) == 0 && err != nil {
		errs.add(path, "%v", err)
		return false
	}
	c.Conf = conf
	c.Warnings = conf.Warnings
	given := *c
	for _, rm := range rms {
		if len(given.RPC) == 0 {
			c.RPC = append(c.RPC, rm.RPC)
		}
		if len(given.Web) == 0 {
			c.Web = append(c.Web, rm.Web)
		}
	}
	return true
}

// checkAddresses puts the addresses into their full form. owners says whose each address is, so far; no two
// clusters may have the same RM.
func (c *Cluster) checkAddresses(errs *errorList, path string, owners map[string]string) {
	if len(c.RPC)+len(c.Web) == 0 {
		errs.add(path, "give `web`, the ResourceManager's web address; or `hadoop_conf`; or `rpc`, its client address")
	}
	var err error
	for i := range c.RPC {
		at := fmt.Sprintf("%s.rpc[%d]", path, i)
		if c.RPC[i], err = hostPort(c.RPC[i], clientPort, false); err != nil {
			errs.add(at, "%v", err)
		} else if owner := owners[c.RPC[i]]; owner != "" {
			errs.add(at, "%s is already %s", c.RPC[i], owner)
		}
		owners[c.RPC[i]] = fmt.Sprintf("an address of cluster %q", c.Name)
	}
	for i := range c.Scheduler {
		at := fmt.Sprintf("%s.scheduler[%d]", path, i)
		if c.Scheduler[i], err = hostPort(c.Scheduler[i], schedulerPort, false); err != nil {
			errs.add(at, "%v", err)
		} else if slices.Contains(c.RPC, c.Scheduler[i]) {
			errs.add(at, "%s is the client address; give yarn.resourcemanager.scheduler.address", c.Scheduler[i])
		}
	}
	for i := range c.Web {
		at := fmt.Sprintf("%s.web[%d]", path, i)
		c.Web[i], err = webAddress(c.Web[i])
		if err != nil {
			errs.add(at, "%v", err)
			continue
		}
		if len(c.RPC) > 0 { // then those addresses say which cluster it is
			continue
		}
		if owner := owners[c.Web[i]]; owner != "" {
			errs.add(at, "it is already %s", owner)
		} else {
			owners[c.Web[i]] = fmt.Sprintf("an address of cluster %q", c.Name)
		}
	}
}

// hostPort adds a port if none is given. Only a listener may leave out the host, or ask for port 0.
func hostPort(address, defaultPort string, listener bool) (string, error) {
	address = strings.TrimSpace(address)
	if strings.Contains(address, "/") {
		return "", fmt.Errorf("%q is a URL; give HOST:PORT", address)
	}
	if strings.ContainsAny(address, ", ") {
		return "", fmt.Errorf("%q is not one HOST:PORT; write several as [rm1:8032, rm2:8032]", address)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
		port = defaultPort
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 && !listener {
		return "", fmt.Errorf("%q has no port between 1 and 65535", address)
	}
	if listener && host == "" && address != "" {
		return net.JoinHostPort("", port), nil
	}
	_, err = strconv.Atoi(host)
	isName := hostName.MatchString(host) && err != nil // a bare number is a port that lacks its host
	ip := net.ParseIP(host)
	if ip == nil && !isName {
		return "", fmt.Errorf("%q is not HOST:PORT", address)
	}
	if ip.IsUnspecified() && !listener {
		return "", fmt.Errorf("%q is where a server listens; give its host", address)
	}
	return net.JoinHostPort(host, port), nil
}

// webAddress accepts what yarn-site.xml has, and what a browser's address bar shows.
func webAddress(address string) (string, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
		return "", errors.New("give a URL such as http://rm1:8088")
	}
	parsed.Path = rmPage.ReplaceAllString(parsed.Path, "")
	parsed.RawQuery = ""
	parsed.Fragment = ""
	return parsed.String(), nil
}

// ListensOnLoopback tells whether only programs on this host can connect.
func (c *Config) ListensOnLoopback() bool {
	host, _, _ := net.SplitHostPort(c.Listen)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func (c *Config) validateBalancers(errs *errorList) {
	for _, entry := range c.ProxyProtocol {
		network, err := netip.ParsePrefix(entry)
		if address, notOne := netip.ParseAddr(entry); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		switch {
		case err != nil:
			errs.add("proxy_protocol", "%.100q is not an address, or a range such as 10.1.0.0/24", entry)
		case network.Bits() == 0:
			errs.add("proxy_protocol", "with %s, any client could say where it is; list the load balancers", entry)
		}
		c.Balancers = append(c.Balancers, network)
	}
}

// IsBalancer tells whether the peer at an address speaks the PROXY protocol.
func (c *Config) IsBalancer(peer net.Addr) bool {
	if len(c.Balancers) == 0 {
		return false
	}
	host := auth.User{}.At(peer.String()).From
	return slices.ContainsFunc(c.Balancers, func(network netip.Prefix) bool { return network.Contains(host) })
}
