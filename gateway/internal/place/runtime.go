package place

import (
	"cmp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/schemas"
)

const (
	defaultRuntime = "default"
	sandboxRuntime = "javasandbox"
)

// NodeRuntimes is what a cluster's NMs say of their runtimes. Names are in lower case.
type NodeRuntimes struct {
	Unreadable string // why they cannot be read; the rest is then empty

	allowed       []string
	ignoredReason string   // why the NMs run every container on the bare host, whatever they allow
	withClass     []string // the runtimes that the NMs have a Java class for
	withImage     []string // the runtimes that have a default image
	defaultType   string   // the runtime of a container that names none
	sandboxMode   string   // empty if the Java sandbox is off
}

// ReadRuntimes takes the settings of some of a cluster's NMs. A runtime is allowed only if all of them allow it.
func ReadRuntimes(nodes ...func(key string) string) *NodeRuntimes {
	const prefix = nmPrefix + "runtime.linux."
	r := &NodeRuntimes{}
	for i, setting := range nodes {
		list := cmp.Or(setting(prefix+"allowed-runtimes"), defaultRuntime)
		written := strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c <= ' ' })
		listed := make([]string, len(written))
		for j, name := range written {
			listed[j] = strings.ToLower(name)
		}
		if i == 0 {
			r.allowed = listed
		} else {
			r.allowed = slices.DeleteFunc(r.allowed, func(name string) bool { return !slices.Contains(listed, name) })
		}

		if hasDefaultExecutor(setting) {
			r.ignoredReason = "its NodeManagers use the DefaultContainerExecutor, " +
				"which runs everything on the bare host"
			continue
		}
		r.defaultType = cmp.Or(r.defaultType, setting(prefix+"type"))
		mode := setting(prefix + "sandbox-mode")
		if mode != "" && mode != "disabled" && slices.Contains(listed, sandboxRuntime) {
			r.sandboxMode = mode
		}
		for j, name := range listed {
			if setting(prefix+written[j]+".class") != "" { // this key keeps the case that the list has
				r.withClass = append(r.withClass, name)
			}
			if setting(prefix+name+".image-name") != "" {
				r.withImage = append(r.withImage, name)
			}
		}
	}
	return r
}

// nativeIn lists the allowed runtimes that NMs of this release carry out themselves.
func (r *NodeRuntimes) nativeIn(release *schemas.Release) []string {
	if r.ignoredReason != "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.allowed), func(name string) bool {
		implemented := slices.Contains(config.BuiltInRuntimes, name) || slices.Contains(r.withClass, name)
		return !implemented || !native{name: name}.existsIn(release)
	})
}

func hasDefaultExecutor(setting func(key string) string) bool {
	class := setting(nmPrefix + "container-executor.class")
	return class == "" || strings.HasSuffix(class, ".DefaultContainerExecutor")
}

// A native runtime is one that NMs carry out themselves.
type native struct{ name, imageVariable string }

var imageRuntimes = []native{
	{name: "docker", imageVariable: "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"},
	{name: "runc", imageVariable: "YARN_CONTAINER_RUNTIME_RUNC_IMAGE"},
}

func (n native) Name() string { return n.name }

// Requested is also true for a job that only names an image. YARN would ignore that, and run it on the bare host.
func (n native) Requested(env map[string]string) bool {
	if named := env[launch.RuntimeVariable]; named != "" {
		return named == n.name
	}
	return env[n.imageVariable] != ""
}

func (n native) Prepare(env map[string]string) (launch.Preparation, error) {
	if env[launch.RuntimeVariable] == n.name {
		return launch.Preparation{}, nil
	}
	return launch.Preparation{Env: map[string]string{launch.RuntimeVariable: n.name}}, nil
}

func (n native) existsIn(release *schemas.Release) bool {
	switch n.name {
	case "docker":
		return release.Has(schemas.DockerRuntime)
	case sandboxRuntime:
		return release.Has(schemas.JavaSandboxRuntime)
	case "runc":
		return release.Has(schemas.RuncRuntime)
	}
	return release.Has(schemas.PluggableRuntimes)
}

// requestedRuntimes lists the runtimes that a job's variables ask for, in the order in which YARN tries them.
// It is empty for the default runtime.
func (r *Rules) requestedRuntimes(env map[string]string) (runtimes []launch.Runtime) {
	named := env[launch.RuntimeVariable]
	if named == sandboxRuntime {
		runtimes = append(runtimes, native{name: named})
	}
	for _, runtime := range imageRuntimes {
		if runtime.Requested(env) {
			runtimes = append(runtimes, runtime)
		}
	}
	for _, runtime := range r.runtimes {
		if runtime.Requested(env) {
			runtimes = append(runtimes, runtime)
		}
	}
	if named != "" && !slices.Contains(config.BuiltInRuntimes, named) {
		runtimes = append(runtimes, native{name: named})
	}
	return runtimes
}

