package place

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas"
)

// A framework is what is known of the jobs of one application type.
// [Request.PlacementHash] prints it, so a change to its fields or their values changes stored hashes.
type framework struct {
	// shuffles are the NM services that can carry its data between workers. One of them is enough.
	shuffles []string
	// home is the variable by which its class path finds its jars on a node. homeValue is where they are,
	// in Hadoop's own tree and in the packages of Bigtop and its kin.
	home, homeValue string
	// shipsSettings means that its workers run with a copy of all the client's settings.
	shipsSettings bool
}

// frameworks is all that the gateway knows of particular frameworks. Pointing an AM at its cluster needs none of it.
var frameworks = map[string]framework{
	"MAPREDUCE": {
		shuffles:      []string{"mapreduce_shuffle", "mapreduce.shuffle"},
		home:          "HADOOP_MAPRED_HOME",
		homeValue:     "${HADOOP_YARN_HOME/%-yarn/-mapreduce}",
		shipsSettings: true,
	},
	"TEZ": {
		shuffles:      []string{"mapreduce_shuffle", "mapreduce.shuffle", "tez_shuffle"},
		shipsSettings: true,
	},
}

// setByNodes are the variables that every NM gives a container, or that bash does.
var setByNodes = []string{
	"PWD", "HOME", "USER", "LOGNAME", "LOCAL_DIRS", "LOG_DIRS", "CONTAINER_ID", "NM_HOST", "CLASSPATH",
}

const nmPrefix = "yarn.nodemanager."

// checkFramework compares what the job's framework needs with what the cluster's NMs offer. It excludes no cluster,
// since nothing that it finds is certain to fail the job.
func (e *evaluation) checkFramework() {
	if e.AM == nil || e.cluster.Release == nil || e.cluster.NodeSetting == nil {
		return
	}
	known := frameworks[e.Type]
	e.checkShuffle(known)
	e.checkClassPathVariables(known)
}

// checkShuffle penalizes a cluster that has no shuffle service for the job. A small job may still run within its AM.
func (e *evaluation) checkShuffle(known framework) {
	usesManifest := strings.EqualFold(e.cluster.NodeSetting(nmPrefix+"aux-services.manifest.enabled"), "true")
	if len(known.shuffles) == 0 || usesManifest { // the services of a manifest are not in the settings
		return
	}
	services := e.nodeList(nmPrefix + "aux-services")
	if !slices.ContainsFunc(known.shuffles, func(name string) bool { return slices.Contains(services, name) }) {
		e.penalize(missingDependency, "has no %s among its %saux-services, which the job's workers need",
			known.shuffles[0], nmPrefix)
	}
}

// checkClassPathVariables looks for variables that the job's CLASSPATH uses and that the NMs do not pass on.
// It supplies the framework's home. Of the others it only warns, since a class path often has spare entries.
func (e *evaluation) checkClassPathVariables(known framework) {
	// An image has variables of its own, which the gateway cannot see.
	if e.cluster.Release.Has(schemas.InheritsEnvironment) || e.wantsRuntime() {
		return
	}
	passed := slices.Concat(setByNodes, e.nodeList(nmPrefix+"env-whitelist"), e.nodeList(nmPrefix+"admin-env"))
	for _, name := range e.inspection.Uses() {
		_, configured := e.edits.Plan.Env[name]
		if configured || slices.Contains(passed, name) || e.cluster.NodeSetting(nmPrefix+"admin-env."+name) != "" {
			continue
		}
		if name == known.home {
			e.edits.Plan.Env = overlaid(e.edits.Plan.Env, map[string]string{name: known.homeValue})
			e.note("it gets " + name + ", which its NodeManagers do not pass on")
			continue
		}
		warning := e.describe("does not give containers %s, which the job's CLASSPATH uses; "+
			"add it to %senv-whitelist, or to the cluster's `env`", name, nmPrefix)
		e.Warnings = append(e.Warnings, warning)
	}
}

// nodeList returns the names in an NM's setting that lists names, or NAME=value pairs.
func (e *evaluation) nodeList(key string) (names []string) {
	for item := range strings.SplitSeq(e.cluster.NodeSetting(key), ",") {
		name, _, _ := strings.Cut(item, "=")
		names = append(names, strings.TrimSpace(name))
	}
	return names
}
