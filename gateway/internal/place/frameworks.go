package place

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas"
)

// A framework is what is known of the jobs of one application type.
type framework struct {
	// shuffles are the NM services that can carry its data between workers. One of them is enough.
	shuffles []string
	// home is the variable by which its class path finds its jars on a node. homeValue is where they are,
	// in Hadoop's own tree and in the packages of Bigtop and its kin.
	home, homeValue string
	// shipsSettings means that its workers run with a copy of all the client's settings.
	shipsSettings bool
}

// frameworks is all that the gateway knows of any. Pointing an AM at its cluster needs none of it.
var frameworks = map[string]framework{
	"MAPREDUCE": {
		shuffles: []string{"mapreduce_shuffle", "mapreduce.shuffle"}, shipsSettings: true,
		home: "HADOOP_MAPRED_HOME", homeValue: "${HADOOP_YARN_HOME/%-yarn/-mapreduce}",
	},
	"TEZ": {shuffles: []string{"mapreduce_shuffle", "mapreduce.shuffle", "tez_shuffle"}, shipsSettings: true},
}

// setByNodes are the variables that every NM gives a container, or that bash does.
var setByNodes = []string{"PWD", "HOME", "USER", "LOGNAME", "LOCAL_DIRS", "LOG_DIRS", "CONTAINER_ID", "NM_HOST", "CLASSPATH"}

// framework holds the job against what the cluster's NMs offer. Neither lack is certain to fail a job: a small one may
// run within its AM, and a class path often has entries to spare. So a cluster that has all is preferred.
func (t *trial) framework() {
	if t.AM == nil || t.cluster.Release == nil || t.cluster.NodeSetting == nil {
		return
	}
	const prefix = "yarn.nodemanager."
	known := frameworks[t.Type]
	services := t.nodeList(prefix + "aux-services")
	listsServices := !strings.EqualFold(t.cluster.NodeSetting(prefix+"aux-services.manifest.enabled"), "true")
	offered := slices.ContainsFunc(known.shuffles, func(name string) bool { return slices.Contains(services, name) })
	if len(known.shuffles) > 0 && listsServices && !offered {
		t.doubts(lacking, "has no %s among its %saux-services, which the job's workers need", known.shuffles[0], prefix)
	}

	// An image has variables of its own, which we cannot see.
	if t.cluster.Release.Has(schemas.InheritsEnvironment) || t.wantsRuntime() {
		return
	}
	passed := slices.Concat(setByNodes, t.nodeList(prefix+"env-whitelist"), t.nodeList(prefix+"admin-env"))
	for _, name := range t.inspection.Uses() {
		_, configured := t.fit.Plan.Env[name]
		switch {
		case configured || slices.Contains(passed, name) || t.cluster.NodeSetting(prefix+"admin-env."+name) != "":
		case name == known.home:
			t.fit.Plan.Env = overlaid(t.fit.Plan.Env, map[string]string{name: known.homeValue})
			t.Notes = append(t.Notes, "it gets "+name+", which its NodeManagers do not pass on")
		default:
			t.Warnings = append(t.Warnings, t.says(
				"does not give containers %s, which the job's CLASSPATH uses; add it to %senv-whitelist, or to the cluster's `env`", name, prefix))
		}
	}
}

// nodeList reads a list of names, or of NAME=value.
func (t *trial) nodeList(key string) (names []string) {
	for item := range strings.SplitSeq(t.cluster.NodeSetting(key), ",") {
		name, _, _ := strings.Cut(item, "=")
		names = append(names, strings.TrimSpace(name))
	}
	return names
}
