package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	surveyEvery = 5 * time.Second
	// surveyShare keeps surveys to a tenth of the time, on an RM whose list of nodes is slow to make.
	surveyShare = 10
	// Settings are read from so many NMs. They and users' ACLs are read again after this long.
	sampledNodes, settingsEvery = 3, time.Minute
	aclTimeout                  = time.Second
	// maxACLUsers bounds the ACLs that are kept for one cluster. Past it, they are all asked for again.
	maxACLUsers = 10_000
)

// A surveyor keeps one cluster's nodes, queues, labels and runtimes in memory, for placement.
type surveyor struct {
	cluster  *cluster.Cluster
	rules    *place.Rules
	user     auth.User
	latest   atomic.Pointer[surveyed]
	runtimes atomic.Pointer[place.NodeRuntimes]
	sample   atomic.Pointer[sampledNode]
	reading  atomic.Bool // NMs are being asked
	wanted   atomic.Bool // a job is about to be refused on the latest

	mu   sync.Mutex
	acls map[string]userACLs
}

// A sampledNode is the settings of one NM, and the RMs that they name.
type sampledNode struct {
	conf *hadoopconf.Conf
	rms  []hadoopconf.RM
}

type surveyed struct {
	site    *place.Inventory // nil if there has never been one
	survey  place.ClusterReport
	session *cluster.Session
	began   time.Time
	// remoteHost is a node's that is not the gateway's own, if there is one.
	remoteHost string
}

func newSurveyor(c *cluster.Cluster, rules *place.Rules, user string) *surveyor {
	s := &surveyor{cluster: c, rules: rules, user: auth.User{Name: user}, acls: map[string]userACLs{}}
	s.latest.Store(&surveyed{})
	return s
}

// succeed starts from what the surveyor under the last settings knew.
func (s *surveyor) succeed(earlier *surveyor) {
	known := *earlier.latest.Load()
	if known.site != nil {
		known.site = s.rules.NewInventory(s.cluster.Name, known.survey)
	}
	s.latest.Store(&known)
	s.runtimes.Store(earlier.runtimes.Load())
	s.sample.Store(earlier.sample.Load())
}

func (s *surveyor) site() *place.Inventory { return s.latest.Load().site }

// run surveys when the RM or its number of nodes changes, and from time to time, until ctx ends.
// It tells foundRemote when the cluster turns out to have a node on another host than this.
func (s *surveyor) run(ctx context.Context, log *slog.Logger, foundRemote func(host string)) {
	var reading sync.WaitGroup
	defer reading.Wait()
	var next, soonest, nextSettings time.Time
	for nodes, reported := int64(0), ""; wait.For(ctx, 20*time.Millisecond); {
		session, before, began := s.cluster.ResponsiveOrNil(), s.latest.Load(), time.Now()
		if session == nil || session == before.session && (began.Before(soonest) || began.Before(next) && session.NodeCount() == nodes && !s.wanted.Load()) {
			continue
		}
		changed := session != before.session || session.NodeCount() != nodes
		nodes = session.NodeCount()
		s.wanted.Store(false)
		after := &surveyed{before.site, before.survey, session, began, before.remoteHost}
		survey, webs, err := s.survey(ctx, session)
		if err == nil {
			after.site, after.survey, reported = s.rules.NewInventory(s.cluster.Name, survey), survey, ""
			after.remoteHost = remoteHost(survey.Nodes)
			if before.remoteHost == "" && after.remoteHost != "" {
				foundRemote(after.remoteHost)
			}
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			log.Warn("cannot survey the cluster's nodes", "cluster", s.cluster.Name, "cause", err)
		}
		if known := s.runtimes.Load(); len(webs) > 0 && (changed || known == nil || known.Unreadable != "" || began.After(nextSettings)) && s.reading.CompareAndSwap(false, true) {
			nextSettings = began.Add(settingsEvery)
			reading.Go(func() { s.readRuntimes(ctx, session, webs) })
		}
		s.latest.Store(after)
		next, soonest = began.Add(surveyEvery), began.Add(min(surveyShare*time.Since(began), time.Minute))
	}
}

