package submission

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// maxEditedNames bounds the list of variables in a job's record, in characters.
const maxEditedNames = 300

// describeEdits compares a submission with what its client sent. It gives names and never values, which may be secret.
func (j *Job) describeEdits(edited *yarnpb.ApplicationSubmissionContext, to *cluster.Profile) (edits []string) {
	if release := to.Adapter.Release(); release.Alpha() != j.facts.Client.Alpha() {
		edits = append(edits, "it is translated for Hadoop "+to.Release)
	}
	if queue := edited.GetQueue(); queue != j.facts.Queue {
		edits = append(edits, fmt.Sprintf("its queue is sent as %.200q", queue))
	}
	before := j.facts.Launch
	after := edited.GetAmContainerSpec()
	if names := changedVariables(before, after); len(names) > 0 {
		edits = append(edits, fmt.Sprintf("variables are set: %.*s", maxEditedNames, strings.Join(names, ", ")))
	}
	if !bytes.Equal(before.GetTokens(), after.GetTokens()) {
		edits = append(edits, "the gateway's delegation tokens are exchanged for the cluster's")
	}
	return edits
}

func changedVariables(before, after *yarnpb.ContainerLaunchContext) []string {
	changed := map[string]string{}
	for _, variable := range after.GetEnvironment() {
		changed[variable.GetKey()] = variable.GetValue()
	}
	for _, variable := range before.GetEnvironment() {
		if changed[variable.GetKey()] == variable.GetValue() {
			delete(changed, variable.GetKey())
		}
	}
	return slices.Sorted(maps.Keys(changed))
}
