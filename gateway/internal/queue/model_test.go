package queue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A mishap is what befalls the next submit call on a cluster.
type mishap string

const (
	noMishap    mishap = ""
	replyLost   mishap = "the reply is lost"
	requestLost mishap = "the request is lost"
	arrivesLate mishap = "the request arrives after the call has failed"
	hangs       mishap = "the call hangs"
	tooBusy     mishap = "the RM is too busy"
	refused     mishap = "the RM refuses the job"
	queueFull   mishap = "the scheduler's queue is full"
)

var mishaps = []mishap{replyLost, requestLost, arrivesLate, hangs, tooBusy, refused, queueFull}

// A modelCluster has the behaviour of RMs that exactly-once depends on, and nothing else. It is a [Cluster].
type modelCluster struct {
	name         string
	recovery     bool
	maxCompleted int
	saveTime     time.Duration
	changed      wait.Signal

	mu      sync.Mutex
	run     *modelRM // nil while it is down
	runs    int64
	apps    map[yarn.AppID]*yarnpb.ApplicationReport
	starts  map[yarn.AppID]int
	ends    map[yarn.AppID]yarnpb.YarnApplicationState // of the jobs that started
	late    map[yarn.AppID]bool                        // a request for them came after its call had failed
	mishaps []mishap
	drained bool
	pending sync.WaitGroup // saves, and requests on their way
}

func newModelCluster(name string) *modelCluster {
	return &modelCluster{
		name:         name,
		recovery:     true,
		maxCompleted: 1000,
		apps:         map[yarn.AppID]*yarnpb.ApplicationReport{},
		starts:       map[yarn.AppID]int{},
		ends:         map[yarn.AppID]yarnpb.YarnApplicationState{},
		late:         map[yarn.AppID]bool{},
	}
}

func (c *modelCluster) Name() string             { return c.name }
func (c *modelCluster) Changed() <-chan struct{} { return c.changed.Changed() }

func (c *modelCluster) RM() RM {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run == nil {
		return nil
	}
	return c.run
}

func (c *modelCluster) AwaitRM(context.Context) (RM, error) {
	if rm := c.RM(); rm != nil {
		return rm, nil
	}
	return nil, yarn.ErrUnavailable
}

func (c *modelCluster) change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

func (c *modelCluster) start() {
	c.change(func() {
		if c.run == nil {
			c.runs++
			c.run = &modelRM{c, c.runs, time.Now()}
		}
	})
}

// crash loses the applications that are not saved, and without recovery all of them.
func (c *modelCluster) crash() {
	c.change(func() {
		c.run = nil
		maps.DeleteFunc(c.apps, func(_ yarn.AppID, app *yarnpb.ApplicationReport) bool {
			return !c.recovery || yarn.Unsaved(app.GetYarnApplicationState())
		})
	})
}

// finishAll ends the jobs that run, and forgets the oldest ended ones beyond the limit. It keeps those of the last
// few seconds, which a late request could otherwise start again whatever a gateway did.
func (c *modelCluster) finishAll() {
	c.change(func() {
		var ended []*yarnpb.ApplicationReport
		for _, app := range c.apps {
			if app.GetYarnApplicationState() == yarnpb.YarnApplicationState_RUNNING {
				c.end(app, yarnpb.YarnApplicationState_FINISHED)
			}
			if yarn.Ended(app.GetYarnApplicationState()) {
				ended = append(ended, app)
			}
		}
		slices.SortFunc(ended, func(a, b *yarnpb.ApplicationReport) int {
			return cmp.Compare(b.GetFinishTime(), a.GetFinishTime())
		})
		for _, app := range ended[min(c.maxCompleted, len(ended)):] {
			if time.Since(time.UnixMilli(app.GetStartTime())) > lateBy {
				delete(c.apps, yarn.IDOf(app.GetApplicationId()))
			}
		}
	})
}

func (c *modelCluster) end(app *yarnpb.ApplicationReport, state yarnpb.YarnApplicationState) {
	if app.GetYarnApplicationState() == yarnpb.YarnApplicationState_RUNNING {
		c.ends[yarn.IDOf(app.GetApplicationId())] = state
	}
	app.YarnApplicationState = &state
	app.FinishTime = new(time.Now().UnixMilli())
}

// later runs a step under the lock after a pause, unless the RM has crashed by then.
func (r *modelRM) later(pause time.Duration, step func()) {
	r.pending.Go(func() {
		time.Sleep(pause)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.run == r {
			step()
		}
	})
}

// A modelRM is one run. It is an [RM].
type modelRM struct {
	*modelCluster
	timestamp int64
	opened    time.Time
}

const lateBy = 3 * time.Second

