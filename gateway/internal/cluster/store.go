package cluster

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas"
)

// Store is what is known of how an RM saves applications.
type Store struct {
	// Recovery is true only if it is known to be on.
	Recovery bool
	// MaxSubmission is the largest submission that the RM can take and save, or 0 if that is not known.
	MaxSubmission int64

	maxCompleted  int // how many ended applications it remembers, if knowsMax
	knowsMax      bool
	knowsRecovery bool
	source        string // the page that was read, if one was
}

// readStore takes what the RM's /conf tells, if it was read. The config wins over it.
func readStore(conf *hadoopconf.Conf, web string, c config.Cluster) (store Store) {
	if conf != nil {
		settings := conf.Values()
		const rm = "yarn.resourcemanager."
		number := func(key string) (int, bool) {
			value, err := strconv.Atoi(settings[key])
			return value, err == nil
		}
		class := settings[rm+"store.class"]
		store.source, store.knowsRecovery = web, true
		store.Recovery = strings.EqualFold(settings[rm+"recovery.enabled"], "true") &&
			class != "" && !strings.HasSuffix(class, "NullRMStateStore") && !strings.HasSuffix(class, "MemoryRMStateStore")

		store.maxCompleted, store.knowsMax = number(rm + "max-completed-applications")
		if saved, set := number(rm + "state-store.max-completed-applications"); set && store.knowsMax {
			store.maxCompleted = min(store.maxCompleted, saved)
		}
		if frame, set := number("ipc.maximum.data.length"); set {
			store.MaxSubmission = int64(frame)
		}
		if store.Recovery && strings.HasSuffix(class, "ZKRMStateStore") {
			store.MaxSubmission = 1 << 20 // ZooKeeper's own default, which old RMs do not check
			if znode, set := number(rm + "zk-max-znode-size.bytes"); set {
				store.MaxSubmission = int64(znode)
			}
		}
	}
	if c.Recovery != nil {
		store.Recovery, store.knowsRecovery = *c.Recovery, true
	}
	if c.MaxCompleted != nil {
		store.maxCompleted, store.knowsMax = *c.MaxCompleted, true
	}
	if c.MaxSubmission > 0 {
		store.MaxSubmission = int64(c.MaxSubmission)
	}
	return store
}

// webWarmUp is how long after its RPC port an RM's web side may need to answer.
const webWarmUp = time.Minute

// StoreUnread tells whether the RM's /conf has not answered yet, but still may. Recovery must not be taken for off meanwhile.
func (s *Session) StoreUnread() bool {
	return len(s.cluster.settings.Load().Web) > 0 && !s.Profile().Store.knowsRecovery && time.Since(s.Opened) < webWarmUp
}

// ConfPending is StoreUnread for those who hold jobs up by waiting. It is brief if the web side has never worked.
func (s *Session) ConfPending() bool {
	patience := webWarmUp / 15
	if s.webWorked {
		patience = webWarmUp / 3
	}
	unpinned := len(s.cluster.settings.Load().Web) > 0 && len(s.Profile().RMs) == 0 && s.Profile().Store.source == ""
	return (s.StoreUnread() || unpinned) && time.Since(s.Opened) < patience
}

// KeepsJobs tells whether a job that this RM has saved is still known, live or ended, after a restart.
func (p *Profile) KeepsJobs() bool {
	return p.Store.Recovery && p.Adapter.Release().Has(schemas.RecoversEndedApps)
}

// MaxCompleted is how many ended applications the RM remembers: its setting, or else its release's default.
func (p *Profile) MaxCompleted() int {
	switch {
	case p.Store.knowsMax:
		return p.Store.maxCompleted
	case p.Adapter.Release().Has(schemas.FewCompletedApps):
		return 1000
	}
	return 10_000
}

// Warnings lists what an operator should know of the cluster.
func (p *Profile) Warnings() []string {
	const effect = `, so a job that is on its way when the RM restarts ends FAILED with "outcome unknown"`
	warnings := slices.Clip(p.warnings)
	if len(p.RMs) == 0 {
		warnings = append(warnings, "the scheduler's address is not known unless a NodeManager's web page tells it; "+
			"AMs that go by their own settings may not find it, so set `web`, `hadoop_conf` or `scheduler`")
	}
	switch {
	case !p.Store.knowsRecovery:
		return append(warnings, "whether the RM has recovery on cannot be read, and it is assumed off"+effect+"; set `web` or `recovery`")
	case !p.Store.Recovery:
		return append(warnings, "the RM has recovery off"+effect)
	case !p.KeepsJobs():
		return append(warnings, "an RM of this release forgets ended jobs even with recovery on"+effect)
	}
	return warnings
}

// MaxSubmission is the limit in the config, which holds before the cluster has been reached. It is 0 if there is none.
func (c *Cluster) MaxSubmission() int64 { return int64(c.settings.Load().MaxSubmission) }
