// Package place chooses the clusters that may run a job, and says why not for the others. It does no I/O.
package place

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/spelling"
)

// ClusterVariable names, in an AM's environment, the clusters that the job wishes to run on.
const ClusterVariable = "YARNGATE_CLUSTER"

// A Job is what placement knows of a submission.
type Job struct {
	User, Name, Queue, Type string
	Tags                    []string
	Wish                    string // the value of ClusterVariable
}

// Rules are the clusters' names and the routes to them.
type Rules struct {
	clusters []string
	routes   []route
}

// NewRules compiles checked settings.
func NewRules(c *config.Config) *Rules {
	rules := &Rules{}
	for _, cluster := range c.Clusters {
		rules.clusters = append(rules.clusters, cluster.Name)
	}
	for _, r := range c.Routes {
		rules.routes = append(rules.routes, compileRoute(r))
	}
	return rules
}

// Decide returns the clusters that may run a job, best first. unfit says what rules a cluster out, or nil.
// If no cluster is left, the error gives the reason for each.
func (r *Rules) Decide(job *Job, unfit func(cluster string) error) ([]string, error) {
	candidates, err := r.candidates(job)
	if err != nil {
		return nil, err
	}
	var eligible, reasons []string
	for _, cluster := range candidates {
		if err := unfit(cluster); err != nil {
			reasons = append(reasons, err.Error())
		} else {
			eligible = append(eligible, cluster)
		}
	}
	if len(eligible) == 0 {
		return nil, errors.New("no cluster can run this job: " + strings.Join(reasons, "; ") +
			". Change the job, or route it to a cluster that can")
	}
	return eligible, nil
}

// candidates applies the routes, and then the job's wish, which can only narrow them.
func (r *Rules) candidates(job *Job) ([]string, error) {
	routed := r.clusters
	if len(r.routes) > 0 {
		i := slices.IndexFunc(r.routes, func(route route) bool { return route.matches(job) })
		if i < 0 {
			return nil, fmt.Errorf("no route of the gateway matches user %.100q, queue %.100q, name %.100q, type %.100q and tags %.100q",
				job.User, job.Queue, job.Name, job.Type, job.Tags)
		}
		routed = r.routes[i].to
	}
	wished := strings.FieldsFunc(job.Wish, func(c rune) bool { return strings.ContainsRune(", \t\r\n\"'", c) })
	if len(wished) == 0 {
		return routed, nil
	}
	var candidates []string
	for _, name := range wished {
		if !slices.Contains(r.clusters, name) {
			return nil, fmt.Errorf("%s names %.100q, but no cluster is called that; the nearest is %q",
				ClusterVariable, name, spelling.Nearest(name, r.clusters))
		}
		if slices.Contains(routed, name) && !slices.Contains(candidates, name) {
			candidates = append(candidates, name)
		}
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("%s asks for %.200q, but this job's route leads only to %s", ClusterVariable, job.Wish, strings.Join(routed, ", "))
	}
	return candidates, nil
}
