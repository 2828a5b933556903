package place

import (
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/yarn"
)

type route struct {
	queue, user, name, kind, tag *regexp.Regexp // nil matches anything
	to                           []string
}

func compileRoute(r config.Route) route {
	const ignoreCase = "i" // as an RM does for types and tags
	var queues []string
	for _, queue := range r.Match.Queue {
		queues = append(queues, yarn.ShortQueue(queue))
	}
	return route{
		queue: compileGlobs(queues, ""),
		user:  compileGlobs(r.Match.User, ""),
		name:  compileGlobs(r.Match.Name, ""),
		kind:  compileGlobs(r.Match.Type, ignoreCase),
		tag:   compileGlobs(r.Match.Tag, ignoreCase),
		to:    r.To,
	}
}

// compileGlobs knows * and ?. Everything else stands for itself, since job names are full of brackets and slashes.
func compileGlobs(globs []string, flags string) *regexp.Regexp {
	if len(globs) == 0 {
		return nil
	}
	wildcards := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".")
	var alternatives []string
	for _, glob := range globs {
		alternatives = append(alternatives, wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(glob, "?"))))
	}
	return regexp.MustCompile("^(?s" + flags + ":" + strings.Join(alternatives, "|") + ")$")
}

func (r route) matches(job *Job) bool {
	return matchesAny(r.queue, yarn.ShortQueue(job.Queue)) && matchesAny(r.user, job.User) &&
		matchesAny(r.name, job.Name) && matchesAny(r.kind, job.Type) && matchesAny(r.tag, job.Tags...)
}

func matchesAny(pattern *regexp.Regexp, values ...string) bool {
	return pattern == nil || slices.ContainsFunc(values, pattern.MatchString)
}
