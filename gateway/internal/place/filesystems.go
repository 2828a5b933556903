package place

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// findNameServices notes the hosts in the job's hdfs:// URLs that some cluster knows as name services.
// DNS has no such name, so only a cluster whose settings define it can read the files.
func (c *Request) findNameServices(clusters []Cluster) {
	c.services = nil
	var hosts []string
	for _, resource := range c.Launch.GetLocalResources() {
		url := resource.GetValue().GetResource()
		if strings.EqualFold(url.GetScheme(), "hdfs") && len(hosts) < maxNames && !slices.Contains(hosts, url.GetHost()) {
			hosts = append(hosts, url.GetHost())
		}
	}
	for _, host := range hosts {
		if slices.ContainsFunc(clusters, func(cluster Cluster) bool { return cluster.knowsService(host) }) {
			c.services = append(c.services, host)
		}
	}
}

// knowsService goes by the NameNodes of a service, since a cluster's own list need not have those that it only reads.
func (c *Cluster) knowsService(name string) bool {
	return slices.ContainsFunc([]func(string) string{c.NodeSetting, c.Setting}, func(setting func(string) string) bool {
		return setting != nil && setting("dfs.ha.namenodes."+name) != ""
	})
}

// showsItsHDFSKeys tells whether an NM's page has the very settings with which it fetches files. It shows those of HDFS
// only once it has used it, and any but the default executor fetches in a new JVM, which reads the files afresh.
func (c *Cluster) showsItsHDFSKeys() bool {
	return c.NodeSetting != nil && c.NodeSetting("dfs.replication") != "" && hasDefaultExecutor(c.NodeSetting)
}

func (t *trial) nameServices() {
	if t.AM == nil {
		return
	}
	for _, name := range t.services {
		const lack = "cannot resolve hdfs://%.100s, which has the job's files; define that name service in its hdfs-site.xml"
		switch {
		case t.cluster.knowsService(name):
		case t.cluster.showsItsHDFSKeys():
			t.outForNow(lack, name)
			return
		default:
			t.doubts(lacking, "is not known to resolve hdfs://%.100s, which has the job's files", name)
		}
	}
}

func (t *trial) fileSystems() {
	if len(t.config.Filesystems) == 0 || t.AM == nil {
		return
	}
	var last *yarnpb.URL
	for _, resource := range t.Launch.GetLocalResources() {
		url := resource.GetValue().GetResource()
		if last != nil && url.GetScheme() == last.GetScheme() && url.GetHost() == last.GetHost() && url.GetPort() == last.GetPort() {
			continue
		}
		if last = url; !slices.ContainsFunc(t.config.Filesystems, func(system string) bool { return isOn(url, files.Split(system)) }) {
			t.out("reads only %s, and the local resource %.100q is on %.20s://%.100s", strings.Join(t.config.Filesystems, ", "),
				resource.GetKey(), url.GetScheme(), url.GetHost())
			return
		}
	}
}

// isOn compares what both sides give. A URL with no scheme is on the cluster's own default file system.
func isOn(url *yarnpb.URL, system files.Path) bool {
	host, port := system.HostPort()
	return url.GetScheme() == "" || strings.EqualFold(url.GetScheme(), system.Scheme) &&
		(host == "" || url.GetHost() == "" || strings.EqualFold(host, url.GetHost())) && (port == 0 || url.GetPort() <= 0 || port == int(url.GetPort()))
}

// HasFileOn tells whether one of a context's local resources is on a file system.
func HasFileOn(c *yarnpb.ContainerLaunchContext, system files.Path) bool {
	return slices.ContainsFunc(c.GetLocalResources(), func(resource *yarnpb.StringLocalResourceMap) bool {
		return isOn(resource.GetValue().GetResource(), system)
	})
}
