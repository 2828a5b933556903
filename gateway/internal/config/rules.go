package config

import (
	"strings"

	"github.com/yarngate/yarngate/internal/auth"
)

// noRules is the value of `rules` by which an operator says that a cluster has no rules but those that can be read.
const noRules = "none"

// HasNoRules tells whether rules of the cluster that cannot be read are taken to be absent.
func (c *Cluster) HasNoRules() bool { return c.Rules == noRules }

// RuleSettings returns the config's part in a cluster's rules.
func (c *Config) RuleSettings(cluster Cluster) auth.Settings {
	k := &c.Kerberos
	settings := auth.Settings{
		Cluster:       cluster.Name,
		RM:            cluster.Kerberos.RM,
		AuthToLocal:   strings.Join(k.AuthToLocal, "\n"),
		Proxies:       k.ProxyUsers,
		AnyProtection: len(k.Protection) > 0,
		Shared:        k.Shared,
	}
	if k.Identity != nil {
		settings.Realm = k.Identity.DefaultRealm()
	}
	return settings
}

// checkRuleSources keeps a gateway that other hosts reach from standing before a cluster whose rules it cannot know.
func (c *Config) checkRuleSources(errs *errorList) {
	if c.ListensOnLoopback() && len(c.Balancers) == 0 || c.Kerberos.HadoopConf != "" {
		return
	}
	for i, cluster := range c.Clusters {
		if len(cluster.Web) == 0 && cluster.HadoopConf == "" && !cluster.HasNoRules() {
			errs.add(clusterPath(i), "other hosts reach the gateway, so it must know the rules of cluster %q; "+
				"give its `web` address or its `hadoop_conf`, or `rules: none` if it has none", cluster.Name)
		}
	}
}
