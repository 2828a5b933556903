package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	inventoryEvery = 5 * time.Second
	// inventoryShare keeps the watcher to a tenth of the time, on an RM whose list of nodes is slow to make.
	inventoryShare = 10
	// sampledNodes is how many NMs are asked for their settings.
	sampledNodes = 3
	// settingsEvery is how often those settings, and users' queue ACLs, are read again.
	settingsEvery = time.Minute
	// slowSamples is how often in a row NMs may be too slow to answer, before their settings count as unreadable.
	// Until then the jobs that need those wait, and are not refused.
	slowSamples = 8
)

// An inventoryWatcher has a cluster's nodes, labels and runtimes. It also keeps the list of queues fresh.
type inventoryWatcher struct {
	latest   atomic.Pointer[inventoryState]
	runtimes atomic.Pointer[place.NodeRuntimes]
	sample   atomic.Pointer[sampledNode]
	sampling atomic.Bool // NMs are being asked
	timeouts int         // samples in a row that were too slow; guarded by sampling
	changed  wait.Signal // fires when latest is replaced, and when a sample ends

	wanted atomic.Bool   // a job is about to be refused on the latest state
	hurry  chan struct{} // wakes the watcher for that
}

// An inventoryState is never changed, only replaced.
type inventoryState struct {
	inventory  *place.Inventory // nil if there has never been one
	report     place.ClusterReport
	reportedBy *cluster.Session
	remoteHost string // the host of a live node other than the gateway's own host, if there is one

	// Of the last attempt, which may have failed.
	session *cluster.Session
	began   time.Time
}

// A sampledNode is the settings of one NM, and the RMs that they name.
type sampledNode struct {
	conf *hadoopconf.Conf
	rms  []hadoopconf.RM
}

func (w *inventoryWatcher) hasRead(session *cluster.Session) bool {
	return w.latest.Load().session == session && !w.sampling.Load()
}

// Inventory returns the cluster's nodes as they were last read, or nil if they never were.
func (m *Member) Inventory() *place.Inventory { return m.inventory.latest.Load().inventory }

// HasNodes tells whether a node has registered with the current RM.
func (m *Member) HasNodes() bool {
	session := m.ResponsiveOrNil()
	if session == nil {
		return false
	}
	// The first heartbeat, which counts them, comes later than the first inventory.
	state := m.inventory.latest.Load()
	return session.NodeCount() > 0 || state.reportedBy == session && state.inventory.Memory > 0
}

// inheritInventory starts from what the member before this one knew, if there was one.
func (m *Member) inheritInventory(earlier *Member) {
	var state inventoryState
	if earlier != nil {
		state = *earlier.inventory.latest.Load()
		m.inventory.runtimes.Store(earlier.inventory.runtimes.Load())
		m.inventory.sample.Store(earlier.inventory.sample.Load())
	}
	if state.inventory != nil { // the config gives nodes attributes too
		state.inventory = m.set.rules.NewInventory(m.Name, state.report)
	}
	m.inventory.latest.Store(&state)
	m.inventory.hurry = make(chan struct{}, 1)
}

