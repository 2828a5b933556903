package place

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// findNameServices notes which hosts in the job's hdfs:// URLs are HA name services on some cluster.
// DNS has no such name, so only a cluster whose settings define it can read the files. A name that is only ever
// defined without HA is left out, since it may also be its NameNode's host name.
func (r *Request) findNameServices(clusters []Cluster) {
	r.services = nil
	var hosts []string
	for _, resource := range r.Launch.GetLocalResources() {
		url := resource.GetValue().GetResource()
		onHDFS := strings.EqualFold(url.GetScheme(), "hdfs")
		if onHDFS && len(hosts) < maxNames && !slices.Contains(hosts, url.GetHost()) {
			hosts = append(hosts, url.GetHost())
		}
	}
	for _, host := range hosts {
		if slices.ContainsFunc(clusters, func(cluster Cluster) bool { return cluster.knowsHAService(host) }) {
			r.services = append(r.services, host)
		}
	}
}

// knowsService tells whether the cluster defines a name service, with HA or without. It looks for the service's
// NameNodes, since dfs.nameservices need not list one that a cluster only reads.
func (c *Cluster) knowsService(name string) bool {
	return c.knowsHAService(name) || c.hasSetting("dfs.namenode.rpc-address."+name)
}

func (c *Cluster) knowsHAService(name string) bool {
	return c.hasSetting("dfs.ha.namenodes." + name)
}

// hasSetting tells whether a key is set on the cluster's NM or on its RM.
func (c *Cluster) hasSetting(key string) bool {
	if c.NodeSetting != nil && c.NodeSetting(key) != "" {
		return true
	}
	return c.Setting != nil && c.Setting(key) != ""
}

// showsHDFSSettings tells whether an NM's /conf page has the settings with which it really fetches files. The page
// has HDFS's keys only once the NM has used HDFS. And any executor but the default one fetches in a new JVM, which
// reads the configuration files again.
func (c *Cluster) showsHDFSSettings() bool {
	return c.NodeSetting != nil && c.NodeSetting("dfs.replication") != "" && hasDefaultExecutor(c.NodeSetting)
}

func (e *evaluation) checkNameServices() {
	if e.AM == nil {
		return
	}
	for _, name := range e.services {
		if e.cluster.knowsService(name) {
			continue
		}
		if e.cluster.showsHDFSSettings() {
			e.excludeForNow("cannot resolve hdfs://%.100s, which has the job's files; "+
				"define that name service in its hdfs-site.xml", name)
			return
		}
		e.penalizeLack("is not known to resolve hdfs://%.100s, which has the job's files", name)
	}
}

// checkFileSystems excludes a cluster whose `filesystems` do not cover all of the job's local resources.
func (e *evaluation) checkFileSystems() {
	systems := e.config.Filesystems
	if len(systems) == 0 || e.AM == nil {
		return
	}
	var previous *yarnpb.URL
	for _, resource := range e.Launch.GetLocalResources() {
		url := resource.GetValue().GetResource()
		// A job may have thousands of files, and most are on the same file system as the one before.
		if previous != nil && sameAuthority(url, previous) {
			continue
		}
		previous = url
		if !slices.ContainsFunc(systems, func(system string) bool { return isOn(url, files.Split(system)) }) {
			e.exclude("reads only %s, and the local resource %.100q is on %.20s://%.100s",
				strings.Join(systems, ", "), resource.GetKey(), url.GetScheme(), url.GetHost())
			return
		}
	}
}

func sameAuthority(a, b *yarnpb.URL) bool {
	return a.GetScheme() == b.GetScheme() && a.GetHost() == b.GetHost() && a.GetPort() == b.GetPort()
}

// isOn tells whether a URL is on a file system. A host or a port that either side leaves out matches any.
func isOn(url *yarnpb.URL, system files.Path) bool {
	if url.GetScheme() == "" { // it is on the cluster's own default file system
		return true
	}
	host, port := system.HostPort()
	hostMatches := host == "" || url.GetHost() == "" || strings.EqualFold(host, url.GetHost())
	portMatches := port == 0 || url.GetPort() <= 0 || port == int(url.GetPort())
	return strings.EqualFold(url.GetScheme(), system.Scheme) && hostMatches && portMatches
}

// HasFileOn tells whether one of a context's local resources is on a file system.
func HasFileOn(c *yarnpb.ContainerLaunchContext, system files.Path) bool {
	return slices.ContainsFunc(c.GetLocalResources(), func(resource *yarnpb.StringLocalResourceMap) bool {
		return isOn(resource.GetValue().GetResource(), system)
	})
}
