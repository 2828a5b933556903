package place

import (
	"regexp"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/glob"
	"github.com/yarngate/yarngate/internal/yarn"
)

type route struct {
	config.Route
	queue, user, name, kind, tag *regexp.Regexp // nil matches anything
	constraint                   *constraint.Expression
}

func compileRoute(r config.Route, types constraint.Types) *route {
	var queues []string
	for _, queue := range r.Match.Queue {
		queues = append(queues, yarn.ShortQueue(queue))
	}
	expression, _ := constraint.Parse(r.Constraint, types) // the config has been checked
	return &route{
		Route:      r,
		constraint: expression,
		queue:      glob.Compile(false, queues...),
		user:       glob.Compile(false, r.Match.User...),
		name:       glob.Compile(false, r.Match.Name...),
		// An RM ignores the case of types and tags.
		kind: glob.Compile(true, r.Match.Type...),
		tag:  glob.Compile(true, r.Match.Tag...),
	}
}

func (r *route) matches(job *Job) bool {
	if !matchesAny(r.user, job.User) || !r.matchesQueue(job) {
		return false
	}
	return matchesAny(r.name, job.Name) && matchesAny(r.kind, job.Type) && matchesAny(r.tag, job.Tags...)
}

func matchesAny(pattern *regexp.Regexp, values ...string) bool {
	return pattern == nil || slices.ContainsFunc(values, pattern.MatchString)
}