// survey also returns the web addresses of some live NMs.
func (s *surveyor) survey(ctx context.Context, session *cluster.Session) (survey place.ClusterReport, webs []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	nodes, err := cluster.CallTyped[yarnpb.GetClusterNodesResponse](ctx, session, s.user, yarn.GetClusterNodes, &yarnpb.GetClusterNodesRequest{
		NodeStates: []yarnpb.NodeState{yarnpb.NodeState_NS_RUNNING, yarnpb.NodeState_NS_UNHEALTHY, yarnpb.NodeState_NS_LOST},
	})
	if err != nil {
		return survey, nil, err
	}
	for _, report := range nodes.GetNodeReports() {
		node := nodeOf(report)
		if survey.Nodes = append(survey.Nodes, node); node.Live && len(webs) < sampledNodes {
			webs = append(webs, report.GetHttpAddress())
		}
	}
	labels, err := cluster.CallTyped[yarnpb.GetClusterNodeLabelsResponse](ctx, session, s.user, yarn.GetClusterNodeLabels, &yarnpb.GetClusterNodeLabelsRequest{})
	if err != nil {
		return survey, nil, err
	}
	for _, label := range labels.GetNodeLabels() {
		survey.Labels = append(survey.Labels, label.GetName())
	}
	queues, err := cluster.CallTyped[yarnpb.GetQueueInfoResponse](ctx, session, s.user, yarn.GetQueueInfo, &yarnpb.GetQueueInfoRequest{
		QueueName: new("root"), IncludeApplications: new(false), IncludeChildQueues: new(true), Recursive: new(true),
	})
	if yarn.IsRetriable(err) { // any other error leaves queues to the RM
		return survey, nil, err
	}
	root := queues.GetQueueInfo()
	survey.Queues = leavesOf(root, "", true, len(root.GetAccessibleNodeLabels()) > 0)
	return survey, webs, nil
}

func remoteHost(nodes []place.Node) string {
	for _, node := range nodes {
		if node.Live && !isThisHost(node.Host) {
			return node.Host
		}
	}
	return ""
}

func nodeOf(report *yarnpb.NodeReport) place.Node {
	return place.Node{
		Host: report.GetNodeId().GetHost(), Rack: report.GetRackName(), Live: report.GetNodeState() == yarnpb.NodeState_NS_RUNNING,
		Capacity:   cluster.ResourcesOf(report.GetCapability()),
		FreeMemory: max(report.GetCapability().GetMemory()-report.GetUsed().GetMemory(), 0), Label: strings.Join(report.GetNodeLabels(), ","),
		Attributes: yarn.AttributesOf(report),
	}
}

// leavesOf lists the leaves under a queue. A scheduler that knows of labels gives its root all of them.
func leavesOf(parent *yarnpb.QueueInfo, prefix string, running, labelled bool) (leaves []place.Queue) {
	for _, queue := range parent.GetChildQueues() {
		name := queue.GetQueueName()
		leaf := place.Queue{
			Path: prefix + name[strings.LastIndexByte(name, '.')+1:], DefaultLabel: queue.GetDefaultNodeLabelExpression(),
			Running: running && (queue.State == nil || queue.GetState() == yarnpb.QueueState_Q_RUNNING),
		}
		if leaf.DefaultLabel == "<DEFAULT_PARTITION>" {
			leaf.DefaultLabel = ""
		}
		if labelled {
			leaf.Labels = append([]string{}, queue.GetAccessibleNodeLabels()...)
		}
		if len(queue.GetChildQueues()) == 0 {
			leaves = append(leaves, leaf)
		}
		leaves = append(leaves, leavesOf(queue, leaf.Path+".", leaf.Running, labelled)...)
	}
	return leaves
}

// readRuntimes keeps what was last read if no NM answers now.
func (s *surveyor) readRuntimes(ctx context.Context, session *cluster.Session, webs []string) {
	defer s.reading.Store(false)
	var settings []func(string) string
	fault := ""
	for _, web := range webs {
		if conf, err := session.NodeSettings(ctx, web); err == nil {
			if settings == nil {
				s.sample.Store(&sampledNode{conf, session.RMsOf(ctx, conf)})
			}
			settings = append(settings, conf.Get)
		} else {
			fault = fmt.Sprintf("the settings of its NodeManager at %s cannot be read (%v)", web, err)
		}
	}
	if known := s.runtimes.Load(); len(settings) > 0 {
		s.runtimes.Store(place.ReadRuntimes(settings...))
	} else if known == nil || known.Unreadable != "" {
		s.runtimes.Store(&place.NodeRuntimes{Unreadable: fault})
	}
}

// await gives a new RM a moment to be surveyed, so that it is not judged by the one before it.
func (s *surveyor) await(ctx context.Context) {
	for session := s.cluster.ResponsiveOrNil(); session != nil && time.Since(session.Opened) < snapshotWait; session = s.cluster.ResponsiveOrNil() {
		if s.latest.Load().session == session && !s.reading.Load() || !wait.For(ctx, 5*time.Millisecond) {
			return
		}
	}
}

// refresh returns once there is a survey that began after since, or ctx ends.
func (s *surveyor) refresh(ctx context.Context, since time.Time) {
	for s.cluster.ResponsiveOrNil() != nil && (s.latest.Load().began.Before(since) || s.reading.Load()) {
		if s.wanted.Store(s.latest.Load().began.Before(since)); !wait.For(ctx, 5*time.Millisecond) {
			return
		}
	}
}
