package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// A Profile is what is known of the active RM. It is never changed, only replaced.
type Profile struct {
	Release string // as it is shown to people: a release, or a range and the one assumed
	Source  Source
	Adapter *translators.Adapter
	Store   Store
	// RMs has the addresses at which AMs reach the cluster, the active RM's first. It is empty if they are not known.
	RMs []hadoopconf.RM

	Timestamp     int64            // changes when an RM starts or becomes active
	Maximum       *yarnpb.Resource // the largest container
	MinimumMemory int32            // the smallest, which only alpha RMs tell

	web      string // the active RM's web address, if one answers
	warnings []string
	served   *hadoopconf.Conf // the last /conf page that was read, or nil
	local    *hadoopconf.Conf // hadoop_conf, or nil
}

// A Source says how a release was learnt.
type Source string

// The sources, best first.
const (
	FromConfig Source = "config"
	FromREST   Source = "REST"
	FromRPC    Source = "RPC"
)

// Setting returns one of the cluster's keys, or "". The RM's own page wins over hadoop_conf.
func (p *Profile) Setting(key string) (value string) {
	for _, conf := range []*hadoopconf.Conf{p.served, p.local} {
		if conf != nil {
			value = cmp.Or(value, conf.Get(key))
		}
	}
	return value
}

// Web returns the active RM's web address, without any password in it, or "".
func (p *Profile) Web() string {
	parsed, err := url.Parse(p.web)
	if err != nil {
		return ""
	}
	parsed.User = nil
	return parsed.String()
}

// Explain names the cluster and its release in an error from its adapter.
func (p *Profile) Explain(cluster string, err error) error {
	if _, lacks := errors.AsType[*translators.UnsupportedError](err); !lacks {
		return err
	}
	advice := ""
	if p.Source == FromRPC {
		advice = " (its release was told over RPC; set `web` or `release` for it if it is newer)"
	}
	return fmt.Errorf("cluster %q runs Hadoop %s, which has %w%s", cluster, p.Release, err, advice)
}

// Warnings lists what an operator should know of the cluster.
func (p *Profile) Warnings() []string {
	const effect = `, so a job that is on its way when the RM restarts ends with "outcome unknown"`
	warnings := slices.Clip(p.warnings)
	if len(p.RMs) == 0 {
		warnings = append(warnings,
			"the scheduler's address is not known unless a NodeManager's web page tells it; "+
				"AMs that go by their own settings may not find it, so set `web`, `hadoop_conf` or `scheduler`")
	}
	switch {
	case !p.Store.knowsRecovery:
		return append(warnings,
			"whether the RM has recovery on cannot be read, and it is assumed off"+effect+"; set `web` or `recovery`")
	case !p.Store.recovery:
		return append(warnings, "the RM has recovery off"+effect)
	case !p.keepsJobs():
		return append(warnings, "an RM of this release forgets ended jobs even with recovery on"+effect)
	}
	return warnings
}
