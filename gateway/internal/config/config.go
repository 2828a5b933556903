// Package config reads and checks the gateway's settings.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas"
)

// maxFileBytes is room for thousands of clusters and routes.
const maxFileBytes = 1 << 20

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
	Clusters       []Cluster     `yaml:"clusters"`
	Routes         []Route       `yaml:"routes"`
	Queue          Queue         `yaml:"queue"`
	Cache          Cache         `yaml:"cache"`

	Staging        string           `yaml:"staging"`
	AuditLog       string           `yaml:"audit_log"`
	TLS            TLS              `yaml:"tls"`
	Kerberos       Kerberos         `yaml:"kerberos"`
	RateLimit      RateLimit        `yaml:"rate_limit"`
	AttributeTypes constraint.Types `yaml:"attribute_types"`
	Runtimes       []Runtime        `yaml:"runtimes"`
	LargeVariables []LargeVariable  `yaml:"large_variables"`

	// Catalog holds the embedded releases and those in the Schemas folder.
	Catalog *schemas.Catalog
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

	MaxCalls int             `yaml:"max_calls"`
	Kerberos ClusterKerberos `yaml:"kerberos"`
	TLS      TLS             `yaml:"tls"`

	HadoopConf string `yaml:"hadoop_conf"`
	Follows    string `yaml:"follows"`
	Calculator string `yaml:"calculator"`

	Scheduler   []string            `yaml:"scheduler"`
	Relay       string              `yaml:"relay"`
	Weight      *int                `yaml:"weight"`
	Filesystems []string            `yaml:"filesystems"`
	Attributes  map[string]string   `yaml:"attributes"`
	Hosts       []constraint.Hosts  `yaml:"hosts"`
	Runtimes    []string            `yaml:"runtimes"`
	Staging     string              `yaml:"staging"`
	Env         map[string]string   `yaml:"env"`
	Resources   map[string]Resource `yaml:"resources"`

	// Conf is what the files in HadoopConf held at the start, or nil. Warnings are about them.
	Conf     *hadoopconf.Conf
	Warnings []string
}

// Route sends the jobs that it matches to some clusters.
type Route struct {
	Match      Match               `yaml:"match"`
	To         []string            `yaml:"to"`
	Relay      string              `yaml:"relay"`
	Constraint string              `yaml:"constraint"`
	Env        map[string]string   `yaml:"env"`
	Resources  map[string]Resource `yaml:"resources"`
}

// Match holds patterns. A job must match one pattern of every list that is not empty.
type Match struct {
	Queue []string `yaml:"queue"`
	User  []string `yaml:"user"`
	Name  []string `yaml:"name"`
	Type  []string `yaml:"type"`
	Tag   []string `yaml:"tag"`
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

// Cache says how replies are shared.
type Cache struct {
	TTL      time.Duration `yaml:"ttl"`
	MaxBytes Bytes         `yaml:"max_bytes"`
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
	Clusters  []string // see clusterOf
	StateOnly bool     // the caller needs no clusters
}

func defaults() *Config {
	name := "yarngate"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return &Config{
		Listen:         "127.0.0.1:8032",
		State:          "yarngate-state",
		Schemas:        "yarngate-schemas",
		User:           name,
		Retention:      7 * 24 * time.Hour,
		MaxConnections: 20_000,
		Cache:          Cache{TTL: 250 * time.Millisecond, MaxBytes: 64 << 20},
		Queue: Queue{
			MaxJobs: 100_000, MaxBytes: 4 << 30, MaxSubmission: 16 << 20, MaxParked: 10_000, MaxParkedBytes: 256 << 20, MaxInFlight: 32,
			MaxWait: 12 * time.Hour, Hold: 90 * time.Second, Confirm: 5 * time.Second, Ramp: 10 * time.Second,
		},
	}
}

// Load builds the settings. Its error lists every fault, each with its file and line.
func Load(flags Flags) (*Config, error) {
	c, faults := defaults(), &faults{file: flags.File, lines: map[string]int{}}
	switch {
	case flags.File != "" && len(flags.Clusters) > 0:
		return nil, errors.New("give either --config or --cluster, not both")
	case flags.File != "":
		text, err := readText(flags.File)
		if err != nil {
			return nil, err
		}
		if decode(text, c, faults); faults.err() != nil {
			return nil, faults.err()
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
	if flags.State != "" {
		c.State = flags.State
	}
	if len(c.Clusters) == 0 && !flags.StateOnly {
		faults.add("clusters", "name at least one cluster")
	}
	c.validate(faults)
	c.validateKerberos(faults)
	if !flags.StateOnly { // a command may run as a user who cannot read the keys
		c.loadTLS(faults)
		c.loadKerberos(faults)
	}
	return c, faults.err()
}

// clusterOf reads [NAME=]WHERE. That is web addresses, or client addresses, with commas between them, or a conf folder.
func clusterOf(flag string) Cluster {
	name, where, named := strings.Cut(flag, "=")
	if !named || strings.Contains(name, "/") { // a URL or a path may have an = of its own
		name, where = "", flag
	}
	addresses := strings.Split(where, ",")
	switch {
	case strings.Contains(where, "://"):
		first, err := url.Parse(addresses[0])
		if name == "" && err == nil {
			name = first.Host
		}
		return Cluster{Name: name, Web: addresses}
	case strings.Contains(where, "/"):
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
	resolve(&c.State, &c.Schemas, &c.Staging, &c.AuditLog, &c.TLS.CA, &c.TLS.Cert, &c.TLS.Key, &c.Kerberos.Keytab, &c.Kerberos.Krb5Conf, &c.Kerberos.HadoopConf)
	for i := range c.Clusters {
		resolve(&c.Clusters[i].HadoopConf, &c.Clusters[i].Staging, &c.Clusters[i].TLS.CA, &c.Clusters[i].TLS.Cert, &c.Clusters[i].TLS.Key)
		resolveResources(c.Clusters[i].Resources)
	}
	for _, route := range c.Routes {
		resolveResources(route.Resources)
	}
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s: the file is over the limit of %d bytes", path, maxFileBytes)
	}
	// A no-break space comes from text pasted out of a web page.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)), nil
}
