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

	Levels   hrpc.Protection
	Identity *kerberos.Identity // nil without a principal
	OwnName  string             // the user that the principal is
	Policy   *auth.Policy       // never nil, once the keys are loaded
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

	Levels hrpc.Protection
	RM, NN kerberos.Principal
}

var levelNames = []string{"authentication", "integrity", "privacy"}

func readLevels(f *faults, path string, names []string) (levels hrpc.Protection) {
	for _, name := range auth.List(strings.Join(names, ",")) {
		if oneOf(f, path, &name, levelNames...); slices.Contains(levelNames, name) {
			levels |= 1 << slices.Index(levelNames, name)
		}
	}
	return cmp.Or(levels, hrpc.AnyProtection)
}

func readPrincipal(f *faults, path, text string) kerberos.Principal {
	p, err := kerberos.ParsePrincipal(text)
	if text != "" && (err != nil || p.Host == "") {
		f.add(path, "%q is not a service's principal, such as rm/_HOST@EXAMPLE.COM", text)
	}
	return p
}

func (c *Config) validateKerberos(f *faults) {
	k := &c.Kerberos
	if f.lines["kerberos"] != 0 && (k.Principal == "" || k.Keytab == "") {
		f.add("kerberos", "give `principal` and `keytab`")
	}
	readPrincipal(f, "kerberos.principal", k.Principal)
	oneOf(f, "kerberos.clients", &k.Clients, "kerberos", "simple")
	k.Levels = readLevels(f, "kerberos.protection", k.Protection)
	for i := range c.Clusters {
		own, path := &c.Clusters[i].Kerberos, fmt.Sprintf("clusters[%d].kerberos", i)
		if f.lines[path] == 0 && own.Principal == "" {
			continue
		}
		if conf := c.Clusters[i].Conf; conf != nil {
			own.NameNode = cmp.Or(own.NameNode, conf.Get("dfs.namenode.kerberos.principal"))
			own.DataTransfer = cmp.Or(own.DataTransfer, conf.Get("dfs.data.transfer.protection"))
		}
		if own.DataTransfer != "" {
			own.DataTransfer = readLevels(f, path+".data_transfer", []string{own.DataTransfer}).Strongest().String()
		}
		own.RM, own.NN = readPrincipal(f, path+".principal", own.Principal), readPrincipal(f, path+".namenode", own.NameNode)
		switch own.Levels = readLevels(f, path+".protection", own.Protection); {
		case own.Principal == "":
			f.add(path, "give the `principal` of its RMs")
		case k.Principal == "":
			f.add(path, "the gateway needs a principal of its own; add `kerberos` at the top")
		case !k.Required() && !own.TrustSimpleClients:
			f.add(path, "with `kerberos.clients: simple`, anyone who reaches the gateway could be any user on this cluster; if that is meant, set `trust_simple_clients: true` here")
		}
	}
}

func (c *Config) loadKerberos(f *faults) {
	k, realm, hadoop := &c.Kerberos, "", map[string]string(nil)
	var err error
	if k.Principal != "" && k.Keytab != "" {
		if k.Identity, err = kerberos.Load(k.Principal, k.Keytab, k.Krb5Conf); err != nil {
			f.add("kerberos", "%v", err)
			return
		}
		realm = k.Identity.DefaultRealm()
	}
	for _, cluster := range c.Clusters {
		if cluster.Kerberos.Principal != "" {
			k.HadoopConf = cmp.Or(k.HadoopConf, cluster.HadoopConf)
		}
	}
	if k.HadoopConf != "" {
		conf, err := hadoopconf.Load(k.HadoopConf)
		if err != nil {
			f.add("kerberos.hadoop_conf", "%v", err)
			return
		}
		hadoop = conf.Values()
		if len(k.Protection) == 0 {
			k.Levels = readLevels(f, "kerberos.hadoop_conf", []string{hadoop["hadoop.rpc.protection"]})
		}
	}
	if k.Policy, err = auth.NewPolicy(hadoop, realm, strings.Join(k.AuthToLocal, "\n"), k.ProxyUsers); err == nil && k.Identity != nil {
		k.OwnName, err = k.Policy.Names.Short(k.Identity.String())
	}
	if err != nil {
		f.add("kerberos", "auth_to_local: %v", err)
	} else if k.Identity != nil && f.lines["user"] == 0 {
		c.User = k.OwnName
	}
	for i := range c.Clusters {
		switch cluster := &c.Clusters[i]; {
		case cluster.Kerberos.Principal == "" || !k.Required():
		case k.HadoopConf == "":
			cluster.Warnings = append(cluster.Warnings, "its RMs cannot check clients' hosts, proxies or names, and no `hadoop_conf` gives the gateway their rules")
		case cluster.Conf != nil:
			if keys := auth.Differences(hadoop, cluster.Conf.Values(), k.OwnName); keys != nil {
				cluster.Warnings = append(cluster.Warnings, fmt.Sprintf("clients are judged by %s, which differs from its own settings in %s", k.HadoopConf, strings.Join(keys, ", ")))
			}
		}
	}
}