var (
	errNoReply = fmt.Errorf("no reply: %w", yarn.ErrUnavailable)
	errDown    = fmt.Errorf("%w: %w", yarn.ErrUnavailable, hrpc.ErrNotSent)
)

func (r *modelRM) RunInfo() cluster.RunInfo {
	return cluster.RunInfo{
		Timestamp:       r.timestamp,
		Opened:          r.opened,
		Release:         "3.4.2",
		KeepsJobs:       r.recovery,
		MaxCompleted:    r.maxCompleted,
		FiltersByFinish: true,
	}
}

func (r *modelRM) Submit(ctx context.Context, user auth.User, request []byte) error {
	id, _ := yarn.ParseID(string(request))
	happened, err := r.receive(user, id)
	if happened == hangs {
		<-ctx.Done()
	}
	return err
}

func (r *modelRM) receive(user auth.User, id yarn.AppID) (happened mishap, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.run != r {
		return noMishap, errDown
	}
	if len(r.mishaps) > 0 {
		happened = r.mishaps[0]
		r.mishaps = r.mishaps[1:]
	}
	switch happened {
	case requestLost:
		return happened, errNoReply
	case arrivesLate:
		r.later(lateBy, func() {
			r.late[id] = r.apps[id] == nil
			r.accept(user, id, false)
		})
		return happened, errNoReply
	case replyLost, hangs:
		r.accept(user, id, false)
		return happened, errNoReply
	case tooBusy:
		return happened, fmt.Errorf("%w: %w", errDown, hrpc.ErrBusy)
	case refused:
		return happened, yarn.Throw(yarn.Exception, "refused")
	default:
		r.accept(user, id, happened == queueFull)
		return happened, nil
	}
}

// accept ignores an id that the RM knows. A job starts once it is saved.
func (r *modelRM) accept(user auth.User, id yarn.AppID, full bool) {
	if r.apps[id] != nil {
		return
	}
	app := &yarnpb.ApplicationReport{
		ApplicationId:        id.Proto(),
		User:                 &user.Name,
		Name:                 new("job"),
		Queue:                new("default"),
		StartTime:            new(time.Now().UnixMilli()),
		YarnApplicationState: yarnpb.YarnApplicationState_NEW_SAVING.Enum(),
	}
	r.apps[id] = app
	r.later(r.saveTime, func() {
		switch {
		case yarn.Ended(app.GetYarnApplicationState()): // it was killed meanwhile
			return
		case full:
			app.Diagnostics = new("Queue root.default already has 1 applications")
			r.end(app, failed)
		default:
			app.YarnApplicationState = yarnpb.YarnApplicationState_RUNNING.Enum()
			r.starts[id]++
		}
	})
}

func (r *modelRM) Report(_ context.Context, _ auth.User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.run != r {
		return nil, errDown
	}
	if r.apps[id] == nil {
		return nil, yarn.NotFound(id)
	}
	return proto.CloneOf(r.apps[id]), nil
}

func (r *modelRM) List(_ context.Context, states []yarnpb.YarnApplicationState) ([]yarn.Listed, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.run != r {
		return nil, errDown
	}
	var reply yarnpb.GetApplicationsResponse
	for _, app := range r.apps {
		if slices.Contains(states, app.GetYarnApplicationState()) {
			reply.Applications = append(reply.Applications, app)
		}
	}
	return yarn.ReadList(yarn.Encode(&reply), nil)
}

func (r *modelRM) EndedSince(ctx context.Context, since int64) ([]yarn.Listed, error) {
	apps, err := r.List(ctx, yarn.EndedStates)
	return slices.DeleteFunc(apps, func(app yarn.Listed) bool { return app.FinishTime < since }), err
}

func (r *modelRM) Watch() *polls.Watch {
	list := func(ctx context.Context, _ []yarn.Listed) ([]yarn.Listed, error) { return r.List(ctx, yarn.LiveStates) }
	return polls.NewWatch(list, nil)
}

func (*modelRM) OwnUser() auth.User { return auth.User{Name: "yarn"} }

func (r *modelRM) Kill(_ context.Context, _ auth.User, id yarn.AppID, _ string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.run != r {
		return errDown
	}
	if r.apps[id] == nil {
		return yarn.NotFound(id)
	}
	if !yarn.Ended(r.apps[id].GetYarnApplicationState()) {
		r.end(r.apps[id], killed)
	}
	return nil
}

// A modelPlanner lets every job run on each cluster that is not drained. A job's body is its id.
type modelPlanner struct {
	clusters  []*modelCluster
	favourite string
	loads     atomic.Int64
	prepares  atomic.Int64
	changed   wait.Signal
	onPlace   func(record *journal.Application) // may be nil
	panicsIn  sync.Map                          // the step in which each job panics
	unfit     sync.Map                          // the cluster to which each job cannot be fitted
}

