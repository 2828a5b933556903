// Package fleet has one Member for each configured cluster. A member joins the cluster's settings to its connection,
// and keeps fresh what placement needs to know of it: its scheduler, its nodes and queues, and its files.
package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/staging"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/wait"
)

// A Fleet outlives reloads. Its methods must not be called at the same time.
type Fleet struct {
	journal   *journal.Journal
	telemetry *telemetry.Telemetry
	log       *slog.Logger
	builds    staging.Builds
	current   *Set
	states    wait.Signal
}

// NewFleet returns a fleet without members. Its nodes are given the relay from builds.
func NewFleet(j *journal.Journal, t *telemetry.Telemetry, log *slog.Logger, builds staging.Builds) *Fleet {
	return &Fleet{journal: j, telemetry: t, log: log, builds: builds, current: &Set{}}
}

// StateChanged returns a channel that is closed when a cluster is drained, paused or resumed. It may be called at any
// time.
func (f *Fleet) StateChanged() <-chan struct{} { return f.states.Changed() }

// A Set is the members under one version of the settings. Its members and settings never change.
type Set struct {
	// Advertised is the HOST:PORT at which nodes and browsers reach the gateway.
	Advertised string
	// Builds are the relay's binaries.
	Builds   staging.Builds
	settings *config.Config
	rules    *place.Rules
	members  []*Member
	clusters []*cluster.Cluster
	byName   map[string]*Member
	changed  wait.Signal
	states   *wait.Signal // the fleet's
}

// Changed returns a channel that is closed when a member's state has changed, or its scheduler, nodes, queue ACLs
// or files have been read again.
func (s *Set) Changed() <-chan struct{} { return s.changed.Changed() }

// All returns the members in the order of the config.
func (s *Set) All() []*Member { return s.members }

// Clusters returns the members' connections, in the same order.
func (s *Set) Clusters() []*cluster.Cluster { return s.clusters }

// Get returns nil for a name that is not configured.
func (s *Set) Get(name string) *Member { return s.byName[name] }

// Nearest returns the name of the member that a mistyped name most likely means.
func (s *Set) Nearest(name string) string {
	return spelling.Nearest(name, slices.Sorted(maps.Keys(s.byName)))
}

// Apply makes the members of new settings. A cluster that was there before keeps its connection and what is known
// of it, and one that is gone is disconnected. With an error, nothing has changed.
//
// port is the one that the gateway listens on. force allows dropping a cluster that has unfinished jobs.
func (f *Fleet) Apply(
	ctx context.Context, settings *config.Config, rules *place.Rules, port string, force bool,
) (*Set, error) {
	set := &Set{
		Advertised: AdvertisedAddress(settings, port),
		Builds:     f.builds,
		settings:   settings,
		rules:      rules,
		states:     &f.states,
		byName:     map[string]*Member{},
	}
	if err := f.checkAdvertised(set); err != nil {
		return nil, err
	}
	if err := f.checkQueueMaps(ctx, settings); err != nil {
		return nil, err
	}
	states := map[string]*clusterState{}
	for _, c := range settings.Clusters {
		states[c.Name] = newClusterState(f.journal, c.Name)
		if earlier := f.current.Get(c.Name); earlier != nil {
			states[c.Name] = earlier.state
		}
		if err := states[c.Name].read(ctx); err != nil {
			return nil, err
		}
	}
	if err := f.checkDropped(ctx, settings, force); err != nil {
		return nil, err
	}

	for _, m := range f.current.members {
		m.stopWatchers()
	}
	for _, c := range settings.Clusters {
		m := f.startMember(ctx, set, c, states[c.Name])
		set.members = append(set.members, m)
		set.clusters = append(set.clusters, m.Cluster)
		set.byName[c.Name] = m
	}
	f.replace(set)
	return set, nil
}

// Close stops every member.
func (f *Fleet) Close() {
	for _, m := range f.current.members {
		m.stopWatchers()
	}
	f.replace(&Set{})
}

func (f *Fleet) replace(next *Set) {
	for _, m := range f.current.members {
		if next.Get(m.Name) == nil {
			m.state.dropped.Store(true)
			m.disconnect()
		}
	}
	f.current = next
}

// checkDropped refuses settings under which jobs that the gateway has acknowledged could no longer be found.
func (f *Fleet) checkDropped(ctx context.Context, settings *config.Config, force bool) error {
	forced, _, err := f.journal.DroppedClusters().Get(ctx)
	if err != nil {
		return err
	}
	f.journal.Refresh(ctx)
	stranded := f.strandedJobs(settings)
	dropped := slices.Sorted(maps.Keys(stranded))
	var reasons []string
	for _, name := range dropped {
		if !force && !slices.Contains(forced, name) {
			reasons = append(reasons,
				fmt.Sprintf("cluster %q has %d unfinished jobs, and is not in the settings", name, stranded[name]))
		}
	}
	if reasons != nil {
		return fmt.Errorf("%s; put it back and run `yarngate cluster drain --wait`, or give --force. "+
			"If it is gone for good, `yarngate cluster retire` ends its jobs",
			strings.Join(reasons, "; "))
	}
	if slices.Equal(dropped, forced) {
		return nil
	}
	return f.journal.DroppedClusters().Put(ctx, dropped)
}

// strandedJobs counts the acknowledged jobs that have none of their clusters in the settings, by the first of those.
func (f *Fleet) strandedJobs(settings *config.Config) map[string]int {
	configured := map[string]bool{}
	for _, c := range settings.Clusters {
		configured[c.Name] = true
	}
	stranded := map[string]int{}
	for _, a := range f.journal.Unfinished(func(a *journal.Application) bool { return a.Digest != nil }) {
		homes := a.Homes()
		if len(homes) > 0 && !slices.ContainsFunc(homes, func(name string) bool { return configured[name] }) {
			stranded[homes[0]]++
		}
	}
	return stranded
}

// rmMemory keeps in the journal the RMs that clusters' web addresses have told of.
type rmMemory struct{ *Fleet }

func (m rmMemory) Recall(ctx context.Context, webs []string) []hadoopconf.RM {
	rms, _, _ := m.journal.ClusterRMs(webs).Get(ctx) // without it, the web addresses are asked
	return rms
}

func (m rmMemory) Remember(ctx context.Context, webs []string, rms []hadoopconf.RM) {
	if err := m.journal.ClusterRMs(webs).Put(ctx, rms); err != nil && ctx.Err() == nil {
		m.log.Warn("cannot store the addresses of a cluster's RMs", "cause", err)
	}
}
