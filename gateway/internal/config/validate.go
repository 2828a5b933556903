package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/schemas"
)

// A cluster's name may be an address, since that is what --cluster calls it.
var (
	clusterName = regexp.MustCompile(`^[\p{L}\p{N}_.:\[\]-]+$`)
	adminToken  = regexp.MustCompile(`^[!-~]{16,}$`)
	rmPage      = regexp.MustCompile(`(/(cluster|ui2|ws/v1/cluster)(/(apps?|nodes|scheduler|info|cluster|index.html)(/.*)?)?)?/*$`)
	hostName    = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
)

// validate also puts addresses into their full form.
func (c *Config) validate(f *faults) {
	var err error
	if c.Listen, err = hostPort(c.Listen, clientPort, true); err != nil {
		f.add("listen", "%v", err)
	}
	if c.Advertise != "" {
		_, port, _ := net.SplitHostPort(c.Listen)
		c.Advertise, err = hostPort(c.Advertise, port, false)
		if err != nil {
			f.add("advertise", "%v", err)
		}
	}
	if scheme, _, isURL := strings.Cut(c.State, "://"); c.State == "" || isURL && scheme != "postgres" && scheme != "postgresql" {
		f.add("state", "give a folder, or a postgres:// URL")
	}
	if c.AdminToken != "" && !adminToken.MatchString(c.AdminToken) {
		f.add("admin_token", "give at least 16 ASCII characters with no spaces")
	}
	if c.User == "" {
		f.add("user", "give the name under which the gateway asks clusters for their state")
	}
	if c.Catalog, err = schemas.Load(c.Schemas); err != nil {
		f.add("schemas", "%v", err)
		c.Catalog = schemas.Embedded()
	}
	c.checkRelease(f, "oldest_client", c.OldestClient)
	atLeast(f, "retention", c.Retention, time.Second)
	atLeast(f, "max_connections", c.MaxConnections, 1)
	c.Queue.validate(f)
	atLeast(f, "cache.ttl", c.Cache.TTL, 0)
	atLeast(f, "rate_limit.per_second", c.RateLimit.PerSecond, 0)
	c.RateLimit.Burst = cmp.Or(c.RateLimit.Burst, max(c.RateLimit.PerSecond, 1))
	atLeast(f, "rate_limit.burst", c.RateLimit.Burst, 1)
	c.validatePlacement(f)

	var names []string
	owners := map[string]string{c.Listen: "the gateway's own address"}
	for i := range c.Clusters {
		cluster, path := &c.Clusters[i], fmt.Sprintf("clusters[%d]", i)
		if cluster.Name == "" {
			f.add(path, "the cluster has no name")
		} else if slices.Contains(names, cluster.Name) {
			f.add(path+".name", "another cluster is called %q", cluster.Name)
		} else if !clusterName.MatchString(cluster.Name) || len(cluster.Name) > 255 {
			f.add(path+".name", "%q is not a name of letters, digits, '-', '_' and '.'", cluster.Name)
		}
		names = append(names, cluster.Name)
		if cluster.readHadoopConf(f, path+".hadoop_conf") {
			cluster.checkAddresses(f, path, owners)
		}
		cluster.Calculator = strings.TrimSuffix(cluster.Calculator[strings.LastIndexByte(cluster.Calculator, '.')+1:], "ResourceCalculator")
		oneOf(f, path+".calculator", &cluster.Calculator, "default", "dominant")
		oneOf(f, path+".follows", &cluster.Follows, "capacity", "fair", "fifo")
		c.checkRelease(f, path+".release", cluster.Release)
		cluster.MaxCalls = cmp.Or(cluster.MaxCalls, 4096)
		atLeast(f, path+".max_calls", cluster.MaxCalls, 2)
		for queue, most := range cluster.MaxApplications {
			atLeast(f, path+".max_applications."+queue, most, 1)
		}
	}
	for i, route := range c.Routes {
		route.Match.validate(f, fmt.Sprintf("routes[%d].match.", i))
		path := fmt.Sprintf("routes[%d].to", i)
		if len(route.To) == 0 {
			f.add(path, "name at least one cluster")
		}
		for j, name := range route.To {
			if !slices.Contains(names, name) {
				f.add(fmt.Sprintf("%s[%d]", path, j), "no cluster is called %q; the nearest is %q", name, spelling.Nearest(name, names))
			}
		}
	}
}

// validate refuses a key with no patterns, which would make its route take every job.
func (m Match) validate(f *faults, path string) {
	for field, patterns := range reflect.ValueOf(m).Fields() {
		if at := path + field.Tag.Get("yaml"); f.lines[at] != 0 && patterns.Len() == 0 {
			f.add(at, "give a pattern, or leave the key out")
		}
	}
}

