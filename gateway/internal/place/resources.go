package place

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/yarn"
)

// resourcesOn returns the cluster's and the route's resources that the job has no entry for.
func (r *Request) resourcesOn(cluster string) map[string]config.Resource {
	resources := overlaid(r.rules.clusters[cluster].Resources, r.route.Resources)
	if r.AM == nil || len(resources) == 0 {
		return nil
	}
	resources = maps.Clone(resources)
	maps.DeleteFunc(resources, func(name string, _ config.Resource) bool {
		return launchedit.HasResource(r.Launch, name)
	})
	return resources
}

// addResources adds the configured resources to the plan. Each must be known to exist, with its size and its time.
func (e *evaluation) addResources() {
	resources := e.resourcesOn(e.Cluster)
	names := slices.Sorted(maps.Keys(resources))
	for _, name := range names {
		resource := resources[name]
		file, lookedUp := e.cluster.Files[resource.Path]
		switch {
		case !lookedUp:
			e.wait("has a resource %q that has not been looked up yet", name)
		case errors.Is(file.Err, yarn.ErrUnavailable):
			e.wait("cannot reach its resource %q: %v", name, file.Err)
		case file.Err != nil:
			e.excludeForNow("lacks its resource %q: %v", name, file.Err)
			return
		default:
			e.edits.Plan.Resources = append(e.edits.Plan.Resources, launchedit.Resource{
				Name:      name,
				URL:       files.Split(resource.Path).URL(),
				Size:      file.Size,
				Timestamp: file.Timestamp,
				Archive:   resource.Type == "archive",
				ClassPath: resource.ClassPath,
			})
		}
	}
	if len(names) > 0 {
		e.note("it gets the resources " + strings.Join(names, ", "))
	}
}

// Paths lists every resource that the settings give a job on a cluster, by path, with one of its names.
func (r *Rules) Paths(cluster string) map[string]string {
	return r.pathsOf(cluster, func(route *route) bool { return slices.Contains(route.To, cluster) })
}

// AllPaths adds those of the other routes, whose jobs a migration may bring.
func (r *Rules) AllPaths(cluster string) map[string]string {
	return r.pathsOf(cluster, func(*route) bool { return true })
}

func (r *Rules) pathsOf(cluster string, wanted func(*route) bool) map[string]string {
	paths := map[string]string{}
	add := func(resources map[string]config.Resource) {
		for name, resource := range resources {
			paths[resource.Path] = max(paths[resource.Path], name) // the same one in any order of the map
		}
	}
	add(r.clusters[cluster].Resources)
	for _, route := range r.routes {
		if wanted(route) {
			add(route.Resources)
		}
	}
	return paths
}
