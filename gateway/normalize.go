package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/schemas"
)

// maxAskedTypes is far more than any cluster has.
const maxAskedTypes = 100

func badField(field, format string, args ...any) error {
	return &api.Error{Status: http.StatusBadRequest, Field: field, Message: field + ": " + fmt.Sprintf(format, args...)}
}

func readAsk(request api.Ask) (cache.Ask, error) {
	ask := cache.Ask{Queue: request.Queue, AM: request.Container == api.AM, Resources: cache.Resources{}}
	if !ask.AM && request.Container != api.Worker && request.Container != "" {
		return ask, badField("container", "%.50q is neither %q nor %q", request.Container, api.AM, api.Worker)
	}
	if len(request.Resources) == 0 || len(request.Resources) > maxAskedTypes {
		return ask, badField("resources", `give from 1 to %d, as in {"memory-mb": 1100, "vcores": 1}`, maxAskedTypes)
	}
	for _, name := range slices.Sorted(maps.Keys(request.Resources)) {
		var err error
		if ask.Resources[name], err = cache.ParseQuantity(name, string(request.Resources[name])); err != nil {
			return ask, badField(fmt.Sprintf("resources.%.100s", name), "%v", err)
		}
	}
	return ask, nil
}

// normalize answers from memory. It calls no cluster.
func (g *gateway) normalize(r *http.Request) (any, error) {
	var request api.Ask
	if err := readJSON(r, &request); err != nil {
		return nil, err
	}
	ask, err := readAsk(request)
	if err != nil {
		return nil, err
	}
	if request.Cluster == "" {
		var all api.Answers
		for _, c := range g.clusters {
			all.Clusters = append(all.Clusters, g.answer(r.Context(), c.Name, ask))
		}
		return all, nil
	}
	if g.keepers[request.Cluster] == nil {
		return nil, badField("cluster", "no cluster is called %.100q; the nearest is %q",
			request.Cluster, spelling.Nearest(request.Cluster, slices.Sorted(maps.Keys(g.keepers))))
	}
	answer := g.answer(r.Context(), request.Cluster, ask)
	switch answer.Outcome {
	case api.Refused:
		return withStatus{http.StatusUnprocessableEntity, answer}, nil
	case api.Unavailable:
		return withStatus{http.StatusServiceUnavailable, answer}, nil
	}
	return answer, nil
}

func (g *gateway) answer(ctx context.Context, name string, ask cache.Ask) api.Answer {
	k := g.keepers[name]
	latest := k.current(ctx)
	answer := api.Answer{Outcome: api.Unavailable, Error: "nothing is known of this cluster's scheduler yet"}
	if latest.Snapshot != nil {
		grant, err := g.memo.Normalize(name, latest.Snapshot, ask)
		answer = describeGrant(latest.Snapshot, grant, err)
	}
	if answer.Cluster, answer.Stale = name, latest.fault; k.cluster.ResponsiveOrNil() == nil {
		answer.Stale = "the cluster does not answer"
	}
	return answer
}

// Normalize says what a cluster would grant, from a folder of its Hadoop settings and its release alone.
func Normalize(hadoopConf, release string, request api.Ask) (*api.Answer, error) {
	ask, err := readAsk(request)
	if err != nil {
		return nil, err
	}
	schema, err := schemas.Embedded().Find(release)
	if err != nil {
		return nil, err
	}
	in, err := cluster.LocalInputs(config.Cluster{HadoopConf: hadoopConf}, schema)
	if err != nil {
		return nil, err
	}
	snapshot, err := cache.Build(in)
	if err != nil {
		return nil, err
	}
	grant, err := snapshot.Normalize(ask)
	answer := describeGrant(snapshot, grant, err)
	if answer.Cluster = hadoopConf; schema.Has(schemas.NodeBoundMaximum) {
		answer.Assumed = append(slices.Clip(answer.Assumed), "some node is as large as the maximum; the largest live node caps it")
	}
	return &answer, nil
}

func describeGrant(s *cache.Snapshot, grant *cache.Grant, err error) api.Answer {
	answer := api.Answer{
		Outcome: api.Granted, Release: s.Release, AgeSeconds: max(time.Since(s.Taken), 0).Round(time.Millisecond).Seconds(),
		Settings: describeSettings(s), Assumed: s.Assumed,
	}
	if refusal, refused := errors.AsType[*cache.Refusal](err); refused {
		switch answer.Outcome, answer.Error, answer.Field = api.Refused, refusal.Message, "resources."+refusal.Resource; refusal.Cause {
		case cache.UnknownRule:
			answer.Outcome, answer.Field = api.Unknown, ""
		case cache.UnknownQueue:
			answer.Field = "queue"
		default:
		}
		return answer
	}
	answer.Granted, answer.Steps = map[string]api.Amount{}, grant.Steps
	for name, q := range grant.Resources {
		answer.Granted[name] = api.Amount(q.String())
	}
	return answer
}

func describeSettings(s *cache.Snapshot) []api.Setting {
	settings := []api.Setting{{Name: "scheduler", Value: string(s.Scheduler.Value), Source: s.Scheduler.Source}}
	if s.Calculator.Source != "" {
		settings = append(settings, api.Setting{Name: "calculator", Value: s.Calculator.Value, Source: s.Calculator.Source})
	}
	for _, t := range s.Types {
		add := func(name string, setting cache.Setting[int64]) {
			if setting.Source != "" {
				value := cache.Quantity{Value: setting.Value, Unit: t.Unit}.String()
				settings = append(settings, api.Setting{Name: t.Name + " " + name, Value: value, Source: setting.Source})
			}
		}
		add("minimum", t.Minimum)
		add("maximum", t.Maximum)
		add("increment", t.Increment)
		add("largest node", t.LargestNode)
	}
	return settings
}
