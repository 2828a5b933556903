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

	allowed []string
	ignored string // why NMs that list runtimes would run every container on the bare host
	classes []string
	preset  string   // for a container that names none
	sandbox string   // its mode, if it is on
	images  []string // the runtimes that have a default image
}

// ReadRuntimes takes the settings of some of a cluster's NMs. A runtime is allowed only if all of them allow it.
func ReadRuntimes(nodes ...func(key string) string) *NodeRuntimes {
	const prefix = "yarn.nodemanager.runtime.linux."
	r := &NodeRuntimes{}
	for i, setting := range nodes {
		written := strings.FieldsFunc(cmp.Or(setting(prefix+"allowed-runtimes"), defaultRuntime), func(r rune) bool { return r == ',' || r <= ' ' })
		listed := strings.Fields(strings.ToLower(strings.Join(written, " ")))
		if i == 0 {
			r.allowed = listed
		}
		r.allowed = slices.DeleteFunc(r.allowed, func(name string) bool { return !slices.Contains(listed, name) })
		if hasDefaultExecutor(setting) {
			r.ignored = "its NodeManagers use the DefaultContainerExecutor, which runs everything on the bare host"
			continue
		}
		r.preset = cmp.Or(r.preset, setting(prefix+"type"))
		if mode := setting(prefix + "sandbox-mode"); mode != "" && mode != "disabled" && slices.Contains(listed, sandboxRuntime) {
			r.sandbox = mode
		}
		for i, name := range listed {
			if setting(prefix+written[i]+".class") != "" {
				r.classes = append(r.classes, name)
			}
			if setting(prefix+name+".image-name") != "" {
				r.images = append(r.images, name)
			}
		}
	}
	return r
}

func hasDefaultExecutor(setting func(key string) string) bool {
	class := setting("yarn.nodemanager.container-executor.class")
	return class == "" || strings.HasSuffix(class, ".DefaultContainerExecutor")
}

// A native runtime is one that NMs carry out themselves.
type native struct{ name, imageVariable string }

var images = []native{{"docker", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"}, {"runc", "YARN_CONTAINER_RUNTIME_RUNC_IMAGE"}}

func (n native) Name() string { return n.name }

// Requested also takes an image for a request, since YARN would ignore it and run the job on the bare host.
func (n native) Requested(env map[string]string) bool {
	return env[launch.RuntimeVariable] == n.name || env[launch.RuntimeVariable] == "" && env[n.imageVariable] != ""
}

func (n native) Prepare(env map[string]string) (launch.Preparation, error) {
	if env[launch.RuntimeVariable] == n.name {
		return launch.Preparation{}, nil
	}
	return launch.Preparation{Env: map[string]string{launch.RuntimeVariable: n.name}}, nil
}

func (n native) in(release *schemas.Release) bool {
	switch n.name {
	case "docker":
		return release.Has(schemas.DockerRuntime)
	case "runc":
		return release.Has(schemas.RuncRuntime)
	}
	return release.Has(schemas.PluggableRuntimes)
}

// requested lists runtimes in YARN's order. It is empty for the default one.
func (r *Rules) requested(env map[string]string) (runtimes []launch.Runtime) {
	named := env[launch.RuntimeVariable]
	if named == sandboxRuntime {
		runtimes = append(runtimes, native{name: named})
	}
	for _, runtime := range images {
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

// allowedRuntimes takes the config's list over that of the NMs. It returns nil if neither is known.
func (t *trial) allowedRuntimes() *NodeRuntimes {
	read := t.cluster.Runtimes
	if len(t.config.Runtimes) == 0 {
		return read
	}
	given := &NodeRuntimes{images: config.BuiltInRuntimes}
	if read != nil {
		given.preset, given.sandbox, given.ignored = read.preset, read.sandbox, read.ignored
	}
	for _, name := range t.config.Runtimes {
		given.allowed = append(given.allowed, strings.ToLower(name))
		if !slices.ContainsFunc(t.rules.runtimes, func(r launch.Runtime) bool { return strings.EqualFold(r.Name(), name) }) {
			given.classes = append(given.classes, strings.ToLower(name))
		}
	}
	return given
}

func (t *trial) runtime() {
	if t.AM == nil {
		return
	}
	nodes := t.allowedRuntimes()
	if nodes != nil && nodes.sandbox == "enforcing" {
		t.fit.NoWrapReason = "its Java sandbox takes only plain java commands"
	}
	t.fit.runtimes = nodes
	if len(t.runtimes) == 0 {
		if nodes != nil && nodes.Unreadable == "" && (nodes.ignored == "" || len(t.config.Runtimes) > 0) && nodes.sandbox == "" &&
			!slices.Contains(nodes.allowed, cmp.Or(t.env[launch.RuntimeVariable], nodes.preset, defaultRuntime)) {
			t.out("does not allow the default runtime, only %s", strings.Join(nodes.allowed, ", "))
		}
		return
	}
	wanted := t.runtimes[0].Name()
	switch {
	case nodes == nil:
		t.waits("has no NodeManager yet that tells whether it allows the runtime %.100s", wanted)
		return
	case nodes.Unreadable != "":
		t.outForNow("is not known to allow the runtime %.100s: %s; set `runtimes` for it", wanted, nodes.Unreadable)
		return
	}
	first := ""
	for _, runtime := range t.runtimes {
		why := t.forbids(nodes, runtime)
		if first = cmp.Or(first, why); why == "" {
			t.prepare(runtime)
			return
		}
	}
	t.out("cannot run the runtime %.100s: %s", wanted, first)
}

// forbids says why a cluster cannot run a runtime, or is empty.
func (t *trial) forbids(nodes *NodeRuntimes, runtime launch.Runtime) string {
	name := strings.ToLower(runtime.Name())
	own, isNative := runtime.(native)
	switch release := t.cluster.Release; {
	case !slices.Contains(nodes.allowed, name):
		return "it allows only " + strings.Join(nodes.allowed, ", ")
	case nodes.sandbox != "" && name != sandboxRuntime:
		return "it runs every container in the Java sandbox"
	case !isNative && slices.Contains(nodes.classes, name):
		return "its NodeManagers have their own runtime of that name, which is requested by " + launch.RuntimeVariable
	case !isNative:
		return ""
	case release != nil && !own.in(release):
		return "Hadoop " + release.String() + " has no such runtime, and would use the bare host"
	case nodes.ignored != "":
		return nodes.ignored
	case !slices.Contains(config.BuiltInRuntimes, own.name) && !slices.Contains(nodes.classes, name):
		return "the job does not request it as it is defined"
	case name == sandboxRuntime && nodes.sandbox == "" && len(t.config.Runtimes) == 0:
		return "its sandbox-mode is disabled"
	case own.imageVariable != "" && t.env[own.imageVariable] == "" && !slices.Contains(nodes.images, name):
		return "it has no default image, and the job does not set " + own.imageVariable
	}
	return ""
}

func (t *trial) prepare(runtime launch.Runtime) {
	var err error
	if t.fit.Runtime, err = runtime.Prepare(t.env); err != nil {
		t.out("cannot run the runtime %s: %v", runtime.Name(), err)
	}
	if launchedit.RunsEntryPoint(overlaid(t.env, t.fit.Runtime.Env)) {
		t.fit.NoWrapReason = "the job's command goes to its image's entry point"
	}
	t.Notes = append(t.Notes, "it runs in the runtime "+runtime.Name())
}