// refreshInventory returns once there is an inventory that was begun after since, or the RM is down, or ctx ends.
func (m *Member) refreshInventory(ctx context.Context, since time.Time) {
	w := &m.inventory
	for ctx.Err() == nil {
		read := w.changed.Changed()
		changed := m.Changed()
		old := w.latest.Load().began.Before(since)
		if m.ResponsiveOrNil() == nil || !old && !w.sampling.Load() {
			return
		}
		if old {
			w.wanted.Store(true)
			select {
			case w.hurry <- struct{}{}:
			default:
			}
		}
		select {
		case <-read:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// watchInventory reads when the RM or its number of nodes changes, when a job wants it, and from time to time,
// until ctx ends.
func (m *Member) watchInventory(ctx context.Context) {
	w := &m.inventory
	var sampling sync.WaitGroup
	defer sampling.Wait()
	var pace inventoryPace
	var nextSample time.Time
	logged := ""
	for {
		session := m.awaitInventoryDue(ctx, pace)
		if session == nil {
			return
		}
		began := time.Now()
		nodesChanged := isNodeNews(pace.nodes, session.NodeCount(), pace.recounted)
		if nodesChanged && pace.nodes > 0 {
			pace.recounted = began
		}
		nodesChanged = nodesChanged || session != w.latest.Load().session
		pace.nodes = session.NodeCount()
		w.wanted.Store(false)
		after, webs, err := m.readInventory(ctx, session)
		if ctx.Err() != nil {
			return // the member that follows this one must not inherit a read that was cut short
		}
		if err == nil {
			logged = ""
		} else if err.Error() != logged {
			logged = err.Error()
			m.log.Warn("cannot survey the cluster's nodes", "cause", err)
		}
		known := w.runtimes.Load()
		sampleDue := nodesChanged || known == nil || known.Unreadable != "" || began.After(nextSample)
		if sampleDue && len(webs) > 0 && w.sampling.CompareAndSwap(false, true) {
			nextSample = began.Add(settingsEvery)
			sampling.Go(func() {
				w.sampleNodes(ctx, session, webs)
				m.set.changed.Broadcast()
			})
		}
		w.latest.Store(after)
		w.changed.Broadcast()
		m.set.changed.Broadcast()
		pace.soonest = began.Add(min(inventoryShare*time.Since(began), time.Minute))
		pace.next = began.Add(inventoryEvery)
	}
}

// An inventoryPace says when the same RM is read again: at next, or sooner for a reason, but never before soonest.
type inventoryPace struct {
	next, soonest time.Time
	nodes         int64     // at the last read
	recounted     time.Time // when a change in that number last caused a read
}

// isNodeNews tells whether a new number of nodes is worth a read out of turn. In a large cluster it changes all the
// time, so only the first change in a while is, and the first node and the last.
func isNodeNews(before, now int64, recounted time.Time) bool {
	return now != before && (before == 0 || now == 0 || time.Since(recounted) >= settingsEvery)
}

// awaitInventoryDue returns the session to read, or nil once ctx has ended.
func (m *Member) awaitInventoryDue(ctx context.Context, pace inventoryPace) *cluster.Session {
	w := &m.inventory
	for ctx.Err() == nil {
		changed := m.Changed()
		var due <-chan time.Time
		if session := m.ResponsiveOrNil(); session != nil {
			pause := time.Until(pace.soonest)
			if !isNodeNews(pace.nodes, session.NodeCount(), pace.recounted) && !w.wanted.Load() {
				pause = max(pause, time.Until(pace.next))
			}
			if pause <= 0 || session != w.latest.Load().session {
				return session
			}
			due = time.After(pause)
		}
		select {
		case <-due:
		case <-changed:
		case <-w.hurry:
		case <-ctx.Done():
		}
	}
	return nil
}

// readInventory keeps what was known if the RM cannot be read. It also returns the web addresses of some live NMs.
func (m *Member) readInventory(ctx context.Context, session *cluster.Session) (*inventoryState, []string, error) {
	state := *m.inventory.latest.Load()
	state.session = session
	state.began = time.Now()
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	report, webs, err := readClusterReport(ctx, session)
	queuesErr := m.readQueueList(ctx, session) // the queues are kept fresh even if the nodes cannot be read
	if err := cmp.Or(err, queuesErr); err != nil {
		return &state, nil, err
	}
	remote := remoteHost(report.Nodes)
	if state.remoteHost == "" && remote != "" {
		logUnreachable(m.log, m.set, m.config, remote)
	}
	state.inventory = m.set.rules.NewInventory(m.Name, report)
	state.report = report
	state.reportedBy = session
	state.remoteHost = remote
	return &state, webs, nil
}

// sampleNodes reads the settings of some NMs. It keeps what was last read if none answers now.
func (w *inventoryWatcher) sampleNodes(ctx context.Context, session *cluster.Session, webs []string) {
	defer w.changed.Broadcast()
	defer w.sampling.Store(false)
	var settings []func(string) string
	unreadable := ""
	slow := false
	for _, web := range webs {
		conf, err := session.NodeSettings(ctx, web)
		if err != nil {
			unreadable = fmt.Sprintf("the settings of its NodeManager at %s cannot be read (%v)", web, err)
			slow = slow || errors.Is(err, context.DeadlineExceeded)
			continue
		}
		if settings == nil {
			w.sample.Store(&sampledNode{conf, session.RMsOf(ctx, conf)})
		}
		settings = append(settings, conf.Get)
	}
	known := w.runtimes.Load()
	switch {
	case len(settings) > 0:
		w.timeouts = 0
		w.runtimes.Store(place.ReadRuntimes(settings...))
	case slow && w.timeouts < slowSamples:
		w.timeouts++
	case known == nil || known.Unreadable != "":
		w.runtimes.Store(&place.NodeRuntimes{Unreadable: unreadable})
	}
}
