package cluster

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas"
)

// Store is what is known of how an RM saves applications.
type Store struct {
	// MaxSubmission is the largest submission that the RM can take and save, or 0 if that is not known.
	MaxSubmission int64
	// Envelope is how much of that the store's own request takes, beside what the RM saves.
	Envelope int

	recovery      bool // true only if it is known to be on
	knowsRecovery bool
	maxCompleted  *int // how many ended applications it remembers; nil if that is not known
	fromWeb       bool // the RM's /conf page was read
}

// readStore takes what the RM's /conf page tells, if that was read. The config wins over it.
func readStore(served *hadoopconf.Conf, c config.Cluster) (store Store) {
	if served != nil {
		store = servedStore(served.Values())
	}
	if c.Recovery != nil {
		store.recovery = *c.Recovery
		store.knowsRecovery = true
	}
	store.maxCompleted = cmp.Or(c.MaxCompleted, store.maxCompleted)
	store.MaxSubmission = cmp.Or(int64(c.MaxSubmission), store.MaxSubmission)
	return store
}

// zkEnvelope allows for the rest of the transaction that saves an application: three paths, two lists of ACLs and the
// headers. ZooKeeper's limit is on the whole request, and it hangs up on a larger one, which an RM repeats for ever.
const zkEnvelope = 512

func servedStore(settings map[string]string) Store {
	const rm = "yarn.resourcemanager."
	number := func(key string) (int, bool) {
		value, err := strconv.Atoi(settings[key])
		return value, err == nil
	}
	class := settings[rm+"store.class"]
	volatile := strings.HasSuffix(class, "NullRMStateStore") || strings.HasSuffix(class, "MemoryRMStateStore")
	store := Store{
		recovery:      strings.EqualFold(settings[rm+"recovery.enabled"], "true") && class != "" && !volatile,
		knowsRecovery: true,
		fromWeb:       true,
	}
	if most, set := number(rm + "max-completed-applications"); set {
		if saved, set := number(rm + "state-store.max-completed-applications"); set {
			most = min(most, saved)
		}
		store.maxCompleted = &most
	}
	if frame, set := number("ipc.maximum.data.length"); set {
		store.MaxSubmission = int64(frame)
	}
	if store.recovery && strings.HasSuffix(class, "ZKRMStateStore") {
		store.MaxSubmission = 1 << 20 // ZooKeeper's own default, which old RMs do not check
		store.Envelope = zkEnvelope + 3*len(settings[rm+"zk-state-store.parent-path"])
		if znode, set := number(rm + "zk-max-znode-size.bytes"); set {
			store.MaxSubmission = int64(znode)
		}
	}
	return store
}

const (
	// webWarmUp is how long after its RPC port an RM's web server may need to answer.
	webWarmUp = time.Minute
	// Jobs wait for the /conf page for a part of that time: longer if it was read from the cluster's last RM.
	confWait             = 4 * time.Second
	confWaitIfReadBefore = 20 * time.Second
)

func (s *Session) storeUnread() bool {
	return len(s.settings().Web) > 0 && !s.Profile().Store.knowsRecovery && time.Since(s.Opened) < webWarmUp
}

func (s *Session) confPendingUntil() time.Time {
	profile := s.Profile()
	schedulerUnread := len(s.settings().Web) > 0 && len(profile.RMs) == 0 && !profile.Store.fromWeb
	switch {
	case !s.storeUnread() && !schedulerUnread:
		return time.Time{}
	case s.earlier != nil && s.earlier.Store.fromWeb:
		return s.Opened.Add(confWaitIfReadBefore)
	}
	return s.Opened.Add(confWait)
}

func (p *Profile) keepsJobs() bool {
	return p.Store.recovery && p.Adapter.Release().Has(schemas.RecoversEndedApps)
}

// maxCompleted is the RM's setting, or else its release's default.
func (p *Profile) maxCompleted() int {
	switch {
	case p.Store.maxCompleted != nil:
		return *p.Store.maxCompleted
	case p.Adapter.Release().Has(schemas.FewCompletedApps):
		return 1000
	}
	return 10_000
}

// MaxSubmission is the limit in the config, which holds before the cluster has been reached. It is 0 if there is none.
func (c *Cluster) MaxSubmission() int64 { return int64(c.settings.Load().MaxSubmission) }
