// Package config reads and checks the gateway's settings.
package config

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas"
)

// Config is the whole of the settings. docs/configuration.md describes each key.
type Config struct {
	Listen         string        `yaml:"listen"`
	Advertise      string        `yaml:"advertise"`
	State          string        `yaml:"state"`
	Schemas        string        `yaml:"schemas"`
	User           string        `yaml:"user"`
	Admins         []string      `yaml:"admins"`
	AdminToken     string        `yaml:"admin_token"`
	OldestClient   string        `yaml:"oldest_client"`
	Retention      time.Duration `yaml:"retention"`
	MaxConnections int           `yaml:"max_connections"`
	MaxMemory      Bytes         `yaml:"max_memory"`
	ProxyProtocol  []string      `yaml:"proxy_protocol"`
	Clusters       []Cluster     `yaml:"clusters"`
	Routes         []Route       `yaml:"routes"`
	Queue          Queue         `yaml:"queue"`
	Cache          Cache         `yaml:"cache"`
	Migration      Migration     `yaml:"migration"`

	Staging        string           `yaml:"staging"`
	AuditLog       string           `yaml:"audit_log"`
	TLS            TLS              `yaml:"tls"`
	Kerberos       Kerberos         `yaml:"kerberos"`
	RateLimit      RateLimit        `yaml:"rate_limit"`
	AttributeTypes constraint.Types `yaml:"attribute_types"`
	Runtimes       []Runtime        `yaml:"runtimes"`
	LargeVariables []LargeVariable  `yaml:"large_variables"`

	// Catalog holds the embedded releases and those in the Schemas folder.
	Catalog *schemas.Catalog `yaml:"-"`
	// Balancers are the addresses in ProxyProtocol.
	Balancers []netip.Prefix `yaml:"-"`
}

// Cluster is one YARN cluster: a ResourceManager, or several for HA.
type Cluster struct {
	Name            string   `yaml:"name"`
	RPC             []string `yaml:"rpc"`
	Web             []string `yaml:"web"`
	Release         string   `yaml:"release"`
	ForwardRealUser bool     `yaml:"forward_real_user"`

	Recovery        *bool          `yaml:"recovery"`
	MaxSubmission   Bytes          `yaml:"max_submission"`
	MaxCompleted    *int           `yaml:"max_completed"`
	MaxApplications map[string]int `yaml:"max_applications"`

	MaxCalls        int             `yaml:"max_calls"`
	Kerberos        ClusterKerberos `yaml:"kerberos"`
	TLS             TLS             `yaml:"tls"`
	Rules           string          `yaml:"rules"`
	TrustWithTokens bool            `yaml:"trust_with_tokens"`

	HadoopConf string `yaml:"hadoop_conf"`
	Follows    string `yaml:"follows"`
	Calculator string `yaml:"calculator"`

	Scheduler   []string            `yaml:"scheduler"`
	Relay       string              `yaml:"relay"`
	Weight      *float64            `yaml:"weight"`
	Queues      map[string]string   `yaml:"queues"`
	Filesystems []string            `yaml:"filesystems"`
	Attributes  map[string]string   `yaml:"attributes"`
	Hosts       []constraint.Hosts  `yaml:"hosts"`
	Runtimes    []string            `yaml:"runtimes"`
	Staging     string              `yaml:"staging"`
	Env         map[string]string   `yaml:"env"`
	Resources   map[string]Resource `yaml:"resources"`

	// Conf is what the files in HadoopConf held at the start, or nil. Warnings are about them.
	Conf     *hadoopconf.Conf `yaml:"-"`
	Warnings []string         `yaml:"-"`
}

// Route sends the jobs that it matches to some clusters.
type Route struct {
	Match      Match               `yaml:"match,omitempty,flow"`
	To         []string            `yaml:"to,flow"`
	Relay      string              `yaml:"relay,omitempty"`
	Constraint string              `yaml:"constraint,omitempty"`
	Env        map[string]string   `yaml:"env,omitempty"`
	Resources  map[string]Resource `yaml:"resources,omitempty"`
}

