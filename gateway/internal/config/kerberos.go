package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
)

// Kerberos is the gateway's own principal, and its rules for clients.
type Kerberos struct {
	Principal   string                `yaml:"principal"`
	Keytab      string                `yaml:"keytab"`
	Krb5Conf    string                `yaml:"krb5_conf"`
	Protection  []string              `yaml:"protection"`
	Clients     string                `yaml:"clients"`
	HadoopConf  string                `yaml:"hadoop_conf"`
	AuthToLocal []string              `yaml:"auth_to_local"`
	ProxyUsers  map[string]auth.Proxy `yaml:"proxy_users"`
	OpenMetrics bool                  `yaml:"open_metrics"`

	// The rest is derived from the keys above.
	Levels   hrpc.Protection    `yaml:"-"`
	Identity *kerberos.Identity `yaml:"-"` // nil without a principal
	OwnName  string             `yaml:"-"` // the short name of the principal
	Policy   *auth.Policy       `yaml:"-"` // nil only under Flags.StateOnly
}

// Required tells whether clients must authenticate.
func (k *Kerberos) Required() bool { return k.Principal != "" && k.Clients != "simple" }

// ClusterKerberos is how a cluster's servers authenticate.
type ClusterKerberos struct {
	Principal          string   `yaml:"principal"`
	Protection         []string `yaml:"protection"`
	TrustSimpleClients bool     `yaml:"trust_simple_clients"`
	NameNode           string   `yaml:"namenode"`
	DataTransfer       string   `yaml:"data_transfer"`

	// The rest is derived from the keys above.
	Levels hrpc.Protection    `yaml:"-"`
	RM     kerberos.Principal `yaml:"-"`
	NN     kerberos.Principal `yaml:"-"`
}

// levelNames are in the order of the bits of [hrpc.Protection].
var levelNames = []string{"authentication", "integrity", "privacy"}

func readLevels(errs *errorList, path string, names []string) (levels hrpc.Protection) {
	for _, name := range auth.List(strings.Join(names, ",")) {
		oneOf(errs, path, &name, levelNames...)
		if bit := slices.Index(levelNames, name); bit >= 0 {
			levels |= 1 << bit
		}
	}
	return cmp.Or(levels, hrpc.AnyProtection)
}

func readPrincipal(errs *errorList, path, text string) kerberos.Principal {
	p, err := kerberos.ParsePrincipal(text)
	if text != "" && (err != nil || p.Host == "") {
		errs.add(path, "%q is not a service's principal, such as rm/_HOST@EXAMPLE.COM", text)
	}
	return p
}

func (c *Config) validateKerberos(errs *errorList) {
	k := &c.Kerberos
	if errs.isGiven("kerberos") && (k.Principal == "" || k.Keytab == "") {
		errs.add("kerberos", "give `principal` and `keytab`")
	}
	readPrincipal(errs, "kerberos.principal", k.Principal)
	oneOf(errs, "kerberos.clients", &k.Clients, "kerberos", "simple")
	k.Levels = readLevels(errs, "kerberos.protection", k.Protection)
	for i := range c.Clusters {
		c.Clusters[i].validateKerberos(errs, clusterPath(i)+".kerberos", k)
	}
}

func (c *Cluster) validateKerberos(errs *errorList, path string, gateway *Kerberos) {
	k := &c.Kerberos
	if !errs.isGiven(path) && k.Principal == "" {
		return
	}
	if c.Conf != nil {
		k.NameNode = cmp.Or(k.NameNode, c.Conf.Get("dfs.namenode.kerberos.principal"))
		k.DataTransfer = cmp.Or(k.DataTransfer, c.Conf.Get("dfs.data.transfer.protection"))
	}
	if k.DataTransfer != "" {
		k.DataTransfer = readLevels(errs, path+".data_transfer", []string{k.DataTransfer}).Strongest().String()
	}
	k.RM = readPrincipal(errs, path+".principal", k.Principal)
	k.NN = readPrincipal(errs, path+".namenode", k.NameNode)
	k.Levels = readLevels(errs, path+".protection", k.Protection)
	switch {
	case k.Principal == "":
		errs.add(path, "give the `principal` of its RMs")
	case gateway.Principal == "":
		errs.add(path, "the gateway needs a principal of its own; add `kerberos` at the top")
	case !gateway.Required() && !k.TrustSimpleClients:
		errs.add(path, "with `kerberos.clients: simple`, anyone who reaches the gateway could be any user "+
			"on this cluster; if that is meant, set `trust_simple_clients: true` here")
	}
}

// loadKerberos reads the keytab, and the Hadoop settings from which the rules for clients come.
func (c *Config) loadKerberos(errs *errorList) {
	k := &c.Kerberos
	var realm string
	var err error
	if k.Principal != "" && k.Keytab != "" {
		if k.Identity, err = kerberos.Load(k.Principal, k.Keytab, k.Krb5Conf); err != nil {
			errs.add("kerberos", "%v", err)
			return
		}
		realm = k.Identity.DefaultRealm()
	}
	// With no folder of its own, the gateway takes that of the first Kerberized cluster that has one.
	for _, cluster := range c.Clusters {
		if cluster.Kerberos.Principal != "" {
			k.HadoopConf = cmp.Or(k.HadoopConf, cluster.HadoopConf)
		}
	}
	var hadoop map[string]string
	if k.HadoopConf != "" {
		conf, err := hadoopconf.Load(k.HadoopConf)
		if err != nil {
			errs.add("kerberos.hadoop_conf", "%v", err)
			return
		}
		hadoop = conf.Values()
		if len(k.Protection) == 0 {
			k.Levels = readLevels(errs, "kerberos.hadoop_conf", []string{hadoop["hadoop.rpc.protection"]})
		}
	}
	k.Policy, err = auth.NewPolicy(hadoop, realm, strings.Join(k.AuthToLocal, "\n"), k.ProxyUsers)
	if err == nil && k.Identity != nil {
		k.OwnName, err = k.Policy.Names.Short(k.Identity.String())
	}
	if err != nil {
		errs.add("kerberos", "auth_to_local: %v", err)
	} else if k.Identity != nil && !errs.isGiven("user") {
		c.User = k.OwnName
	}
	for i := range c.Clusters {
		c.Clusters[i].warnOfOtherRules(k, hadoop)
	}
}

// warnOfOtherRules warns if the gateway may admit clients whom the cluster would refuse. A Kerberized RM sees only
// the gateway's connection, so the gateway must apply the RM's rules for it.
func (c *Cluster) warnOfOtherRules(gateway *Kerberos, hadoop map[string]string) {
	if c.Kerberos.Principal == "" || !gateway.Required() {
		return
	}
	if gateway.HadoopConf == "" {
		c.Warnings = append(c.Warnings, "its RMs cannot check clients' hosts, proxies or names, "+
			"and no `hadoop_conf` gives the gateway their rules")
		return
	}
	if c.Conf == nil {
		return
	}
	if keys := auth.Differences(hadoop, c.Conf.Values(), gateway.OwnName); keys != nil {
		warning := fmt.Sprintf("clients are judged by %s, which differs from its own settings in %s",
			gateway.HadoopConf, strings.Join(keys, ", "))
		c.Warnings = append(c.Warnings, warning)
	}
}
