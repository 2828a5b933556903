package gateway

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	snapshotEvery = 30 * time.Second
	// snapshotWait is how long a call waits for the first snapshot of a new RM.
	snapshotWait = 4 * time.Second
)

// A keeper holds the latest snapshot of one cluster's scheduler.
type keeper struct {
	cluster *cluster.Cluster
	config  config.Cluster
	latest  atomic.Pointer[kept]
}

// kept is never changed. Its JSON form is a note in the journal.
type kept struct {
	Snapshot *cache.Snapshot `json:"snapshot"` // nil if there has never been one
	FromWeb  bool            `json:"from_web"`
	fault    string          // why the last refresh did not replace it
	session  *cluster.Session
}

func (k *keeper) key() string { return "scheduler/" + k.cluster.Name }

// newKeeper starts from the keeper under the last settings, or from the journal, or else from the config alone if that names the release.
func (g *gateway) newKeeper(ctx context.Context, c *cluster.Cluster, settings config.Cluster, earlier *keeper) *keeper {
	k, stored := &keeper{cluster: c, config: settings}, &kept{}
	if earlier != nil && earlier.latest.Load().Snapshot != nil {
		*stored = *earlier.latest.Load()
	} else if found, err := g.journal.GetValue(ctx, k.key(), stored); !found || err != nil {
		stored = &kept{}
		if release, err := g.config.Catalog.Find(settings.Release); err == nil && settings.HadoopConf != "" {
			if in, err := cluster.LocalInputs(settings, release); err == nil {
				stored.Snapshot, _ = cache.Build(in)
			}
		}
	}
	if stored.Snapshot != nil {
		stored.Snapshot = stored.Snapshot.Patched(cache.Inputs{Scheduler: cache.Rule(settings.Follows), Calculator: settings.Calculator})
	}
	k.latest.Store(stored)
	return k
}

// current gives a new RM a moment to be read, so that it is not judged by the one before it.
func (k *keeper) current(ctx context.Context) *kept {
	session, _ := k.cluster.AwaitSession(ctx)
	for session != nil && k.latest.Load().session != session && time.Since(session.Opened) < snapshotWait && wait.For(ctx, 5*time.Millisecond) {
		session = k.cluster.ResponsiveOrNil()
	}
	return k.latest.Load()
}

// keepSnapshot refreshes when the RM or its number of nodes changes, and from time to time, until ctx ends.
func (g *gateway) keepSnapshot(ctx context.Context, k *keeper) {
	var next time.Time
	var noted *cache.Snapshot
	for nodes, pause := int64(0), time.Second; wait.For(ctx, 20*time.Millisecond); {
		session, before := k.cluster.ResponsiveOrNil(), k.latest.Load()
		if session == nil || session == before.session && session.NodeCount() == nodes && time.Now().Before(next) {
			continue
		}
		if nodes = session.NodeCount(); session != before.session {
			pause = time.Second // a web side that is starting gets early second tries
		}
		after := k.refresh(ctx, session, before)
		next, pause = time.Now().Add(pause), min(2*pause, snapshotEvery)
		k.latest.Store(after)
		if after.fault != before.fault && after.fault != "" && ctx.Err() == nil {
			g.log.Warn("cannot refresh the scheduler's settings", "cluster", k.cluster.Name, "cause", after.fault)
		} else if after.fault == "" && (session != before.session || before.fault != "") {
			g.log.Info("read the scheduler's settings", "cluster", k.cluster.Name)
		}
		if after.Snapshot != nil && !reflect.DeepEqual(noted, after.Snapshot) && g.journal.PutValue(ctx, k.key(), after, forGood()) == nil {
			noted = after.Snapshot
		}
	}
}

// refresh keeps the last good snapshot if anything that went into it cannot be read now.
func (k *keeper) refresh(ctx context.Context, session *cluster.Session, before *kept) *kept {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	after := &kept{Snapshot: before.Snapshot, FromWeb: before.FromWeb, session: session}
	failed := func(err error) *kept {
		after.fault = err.Error()
		return after
	}
	in, localFault := cluster.LocalInputs(k.config, session.Profile().Adapter.Release())
	if err := session.ProbeScheduler(ctx, &in); err != nil {
		return failed(err)
	}
	if before.Snapshot != nil {
		after.Snapshot = before.Snapshot.Patched(in)
	}
	if localFault != nil {
		return failed(localFault)
	}
	fromWeb, err := session.ReadScheduler(ctx, &in)
	if err != nil {
		if failed(err); before.FromWeb && before.Snapshot.Release == in.Release.String() {
			return after
		}
	}
	snapshot, err := cache.Build(in)
	if err != nil {
		return failed(err)
	}
	after.Snapshot, after.FromWeb = snapshot, fromWeb
	return after
}