// AllRoutes returns the routes in force. With none in the settings, one leads to every cluster.
func (c *Config) AllRoutes() []Route {
	if len(c.Routes) > 0 {
		return c.Routes
	}
	var everywhere Route
	for _, cluster := range c.Clusters {
		everywhere.To = append(everywhere.To, cluster.Name)
	}
	return []Route{everywhere}
}

// Match holds patterns. A job must match one pattern of every list that is not empty.
type Match struct {
	Queue []string `yaml:"queue,omitempty"`
	User  []string `yaml:"user,omitempty"`
	Name  []string `yaml:"name,omitempty"`
	Type  []string `yaml:"type,omitempty"`
	Tag   []string `yaml:"tag,omitempty"`
}

// Lists returns the places of its patterns, by their keys.
func (m *Match) Lists() map[string]*[]string {
	return map[string]*[]string{"queue": &m.Queue, "user": &m.User, "name": &m.Name, "type": &m.Type, "tag": &m.Tag}
}

// String describes the jobs in words. It is empty if that is all of them.
func (m Match) String() string {
	var parts []string
	lists := m.Lists()
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		if patterns := *lists[key]; len(patterns) > 0 {
			parts = append(parts, key+" "+strings.Join(patterns, " or "))
		}
	}
	return strings.Join(parts, " and ")
}

// Queue says how jobs and calls wait. A limit per user of zero is the same as the total.
type Queue struct {
	MaxJobs        int           `yaml:"max_jobs"`
	MaxBytes       Bytes         `yaml:"max_bytes"`
	MaxUserJobs    int           `yaml:"max_user_jobs"`
	MaxUserBytes   Bytes         `yaml:"max_user_bytes"`
	MaxSubmission  Bytes         `yaml:"max_submission"`
	MaxParked      int           `yaml:"max_parked"`
	MaxParkedBytes Bytes         `yaml:"max_parked_bytes"`
	MaxInFlight    int           `yaml:"max_in_flight"`
	MaxWait        time.Duration `yaml:"max_wait"`
	Hold           time.Duration `yaml:"hold"`
	Confirm        time.Duration `yaml:"confirm"`
	Ramp           time.Duration `yaml:"ramp"`
	ResendUnknown  bool          `yaml:"resend_unknown"`
}

// Cache sets the cache of RMs' replies.
type Cache struct {
	TTL      time.Duration `yaml:"ttl"`
	MaxBytes Bytes         `yaml:"max_bytes"`
}

// Migration sets the inventory of recurring jobs, and who is told of a migration's decisions.
type Migration struct {
	MaxRecurring int    `yaml:"max_recurring"`
	Webhook      string `yaml:"webhook"`
}

// RateLimit bounds each user's calls, over RPC and the RM's REST API. A rate of zero is no bound.
type RateLimit struct {
	PerSecond int `yaml:"per_second"`
	Burst     int `yaml:"burst"`
}

// Bytes is a size, which the file may give with a unit.
type Bytes int64

// Flags are the settings that a command line can give. Those that are set override the file's.
type Flags struct {
	File      string
	Listen    string
	Advertise string
	State     string
	Clusters  []string // each is [NAME=]WHERE; see clusterOf
	StateOnly bool     // the caller needs no clusters
}

// defaultStateVariable lets an image name its volume. A flag would overrule a file that names a database.
const defaultStateVariable = "YARNGATE_DEFAULT_STATE"

func defaults() *Config {
	name := "yarngate"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return &Config{
		Listen:         "127.0.0.1:8032",
		State:          cmp.Or(os.Getenv(defaultStateVariable), "yarngate-state"),
		Schemas:        "yarngate-schemas",
		User:           name,
		Retention:      7 * 24 * time.Hour,
		MaxConnections: 20_000,
		MaxMemory:      budget.Default,
		Cache:          Cache{TTL: time.Second, MaxBytes: 64 << 20},
		Migration:      Migration{MaxRecurring: 100_000},
		Queue: Queue{
			MaxJobs:        100_000,
			MaxBytes:       4 << 30,
			MaxSubmission:  16 << 20,
			MaxParked:      10_000,
			MaxParkedBytes: 256 << 20,
			MaxInFlight:    32,
			MaxWait:        12 * time.Hour,
			Hold:           90 * time.Second,
			Confirm:        5 * time.Second,
			Ramp:           10 * time.Second,
		},
	}
}