func (p *modelPlanner) Load(_ auth.User, _ hrpc.Dialect, body []byte) (Job, error) {
	p.loads.Add(1)
	id, err := yarn.ParseID(string(body))
	p.step("load", id)
	return modelJob{p, id}, err
}

func (p *modelPlanner) step(name string, id yarn.AppID) {
	if step, _ := p.panicsIn.Load(id); step == name {
		panic("a bug")
	}
}

func (p *modelPlanner) Changed() <-chan struct{} { return p.changed.Changed() }

func (p *modelPlanner) Score(name, _ string, _ int) float64 {
	if name == p.favourite {
		return 1
	}
	return 0
}

type modelJob struct {
	planner *modelPlanner
	id      yarn.AppID
}

func (j modelJob) Describe() Description { return Description{ID: j.id, Name: "job", Queue: "default"} }

func (j modelJob) Amend(*journal.Application) (Job, error) { return j, nil }

func (j modelJob) Place(_ context.Context, record *journal.Application, _ map[string]int) (*Placement, error) {
	if j.planner.onPlace != nil {
		j.planner.onPlace(record)
	}
	j.planner.step("place", j.id)
	placed := &Placement{}
	if _, found := j.planner.unfit.Load(j.id); found {
		placed.Hash = uint64(j.id.Number) // which gives it a lane of its own
	}
	for _, c := range j.planner.clusters {
		c.mu.Lock()
		if c.drained {
			placed.WaitingOn = append(placed.WaitingOn, c.name)
			placed.WaitReason = "a cluster is drained"
		} else {
			placed.Eligible = append(placed.Eligible, c.name)
		}
		c.mu.Unlock()
	}
	return placed, nil
}

func (j modelJob) Prepare(_ context.Context, _ *journal.Application, cluster string) (*Prepared, error) {
	j.planner.prepares.Add(1)
	if name, _ := j.planner.unfit.Load(j.id); name == cluster {
		return nil, fmt.Errorf("the staging folder is %w", yarn.ErrUnavailable)
	}
	j.planner.step("prepare", j.id)
	return &Prepared{Body: []byte(j.id.String())}, nil
}

// A rig is a queue on a real journal, at the default settings. It must run in a bubble.
type rig struct {
	*Queue
	t        rapid.TB
	settings *config.Config
	clusters []*modelCluster
	planner  *modelPlanner
	ctx      context.Context // ends when this run of the gateway does
	stop     func(crash bool)
}

var quiet = slog.New(slog.DiscardHandler)

func newRig(t rapid.TB, state string, clusters ...*modelCluster) *rig {
	settings, err := config.Load(config.Flags{State: state, StateOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, settings: settings, clusters: clusters}
	r.start()
	return r
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	j, err := journal.Open(ctx, r.settings.State, quiet)
	if err != nil {
		r.t.Fatal(err)
	}
	r.Queue = New(j, &telemetry.Telemetry{}, quiet)
	r.ctx = ctx
	r.reload("")
	stopQueue := wait.InBackground(ctx, r.Run)
	r.stop = func(crash bool) {
		if crash { // whatever the queue does from here on is not recorded
			_ = j.Close()
		}
		cancel()
		stopQueue()
		synctest.Wait()
		if !crash {
			_ = j.Close()
		}
	}
}

func (r *rig) reload(favourite string) {
	r.planner = &modelPlanner{clusters: r.clusters, favourite: favourite}
	var clusters []Cluster
	for _, c := range r.clusters {
		clusters = append(clusters, c)
	}
	r.Configure(r.settings.Queue, r.settings.Retention, clusters, r.planner)
}

func (r *rig) close() {
	r.stop(false)
	for _, c := range r.clusters {
		c.pending.Wait()
	}
}

func submission(user string, id yarn.AppID) *Submission {
	return &Submission{
		User:    auth.User{Name: user},
		Dialect: hrpc.IPC9,
		Body:    []byte(id.String()),
		Until:   time.Now().Add(time.Second),
	}
}

func (r *rig) recordOf(id yarn.AppID) *journal.Application {
	record, err := r.journal.Get(r.ctx, id)
	if err != nil {
		r.t.Fatal(err)
	}
	return record
}

func (r *rig) starts(id yarn.AppID) (count int) {
	for _, c := range r.clusters {
		c.mu.Lock()
		count += c.starts[id]
		c.mu.Unlock()
	}
	return count
}

func (*modelRM) SeesAll(context.Context) bool { return true }
