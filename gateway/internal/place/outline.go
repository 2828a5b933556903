package place

import (
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// outlinedVariables are those whose values placement goes by. None of them is a secret.
var outlinedVariables = slices.Concat(hintVariables, []string{
	launch.RuntimeVariable, imageRuntimes[0].imageVariable, imageRuntimes[1].imageVariable,
	launchedit.EntryPointVariable,
})

// An Outline has as much of a launch context as it takes to place the job again, and nothing that could be a secret.
type Outline struct {
	Launch   *yarnpb.ContainerLaunchContext
	Oversize map[string]int // the variables that Linux would not take, which Launch lacks
	Tags     []string
	Runtimes []string // for [Job.Runtimes]
	Services []string // of the NMs, of which the job's workers need one
}

// Outline returns the outline of the request's launch context.
func (r *Request) Outline() Outline {
	outline := Outline{Launch: &yarnpb.ContainerLaunchContext{}, Services: frameworks[r.Type].shuffles}
	env := map[string]string{}
	if r.inspection != nil {
		var command string
		command, env, outline.Oversize = r.inspection.Outline()
		outline.Launch.Command = []string{command}
	}
	for _, name := range outlinedVariables {
		if value := r.env[name]; value != "" {
			env[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		launchedit.Set(outline.Launch, name, env[name])
	}
	for _, runtime := range r.runtimes {
		outline.Runtimes = append(outline.Runtimes, runtime.Name())
	}
	for _, tag := range r.Tags {
		routes := func(route *route) bool { return route.tag != nil && route.tag.MatchString(tag) }
		// A tag with a value could be a secret, so it is kept only if a route or an RM's mappings go by it.
		if !strings.ContainsAny(tag, "=:") || strings.HasPrefix(tag, "userid=") ||
			slices.ContainsFunc(r.rules.routes, routes) {
			outline.Tags = append(outline.Tags, tag)
		}
	}
	outline.Launch.LocalResources = oneOfEachFileSystem(r.Launch)
	return outline
}

// oneOfEachFileSystem leaves out paths, and user names, which for some object stores are keys.
func oneOfEachFileSystem(c *yarnpb.ContainerLaunchContext) (kept []*yarnpb.StringLocalResourceMap) {
	for _, resource := range c.GetLocalResources() {
		url := resource.GetValue().GetResource()
		isLike := func(other *yarnpb.StringLocalResourceMap) bool {
			return sameAuthority(url, other.GetValue().GetResource())
		}
		if url == nil || len(kept) == maxNames || slices.ContainsFunc(kept, isLike) {
			continue
		}
		kept = append(kept, &yarnpb.StringLocalResourceMap{Key: new("*"), Value: &yarnpb.LocalResource{
			Resource: &yarnpb.URL{Scheme: url.Scheme, Host: url.Host, Port: url.Port, File: new("/")},
		}})
	}
	return kept
}

// recallRuntimes gives an outline the pluggable runtimes that its job requested, in their place after the NMs' own.
func (r *Request) recallRuntimes() {
	if r.Runtimes == nil {
		return
	}
	requested := r.runtimes
	r.runtimes = nil
	for _, name := range r.Runtimes {
		hasName := func(runtime launch.Runtime) bool { return runtime.Name() == name }
		isNative := func(runtime launch.Runtime) bool {
			_, is := runtime.(native)
			return is && hasName(runtime)
		}
		if slices.ContainsFunc(r.rules.runtimes, hasName) && !slices.ContainsFunc(r.runtimes, hasName) {
			r.runtimes = append(r.runtimes, recalled(name))
		} else if i := slices.IndexFunc(requested, isNative); i >= 0 {
			r.runtimes = append(r.runtimes, requested[i])
		}
	}
}

// A recalled runtime stands for a pluggable one that has prepared the job before.
type recalled string

func (r recalled) Name() string { return string(r) }

func (recalled) Requested(map[string]string) bool { return true }

func (r recalled) Prepare(map[string]string) (launch.Preparation, error) {
	return launch.Preparation{Wrapper: string(r)}, nil
}
