package hadoopconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
)

const rm = "yarn.resourcemanager."

// An RM has one ResourceManager's addresses. Web is a URL.
type RM struct{ RPC, Web, Scheduler, Admin string }

// ResourceManagers returns each RM's addresses. A lone RM whose settings name no host is at knownHost, if that is given.
func (c *Conf) ResourceManagers(knownHost string) (rms []RM, err error) {
	suffixes := []string{""}
	if strings.EqualFold(c.Get(rm+"ha.enabled"), "true") {
		ids, err := c.needed(rm + "ha.rm-ids")
		if suffixes = nil; err != nil {
			return nil, err
		}
		for id := range strings.SplitSeq(ids, ",") {
			if id = strings.TrimSpace(id); id != "" {
				suffixes = append(suffixes, "."+id)
			}
		}
		if len(suffixes) == 0 {
			return nil, fmt.Errorf("%s: HA is on, but %sha.rm-ids is not set", c.properties[rm+"ha.enabled"].at, rm)
		}
	}
	scheme, webKey, webPort := "http://", "webapp.address", "8088"
	if strings.EqualFold(c.Get("yarn.http.policy"), "HTTPS_ONLY") {
		scheme, webKey, webPort = "https://", "webapp.https.address", "8090"
	}
	for _, suffix := range suffixes {
		host, port, err := c.address("address", suffix, "8032")
		if err != nil {
			return nil, err
		}
		if suffix == "" {
			host = cmp.Or(host, knownHost)
		}
		if host == "" {
			return nil, fmt.Errorf("%s names no ResourceManager: neither %saddress%s nor %[2]shostname%[3]s gives a host",
				filepath.Join(c.dir, "yarn-site.xml"), rm, suffix)
		}
		// A service that listens on every interface is at the RM's own host.
		webHost, webPort, badWeb := c.address(webKey, suffix, webPort)
		schedulerHost, schedulerPort, badScheduler := c.address("scheduler.address", suffix, "8030")
		adminHost, adminPort, _ := c.address("admin.address", suffix, "8033") // only some AMs' pages use it
		if err := cmp.Or(badWeb, badScheduler); err != nil {
			return nil, err
		}
		rms = append(rms, RM{
			net.JoinHostPort(host, port), scheme + net.JoinHostPort(cmp.Or(webHost, host), webPort),
			net.JoinHostPort(cmp.Or(schedulerHost, host), schedulerPort), net.JoinHostPort(cmp.Or(adminHost, host), adminPort),
		})
	}
	return rms, nil
}

// NameNodes returns the addresses of an HDFS name service, or nil. With web set, they are those of WebHDFS.
func (c *Conf) NameNodes(service string, web bool) (addresses []string) {
	key := "dfs.namenode.rpc-address."
	if web && strings.EqualFold(c.Get("dfs.http.policy"), "HTTPS_ONLY") {
		key = "dfs.namenode.https-address."
	} else if web {
		key = "dfs.namenode.http-address."
	}
	for id := range strings.SplitSeq(c.Get("dfs.ha.namenodes."+service), ",") {
		if address := c.Get(strings.TrimSuffix(key+service+"."+strings.TrimSpace(id), ".")); address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// address gives no host in place of 0.0.0.0, which is where a server listens and not where it is.
func (c *Conf) address(key, suffix, defaultPort string) (host, port string, err error) {
	hostname, badHost := c.needed(rm + "hostname" + suffix)
	given, err := c.needed(rm + key + suffix)
	if given == "" {
		given, err = hostname, cmp.Or(err, badHost)
	}
	if host, port, _ = net.SplitHostPort(given); port == "" {
		host, port = strings.Trim(given, "[]"), defaultPort
	}
	if net.ParseIP(host).IsUnspecified() {
		if host, err = hostname, cmp.Or(err, badHost); net.ParseIP(host).IsUnspecified() {
			host = ""
		}
	}
	return host, port, err
}

// FairMaxima reads maxContainerAllocation from the FairScheduler's allocation file, by queue path.
// It returns nil if the folder has no such file.
func (c *Conf) FairMaxima() (map[string]string, error) {
	// The path is one on the RM's host, of which the folder may be a copy.
	name := filepath.Base(cmp.Or(c.Get("yarn.scheduler.fair.allocation.file"), "fair-scheduler.xml"))
	holder, err := readFile(filepath.Join(c.dir, name), new(maxIncludes))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	maxima := map[string]string{}
	var collect func(queue *element, path string)
	collect = func(queue *element, path string) {
		if maximum := queue.child("maxContainerAllocation"); maximum != nil {
			maxima[path] = maximum.text.String()
		}
		for _, child := range queue.children {
			if name := strings.TrimSpace(child.attribute("name")); name == "root" && path == "root" {
				collect(child, path)
			} else if child.Name.Local == "queue" || child.Name.Local == "pool" {
				collect(child, path+"."+name)
			}
		}
	}
	for _, root := range holder.children {
		collect(root, "root")
	}
	return maxima, nil
}