func (q *Queue) validate(f *faults) {
	q.MaxUserJobs, q.MaxUserBytes = cmp.Or(q.MaxUserJobs, q.MaxJobs), cmp.Or(q.MaxUserBytes, q.MaxBytes)
	atLeast(f, "queue.max_jobs", q.MaxJobs, 1)
	atLeast(f, "queue.max_bytes", q.MaxBytes, 1)
	atLeast(f, "queue.max_user_jobs", q.MaxUserJobs, 0)
	atLeast(f, "queue.max_submission", q.MaxSubmission, 1)
	atLeast(f, "queue.max_parked", q.MaxParked, 0)
	atLeast(f, "queue.max_in_flight", q.MaxInFlight, 1)
	atLeast(f, "queue.max_wait", q.MaxWait, time.Millisecond)
	atLeast(f, "queue.hold", q.Hold, 0)
	atLeast(f, "queue.confirm", q.Confirm, 0)
	atLeast(f, "queue.ramp", q.Ramp, 0)
}

func atLeast[T int | Bytes | time.Duration](f *faults, path string, value, least T) {
	if value < least {
		f.add(path, "%v is below the least allowed, %v", value, least)
	}
}

func (c *Config) checkRelease(f *faults, path, name string) {
	if _, err := c.Catalog.Find(name); err != nil && name != "" {
		f.add(path, "%v", err)
	}
}

func oneOf(f *faults, path string, value *string, allowed ...string) {
	if *value = strings.ToLower(*value); *value != "" && !slices.Contains(allowed, *value) {
		f.add(path, "%q is not one of %s", *value, strings.Join(allowed, ", "))
	}
}

// readHadoopConf supplies the addresses that are not given, and tells whether it met no fault.
func (c *Cluster) readHadoopConf(f *faults, path string) bool {
	if c.HadoopConf == "" {
		return true
	}
	conf, err := hadoopconf.Load(c.HadoopConf)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = fmt.Errorf("%w; give the folder that has the cluster's yarn-site.xml, such as /etc/hadoop/conf", err)
	}
	if err != nil {
		f.add(path, "%v", err)
		return false
	}
	rms, err := conf.ResourceManagers("")
	if len(c.RPC) == 0 && err != nil {
		f.add(path, "%v", err)
		return false
	}
	c.Conf, c.Warnings = conf, conf.Warnings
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

func (c *Cluster) checkAddresses(f *faults, path string, owners map[string]string) {
	if len(c.RPC)+len(c.Web) == 0 {
		f.add(path, "give `web`, the ResourceManager's web address; or `hadoop_conf`; or `rpc`, its client address")
	}
	var err error
	for i := range c.RPC {
		at := fmt.Sprintf("%s.rpc[%d]", path, i)
		if c.RPC[i], err = hostPort(c.RPC[i], clientPort, false); err != nil {
			f.add(at, "%v", err)
		} else if owner := owners[c.RPC[i]]; owner != "" {
			f.add(at, "%s is already %s", c.RPC[i], owner)
		}
		owners[c.RPC[i]] = fmt.Sprintf("an address of cluster %q", c.Name)
	}
	for i := range c.Scheduler {
		if c.Scheduler[i], err = hostPort(c.Scheduler[i], schedulerPort, false); err != nil {
			f.add(fmt.Sprintf("%s.scheduler[%d]", path, i), "%v", err)
		} else if slices.Contains(c.RPC, c.Scheduler[i]) {
			f.add(fmt.Sprintf("%s.scheduler[%d]", path, i), "%s is the client address; give yarn.resourcemanager.scheduler.address", c.Scheduler[i])
		}
	}
	for i := range c.Web {
		at := fmt.Sprintf("%s.web[%d]", path, i)
		c.Web[i], err = webAddress(c.Web[i])
		switch {
		case err != nil:
			f.add(at, "%v", err)
		case len(c.RPC) > 0: // those addresses say which cluster it is
		case owners[c.Web[i]] != "":
			f.add(at, "it is already %s", owners[c.Web[i]])
		default:
			owners[c.Web[i]] = fmt.Sprintf("an address of cluster %q", c.Name)
		}
	}
}

// YARN's default ports.
const clientPort, schedulerPort = "8032", "8030"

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
		host, port = strings.Trim(address, "[]"), defaultPort
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 && !listener {
		return "", fmt.Errorf("%q has no port between 1 and 65535", address)
	}
	_, onlyDigits := strconv.Atoi(host)
	switch ip := net.ParseIP(host); {
	case listener && host == "" && address != "":
	case ip == nil && (!hostName.MatchString(host) || onlyDigits == nil):
		return "", fmt.Errorf("%q is not HOST:PORT", address)
	case ip.IsUnspecified() && !listener:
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
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", errors.New("give a URL such as http://rm1:8088")
	}
	parsed.Path = rmPage.ReplaceAllString(parsed.Path, "")
	parsed.RawQuery, parsed.Fragment = "", ""
	return parsed.String(), nil
}
