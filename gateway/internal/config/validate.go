package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/schemas"
)

var (
	// A cluster's name may be an address, since that is what --cluster calls it.
	clusterName = regexp.MustCompile(`^[\p{L}\p{N}_.:\[\]-]+$`)
	adminToken  = regexp.MustCompile(`^[!-~]{16,}$`)
)

func clusterPath(i int) string { return fmt.Sprintf("clusters[%d]", i) }

// validate checks the settings, fills in the defaults that depend on others, and puts addresses into their full form.
func (c *Config) validate(errs *errorList) {
	var err error
	if c.Listen, err = hostPort(c.Listen, clientPort, true); err != nil {
		errs.add("listen", "%v", err)
	}
	if c.Advertise != "" {
		_, port, _ := net.SplitHostPort(c.Listen)
		c.Advertise, err = hostPort(c.Advertise, port, false)
		if err != nil {
			errs.add("advertise", "%v", err)
		}
	}
	scheme, _, isURL := strings.Cut(c.State, "://")
	isPostgres := scheme == "postgres" || scheme == "postgresql"
	if c.State == "" || isURL && !isPostgres {
		errs.add("state", "give a folder, or a postgres:// URL")
	}
	if c.AdminToken != "" && !adminToken.MatchString(c.AdminToken) {
		errs.add("admin_token", "give at least 16 ASCII characters with no spaces")
	}
	if c.User == "" {
		errs.add("user", "give the name under which the gateway asks clusters for their state")
	}
	if c.Catalog, err = schemas.Load(c.Schemas); err != nil {
		errs.add("schemas", "%v", err)
		c.Catalog = schemas.Embedded()
	}
	c.checkRelease(errs, "oldest_client", c.OldestClient)
	atLeast(errs, "retention", c.Retention, time.Second)
	atLeast(errs, "max_connections", c.MaxConnections, 1)
	atLeast(errs, "max_memory", c.MaxMemory, 16<<20)
	c.Queue.validate(errs)
	atLeast(errs, "cache.ttl", c.Cache.TTL, 0)
	atLeast(errs, "rate_limit.per_second", c.RateLimit.PerSecond, 0)
	c.RateLimit.Burst = cmp.Or(c.RateLimit.Burst, max(c.RateLimit.PerSecond, 1))
	atLeast(errs, "rate_limit.burst", c.RateLimit.Burst, 1)
	atLeast(errs, "migration.max_recurring", c.Migration.MaxRecurring, 10)
	if c.Migration.Webhook != "" && !isWebURL(c.Migration.Webhook) {
		errs.add("migration.webhook", "give an http:// or https:// URL")
	}
	c.validateBalancers(errs)
	c.validatePlacement(errs)
	c.validateClusters(errs)
	c.validateRoutes(errs)
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func (c *Config) validateClusters(errs *errorList) {
	taken := map[string]bool{}
	owners := map[string]string{c.Listen: "the gateway's own address"}
	for i := range c.Clusters {
		cluster := &c.Clusters[i]
		path := clusterPath(i)
		switch {
		case cluster.Name == "":
			errs.add(path, "the cluster has no name")
		case taken[cluster.Name]:
			errs.add(path+".name", "another cluster is called %q", cluster.Name)
		case !clusterName.MatchString(cluster.Name) || len(cluster.Name) > 255:
			errs.add(path+".name", "%q is not a name of letters, digits, '-', '_' and '.'", cluster.Name)
		}
		taken[cluster.Name] = true
		if cluster.readHadoopConf(errs, path+".hadoop_conf") {
			cluster.checkAddresses(errs, path, owners)
		}
		// The calculator may be given as its Java class.
		class := cluster.Calculator[strings.LastIndexByte(cluster.Calculator, '.')+1:]
		cluster.Calculator = strings.TrimSuffix(class, "ResourceCalculator")
		oneOf(errs, path+".calculator", &cluster.Calculator, "default", "dominant")
		oneOf(errs, path+".follows", &cluster.Follows, "capacity", "fair", "fifo")
		oneOf(errs, path+".rules", &cluster.Rules, noRules)
		c.checkRelease(errs, path+".release", cluster.Release)
		cluster.MaxCalls = cmp.Or(cluster.MaxCalls, 4096)
		atLeast(errs, path+".max_calls", cluster.MaxCalls, 2)
		for queue, most := range cluster.MaxApplications {
			atLeast(errs, path+".max_applications."+queue, most, 1)
		}
	}
}

func (c *Config) validateRoutes(errs *errorList) {
	var names []string
	for _, cluster := range c.Clusters {
		names = append(names, cluster.Name)
	}
	for i, route := range c.Routes {
		route.Match.validate(errs, fmt.Sprintf("routes[%d].match.", i))
		path := fmt.Sprintf("routes[%d].to", i)
		if len(route.To) == 0 {
			errs.add(path, "name at least one cluster")
		}
		for j, name := range route.To {
			if !slices.Contains(names, name) {
				at := fmt.Sprintf("%s[%d]", path, j)
				errs.add(at, "no cluster is called %q; the nearest is %q", name, spelling.Nearest(name, names))
			}
		}
	}
}

// validate refuses a key with no patterns, which would make its route take every job.
func (m Match) validate(errs *errorList, path string) {
	for _, key := range slices.Sorted(maps.Keys(m.Lists())) {
		if at := path + key; errs.isGiven(at) && len(*m.Lists()[key]) == 0 {
			errs.add(at, "give a pattern, or leave the key out")
		}
	}
}

func (q *Queue) validate(errs *errorList) {
	q.MaxUserJobs = cmp.Or(q.MaxUserJobs, q.MaxJobs)
	q.MaxUserBytes = cmp.Or(q.MaxUserBytes, q.MaxBytes)
	atLeast(errs, "queue.max_jobs", q.MaxJobs, 1)
	atLeast(errs, "queue.max_bytes", q.MaxBytes, 1)
	atLeast(errs, "queue.max_user_jobs", q.MaxUserJobs, 0)
	atLeast(errs, "queue.max_submission", q.MaxSubmission, 1)
	atLeast(errs, "queue.max_parked", q.MaxParked, 0)
	atLeast(errs, "queue.max_in_flight", q.MaxInFlight, 1)
	atLeast(errs, "queue.max_wait", q.MaxWait, time.Millisecond)
	atLeast(errs, "queue.hold", q.Hold, 0)
	atLeast(errs, "queue.confirm", q.Confirm, 0)
	atLeast(errs, "queue.ramp", q.Ramp, 0)
}

func atLeast[T int | float64 | Bytes | time.Duration](errs *errorList, path string, value, least T) {
	if value < least {
		errs.add(path, "%v is below the least allowed, %v", value, least)
	}
}

func (c *Config) checkRelease(errs *errorList, path, name string) {
	if _, err := c.Catalog.Find(name); err != nil && name != "" {
		errs.add(path, "%v", err)
	}
}

// oneOf also puts the value in lower case. An empty one is allowed.
func oneOf(errs *errorList, path string, value *string, allowed ...string) {
	*value = strings.ToLower(*value)
	if *value != "" && !slices.Contains(allowed, *value) {
		errs.add(path, "%q is not one of %s", *value, strings.Join(allowed, ", "))
	}
}
