package launchedit

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Plan is what one job's containers need on one cluster.
type Plan struct {
	Env       map[string]string `json:"env,omitempty"`      // shell source, by variable
	Settings  map[string]string `json:"settings,omitempty"` // text for each ${some.key}
	Resources []Resource        `json:"resources,omitempty"`
	// MaxAttempts is for an AM that needs to be told. It is 0 for a worker.
	MaxAttempts int `json:"-"`
}

// A Resource is a file or an archive that an NM fetches, and links into the container's folder.
type Resource struct {
	Name      string      `json:"name"`
	URL       *yarnpb.URL `json:"url"`
	Size      int64       `json:"size"`
	Timestamp int64       `json:"timestamp"`
	Archive   bool        `json:"archive,omitempty"`
	// Private keeps it for one application. Otherwise an NM fetches it once for each user.
	Private   bool     `json:"private,omitempty"`
	ClassPath []string `json:"class_path,omitempty"` // within it; "." is the whole
}

// Apply edits a context that was written for the release job, to run on the release cluster.
// What the job has set itself is kept, and a context that needs no change gets none.
func (p *Plan) Apply(c *yarnpb.ContainerLaunchContext, job, cluster *schemas.Release) error {
	var expanded expansion
	own := Environment(c)
	supplied := p.variables(job, cluster)
	for name, value := range supplied {
		source, set := own[name]
		if !set {
			continue
		}
		// The job's own value wins. Where it builds on the node's, as in A=$A:more, ours is written in.
		delete(supplied, name)
		built := expanded.replace(name, source, func(used string) (string, bool) { return value, used == name })
		if built != source {
			supplied[name] = built
		}
	}
	if !job.Has(schemas.MayWriteMarkers) && cluster.Has(schemas.ExpandsMarkers) {
		// This job is surely older than the markers, so its double braces are text, as in JSON. The NM would remove
		// them.
		editSource(c, func(_, source string) string { return keepBraces(source) })
	}
	for _, name := range slices.Sorted(maps.Keys(supplied)) {
		Set(c, name, supplied[name])
	}
	for _, resource := range p.Resources {
		resource.AddTo(c)
	}
	// Variables are exported in no reliable order, so one that we supply is written out wherever another uses it.
	// within has the variable being edited ("" for the command), then those being written out in it, which ends loops.
	var fill func(source string, within ...string) string
	fill = func(source string, within ...string) string {
		return expanded.replace(within[0], source, func(name string) (string, bool) {
			if text, found := p.Settings[name]; found {
				return literal(text), true
			}
			if value, found := supplied[name]; found && within[0] != "" && !slices.Contains(within, name) {
				return fill(value, append(slices.Clip(within), name)...), true
			}
			return "", false
		})
	}
	editSource(c, func(variable, source string) string { return fill(source, variable) })
	expandMarkers(c, cluster)
	return expanded.err
}

// variables has the plan's own, and those that the job's release would have set and the cluster's does not. These
// come from the container's folder, APPLICATION/CONTAINER, because no other variable is sure to be set before them.
func (p *Plan) variables(job, cluster *schemas.Release) map[string]string {
	const (
		containerID = "${PWD##*/}"
		localDir    = `"${PWD%/*}"`
	)
	variables := map[string]string{}
	expected := job.Has(schemas.ContainerVariables)
	set := cluster.Has(schemas.ContainerVariables)
	switch {
	case set && !expected:
		variables["YARN_LOCAL_DIRS"] = "${LOCAL_DIRS:-" + localDir + "}"
		if p.MaxAttempts > 0 {
			variables["AM_CONTAINER_ID"] = containerID
		}
	case expected && !set:
		variables["CONTAINER_ID"] = containerID
		variables["LOCAL_DIRS"] = "${YARN_LOCAL_DIRS:-" + localDir + "}"
		variables["LOG_DIRS"] = "<LOG_DIR>"
	}
	if p.MaxAttempts > 0 && !cluster.Has(schemas.SetsMaxAttempts) && job.Has(schemas.NeedsMaxAttempts) {
		variables["MAX_APP_ATTEMPTS"] = strconv.Itoa(p.MaxAttempts)
	}
	maps.Copy(variables, p.Env)
	return variables
}

var braces = regexp.MustCompile(`\{\{[A-Za-z_]\w*\}\}|\{\{+|\}\}+`)

// keepBraces hides double braces from the NM, except those of a {{NAME}}.
func keepBraces(source string) string {
	return braces.ReplaceAllStringFunc(source, func(found string) string {
		if strings.Trim(found, "{}") != "" { // a marker after all
			return found
		}
		return breakUp(found)
	})
}

const (
	// addOpens is what an NM on Java 17 puts for its marker.
	addOpens = "--add-opens=java.base/java.lang=ALL-UNNAMED " +
		"--add-exports=java.base/sun.net.dns=ALL-UNNAMED --add-exports=java.base/sun.net.util=ALL-UNNAMED"
	// addOpensVariable is read only from Java 9 on, so those options do no harm to an older Java there.
	addOpensVariable = "JDK_JAVA_OPTIONS"
)

// expandMarkers replaces the markers that the cluster's NMs would leave as they are.
func expandMarkers(c *yarnpb.ContainerLaunchContext, cluster *schemas.Release) {
	opens := false
	editSource(c, func(_, source string) string {
		if !cluster.Has(schemas.ExpandsAddOpens) && strings.Contains(source, addOpensMarker) {
			source = strings.ReplaceAll(source, addOpensMarker, "")
			opens = true
		}
		if cluster.Has(schemas.ExpandsMarkers) {
			return source
		}
		source = strings.ReplaceAll(source, classPathMarker, ":")
		return replaceReferences(source, func(name, written string) (string, bool) {
			return "${" + name + "}", written[0] == '{'
		})
	})
	if opens {
		Set(c, addOpensVariable, strings.TrimSpace(Environment(c)[addOpensVariable]+" "+addOpens))
	}
}

// HasResource tells whether a context has a local resource of this name.
func HasResource(c *yarnpb.ContainerLaunchContext, name string) bool {
	return slices.ContainsFunc(c.GetLocalResources(), func(r *yarnpb.StringLocalResourceMap) bool {
		return r.GetKey() == name
	})
}

// AddTo adds the resource, with its entries at the end of the class path, unless the context has one of its name.
func (r Resource) AddTo(c *yarnpb.ContainerLaunchContext) {
	if HasResource(c, r.Name) {
		return
	}
	// Never PUBLIC, which fails unless every folder above the file is open to all.
	kind := yarnpb.LocalResourceType_FILE
	visibility := yarnpb.LocalResourceVisibility_PRIVATE
	if r.Archive {
		kind = yarnpb.LocalResourceType_ARCHIVE
	}
	if r.Private {
		visibility = yarnpb.LocalResourceVisibility_APPLICATION
	}
	resource := &yarnpb.LocalResource{
		Resource:   proto.CloneOf(r.URL),
		Size:       &r.Size,
		Timestamp:  &r.Timestamp,
		Type:       &kind,
		Visibility: &visibility,
	}
	c.LocalResources = append(c.LocalResources, &yarnpb.StringLocalResourceMap{Key: &r.Name, Value: resource})
	for _, entry := range r.ClassPath {
		entries := Environment(c)[classPath]
		if entries == "" {
			entries = "$PWD" // Java's own default
		}
		Set(c, classPath, entries+":$PWD/"+literal(path.Join(r.Name, entry)))
	}
}