// allowedRuntimes prefers the cluster's `runtimes` in the config to what its NMs say. It is nil if neither is known.
func (e *evaluation) allowedRuntimes() *NodeRuntimes {
	reported := e.cluster.Runtimes
	if len(e.config.Runtimes) == 0 {
		return reported
	}
	// The config tells nothing of images and classes, so the NMs are trusted to have those that are needed.
	configured := &NodeRuntimes{withImage: config.BuiltInRuntimes}
	if reported != nil {
		configured.defaultType = reported.defaultType
		configured.sandboxMode = reported.sandboxMode
		configured.ignoredReason = reported.ignoredReason
	}
	for _, name := range e.config.Runtimes {
		configured.allowed = append(configured.allowed, strings.ToLower(name))
		hasName := func(runtime launch.Runtime) bool { return strings.EqualFold(runtime.Name(), name) }
		if !slices.ContainsFunc(e.rules.runtimes, hasName) {
			configured.withClass = append(configured.withClass, strings.ToLower(name))
		}
	}
	return configured
}

// chooseRuntime takes the first of the job's runtimes that the cluster can run.
func (e *evaluation) chooseRuntime() {
	if e.AM == nil {
		return
	}
	nodes := e.allowedRuntimes()
	e.edits.runtimes = nodes
	if nodes != nil && nodes.sandboxMode == "enforcing" {
		e.edits.NoWrapReason = "its Java sandbox takes only plain java commands"
	}
	if !e.wantsRuntime() {
		e.checkDefaultRuntime(nodes)
		return
	}

	wanted := e.runtimes[0].Name()
	if nodes == nil {
		e.wait("has no NodeManager yet that tells whether it allows the runtime %.100s", wanted)
		return
	}
	if nodes.Unreadable != "" {
		e.excludeForNow("is not known to allow the runtime %.100s: %s; set `runtimes` for it", wanted, nodes.Unreadable)
		return
	}
	for _, runtime := range e.runtimes {
		if e.whyNotRuntime(nodes, runtime) == "" {
			e.useRuntime(runtime)
			return
		}
	}
	e.exclude("cannot run the runtime %.100s: %s", wanted, e.whyNotRuntime(nodes, e.runtimes[0]))
}

// checkDefaultRuntime excludes a cluster that is known to refuse a container which asks for no special runtime.
func (e *evaluation) checkDefaultRuntime(nodes *NodeRuntimes) {
	if nodes == nil || nodes.Unreadable != "" || nodes.sandboxMode != "" {
		return
	}
	// NMs that ignore their own list run anything. A list in the gateway's config applies all the same.
	if nodes.ignoredReason != "" && len(e.config.Runtimes) == 0 {
		return
	}
	if !slices.Contains(nodes.allowed, cmp.Or(e.env[launch.RuntimeVariable], nodes.defaultType, defaultRuntime)) {
		e.exclude("does not allow the default runtime, only %s", strings.Join(nodes.allowed, ", "))
	}
}

// whyNotRuntime says why the cluster cannot run a runtime, or is empty.
func (e *evaluation) whyNotRuntime(nodes *NodeRuntimes, runtime launch.Runtime) string {
	name := strings.ToLower(runtime.Name())
	hasClass := slices.Contains(nodes.withClass, name)
	own, isNative := runtime.(native)
	release := e.cluster.Release
	switch {
	case !slices.Contains(nodes.allowed, name):
		return "it allows only " + strings.Join(nodes.allowed, ", ")
	case nodes.sandboxMode != "" && name != sandboxRuntime:
		return "it runs every container in the Java sandbox"
	case !isNative && hasClass:
		return "its NodeManagers have their own runtime of that name, which is requested by " + launch.RuntimeVariable
	case !isNative: // it wraps the command, and needs nothing of the NMs
		return ""
	case release != nil && !own.existsIn(release):
		return "Hadoop " + release.String() + " has no such runtime, and would use the bare host"
	case nodes.ignoredReason != "":
		return nodes.ignoredReason
	case !slices.Contains(config.BuiltInRuntimes, own.name) && !hasClass:
		return "the job does not request it as it is defined"
	case name == sandboxRuntime && nodes.sandboxMode == "" && len(e.config.Runtimes) == 0:
		return "its sandbox-mode is disabled"
	case own.imageVariable != "" && e.env[own.imageVariable] == "" && !slices.Contains(nodes.withImage, name):
		return "it has no default image, and the job does not set " + own.imageVariable
	}
	return ""
}

func (e *evaluation) useRuntime(runtime launch.Runtime) {
	preparation, err := runtime.Prepare(e.env)
	if err != nil {
		e.exclude("cannot run the runtime %s: %v", runtime.Name(), err)
		return
	}
	e.edits.Runtime = preparation
	if launchedit.RunsEntryPoint(overlaid(e.env, preparation.Env)) {
		e.edits.NoWrapReason = "the job's command goes to its image's entry point"
	}
	e.note("it runs in the runtime " + runtime.Name())
}
