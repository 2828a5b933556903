package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// ResourcesOf reads a message's amounts. It leaves out the other types of which there is nothing.
func ResourcesOf(r *yarnpb.Resource) cache.Resources {
	resources := cache.Resources{
		yarn.Memory: {Value: r.GetMemory()},
		yarn.VCores: {Value: int64(r.GetVirtualCores())},
	}
	for _, other := range r.GetResourceValueMap() {
		if _, builtIn := resources[other.GetKey()]; !builtIn && other.GetValue() != 0 {
			resources[other.GetKey()] = cache.Quantity{Value: other.GetValue(), Unit: other.GetUnits()}
		}
	}
	return resources
}

// LocalInputs is what the config and the hadoop_conf folder tell of a scheduler.
func LocalInputs(c config.Cluster, release *schemas.Release) (cache.Inputs, error) {
	in := cache.Inputs{Release: release, Taken: time.Now(), Scheduler: cache.Rule(c.Follows), Calculator: c.Calculator}
	if c.HadoopConf == "" {
		return in, nil
	}
	conf, err := hadoopconf.Load(c.HadoopConf)
	if err != nil {
		return in, err
	}
	in.Sources = []cache.Source{{Name: "hadoop_conf", Values: conf.Values()}}
	in.KnowsCapacityKeys = conf.HasCapacity
	in.FairMaxima, in.FairErr = conf.FairMaxima()
	return in, nil
}

// ProbeScheduler adds what the RM tells over RPC.
func (s *Session) ProbeScheduler(ctx context.Context, in *cache.Inputs) error {
	nodes, err := s.Nodes(ctx, yarnpb.NodeState_NS_RUNNING)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if node.GetNodeState() == yarnpb.NodeState_NS_RUNNING {
			in.Nodes = append(in.Nodes, ResourcesOf(node.GetCapability()))
		}
	}
	profile := *s.Profile()
	if err := s.readLimits(ctx, &profile); err != nil {
		return err
	}
	in.Maximum = ResourcesOf(profile.Maximum)
	in.Minimum = cache.Resources{yarn.Memory: {Value: int64(profile.MinimumMemory)}}
	if !profile.Adapter.HasMethod(yarn.GetResourceTypeInfo) {
		return nil
	}
	types, err := CallTyped[yarnpb.GetAllResourceTypeInfoResponse](ctx, s, s.OwnUser(), yarn.GetResourceTypeInfo,
		&yarnpb.GetAllResourceTypeInfoRequest{})
	in.Units = map[string]string{}
	for _, t := range types.GetResourceTypeInfo() {
		in.Units[t.GetName()] = t.GetUnits()
	}
	return err
}

// ReadScheduler adds what the RM's web server tells, if the cluster has one. With an error, it adds nothing.
func (s *Session) ReadScheduler(ctx context.Context, in *cache.Inputs) (read bool, err error) {
	web := s.Profile().web
	if len(s.settings().Web) == 0 {
		return false, nil
	}
	if web == "" {
		return false, errors.New(strings.Join(s.Profile().warnings, "; "))
	}
	conf, err := s.web().readConf(ctx, web)
	if err != nil {
		return false, fmt.Errorf("%s/conf: %w", redacted(web), err)
	}
	page, err := s.web().readSchedulerPage(ctx, web)
	if err != nil {
		return false, fmt.Errorf("%s%s: %w", redacted(web), schedulerPath, err)
	}
	// The RM's own page knows best what it runs with, but never has the CapacityScheduler's file.
	for _, source := range in.Sources {
		maps.DeleteFunc(source.Values, func(key, _ string) bool {
			return !strings.HasPrefix(key, "yarn.scheduler.capacity.")
		})
	}
	in.Sources = append(in.Sources, cache.Source{Name: "/conf", Values: conf.Values()})
	in.PageQueues = map[string]cache.Resources{}
	page.eachLeaf(func(path string, queue *queuePage) {
		in.PageQueues[path] = cmp.Or(queue.Maximum, queue.FairMaximum).resources()
	})
	return true, nil
}

const schedulerPath = "/ws/v1/cluster/scheduler"

// queuePage is a queue on the scheduler page. Its children are a list, which most releases wrap in an object.
type queuePage struct {
	Name       string          `json:"queueName"`
	Used       int             `json:"numApplications"`
	Max        *int            `json:"maxApplications"`
	MaxPerUser int             `json:"maxApplicationsPerUser"`
	Maximum    *resourcePage   `json:"maximumAllocation"`
	Children   json.RawMessage `json:"queues"`

	FairRoot     *queuePage      `json:"rootQueue"`
	FairMaximum  *resourcePage   `json:"maxContainerAllocation"`
	FairChildren json.RawMessage `json:"childQueues"`
}

type resourcePage struct {
	Memory int64 `json:"memory"`
	VCores int64 `json:"vCores"`
}

func (r *resourcePage) resources() cache.Resources {
	if r == nil || r.Memory <= 0 {
		return nil
	}
	return cache.Resources{yarn.Memory: {Value: r.Memory}, yarn.VCores: {Value: r.VCores}}
}

func (w webClient) readSchedulerPage(ctx context.Context, web string) (*queuePage, error) {
	var page struct {
		Scheduler struct {
			Root queuePage `json:"schedulerInfo"`
		} `json:"scheduler"`
	}
	err := w.getJSON(ctx, web+schedulerPath, &page)
	return cmp.Or(page.Scheduler.Root.FairRoot, &page.Scheduler.Root), err
}

// eachLeaf gives each leaf queue under the root, with its path less "root.".
func (q *queuePage) eachLeaf(visit func(path string, queue *queuePage)) {
	var walk func(q *queuePage, path string, depth int)
	walk = func(q *queuePage, path string, depth int) {
		var wrapped struct {
			Queue []queuePage `json:"queue"`
		}
		for _, children := range []json.RawMessage{q.Children, q.FairChildren} {
			if json.Unmarshal(children, &wrapped) != nil {
				_ = json.Unmarshal(children, &wrapped.Queue) // a leaf has none
			}
		}
		if len(wrapped.Queue) == 0 && depth > 0 {
			visit(path, q)
		}
		for _, child := range wrapped.Queue {
			if depth < yarn.MaxDepth {
				walk(&child, strings.TrimPrefix(path+"."+leafName(child.Name), "."), depth+1)
			}
		}
	}
	walk(q, "", 0)
}
