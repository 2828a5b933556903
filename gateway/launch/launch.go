// Package launch has the interface of pluggable container runtimes, which a program gives to gateway.Options.
//
// The package is evolving, as Hadoop's own runtime interface is: later releases may add fields to its
// structs, and optional interfaces beside [Runtime]. Write struct literals with field names.
package launch

import "strings"

// RuntimeVariable is how a launch environment names its runtime.
const RuntimeVariable = "YARN_CONTAINER_RUNTIME_TYPE"

// A Runtime is a way to run containers that needs nothing of the NodeManager, so it works on any release.
// A job gets the first runtime that it requests among those that its cluster allows.
// The methods are called for every decision, from many goroutines: they must be quick, and do no I/O.
type Runtime interface {
	// Name is what a cluster's list of runtimes calls it.
	Name() string
	// Requested tells whether a launch environment asks for this runtime.
	Requested(env map[string]string) bool
	// Prepare says how to launch a container with this environment. An error refuses the job, and is shown to its user.
	Prepare(env map[string]string) (Preparation, error)
}

// A Preparation is how a runtime changes a launch. It is data, so that it can be applied to the job's workers too.
type Preparation struct {
	// Env has variables to set. The container gets each value as it is, with nothing expanded.
	Env map[string]string `json:"env,omitempty"`
	// Wrapper is a bash command, to which the container's own is appended as arguments.
	// Pass whatever comes from the job through [Quote].
	Wrapper string `json:"wrapper,omitempty"`
}

// Quote makes any text one word of bash.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