// Load builds the settings. Its error lists every mistake, each with its file and line.
func Load(flags Flags) (*Config, error) {
	c := defaults()
	errs := newErrorList(flags.File)
	switch {
	case flags.File != "" && len(flags.Clusters) > 0:
		return nil, errors.New("give either --config or --cluster, not both")
	case flags.File != "":
		text, err := readText(flags.File)
		if err != nil {
			return nil, err
		}
		decode(text, c, errs)
		if err := errs.err(); err != nil {
			return nil, err
		}
		c.resolvePaths(filepath.Dir(flags.File))
	case len(flags.Clusters) == 0 && !flags.StateOnly:
		return nil, errors.New("no clusters: give --config FILE, or --cluster NAME=http://HOST:8088")
	}
	for _, flag := range flags.Clusters {
		c.Clusters = append(c.Clusters, clusterOf(flag))
	}
	c.Listen = cmp.Or(flags.Listen, c.Listen)
	c.Advertise = cmp.Or(flags.Advertise, c.Advertise)
	c.State = cmp.Or(flags.State, c.State)
	if len(c.Clusters) == 0 && !flags.StateOnly {
		errs.add("clusters", "name at least one cluster")
	}
	c.validate(errs)
	c.validateKerberos(errs)
	if !flags.StateOnly { // a command may run as a user who cannot read the keys
		c.loadTLS(errs)
		c.loadKerberos(errs)
		c.checkRuleSources(errs)
	}
	return c, errs.err()
}

// clusterOf reads a --cluster flag, [NAME=]WHERE. WHERE is a conf folder, or else web addresses or client addresses
// with commas between them.
func clusterOf(flag string) Cluster {
	name, where, named := strings.Cut(flag, "=")
	if !named || strings.Contains(name, "/") { // a URL or a path may have an = of its own
		name = ""
		where = flag
	}
	addresses := strings.Split(where, ",")
	switch {
	case strings.Contains(where, "://"):
		first, err := url.Parse(addresses[0])
		if name == "" && err == nil {
			name = first.Host
		}
		return Cluster{Name: name, Web: addresses}
	case strings.Contains(where, "/") || strings.HasSuffix(where, ".xml"):
		return Cluster{Name: cmp.Or(name, filepath.Base(where)), HadoopConf: where}
	case !named:
		name = addresses[0]
	}
	return Cluster{Name: name, RPC: addresses}
}

// resolvePaths makes paths relative to the file, so that the folder a gateway starts in cannot change its state.
func (c *Config) resolvePaths(dir string) {
	dir, _ = filepath.Abs(dir) // the file has just been read from there
	resolve := func(paths ...*string) {
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) && !strings.Contains(*path, ":/") {
				*path = filepath.Join(dir, *path)
			}
		}
	}
	resolveResources := func(resources map[string]Resource) {
		for name, resource := range resources {
			resolve(&resource.Path)
			resources[name] = resource
		}
	}
	resolve(&c.State, &c.Schemas, &c.Staging, &c.AuditLog)
	resolve(&c.TLS.CA, &c.TLS.Cert, &c.TLS.Key)
	resolve(&c.Kerberos.Keytab, &c.Kerberos.Krb5Conf, &c.Kerberos.HadoopConf)
	for i := range c.Clusters {
		cluster := &c.Clusters[i]
		resolve(&cluster.HadoopConf, &cluster.Staging, &cluster.TLS.CA, &cluster.TLS.Cert, &cluster.TLS.Key)
		resolveResources(cluster.Resources)
	}
	for _, route := range c.Routes {
		resolveResources(route.Resources)
	}
}
