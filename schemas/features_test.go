package schemas

import (
	"fmt"
	"strings"
	"testing"
)

// linesWith gives the runs of reference releases that have a feature, such as "2.9.2-2.10.2 3.1.4-".
func linesWith(feature Feature) string {
	var runs strings.Builder
	var last *Release // of the run that is open
	for _, r := range Embedded().Releases() {
		if r.Has(feature) {
			if last == nil {
				fmt.Fprintf(&runs, " %s-", r)
			}
			last = r
		} else if last != nil {
			runs.WriteString(last.String())
			last = nil
		}
	}
	return strings.TrimSpace(runs.String())
}

func TestFeaturesStartAndEndInTheirLines(t *testing.T) {
	for want, features := range map[string][]Feature{
		"2.3.0-":               {RecoversEndedApps, RenewsTokensItself},
		"2.4.1-":               {ExpandsMarkers, FiltersByStartEnd},
		"2.6.5-":               {Epochs, ShutsDownByException},
		"2.8.5-":               {OptionalAMContainer, FourVCoresByDefault, DockerRuntime},
		"2.9.2-":               {TypesIgnoreCase, PinsAM, StrictLaunchScript, RequestIDs},
		"3.0.3-":               {FewCompletedApps, JavaSandboxRuntime},
		"3.1.4-":               {TypedIncrements, PluggableRuntimes},
		"3.2.4-":               {ConvertsUnits, FairQueueMaximum},
		"3.3.6-":               {InheritedQueueMaximum, RuncRuntime, KeepsRPCEngine, ShadedProtobuf},
		"2.1.0-beta-2.5.2":     {NeedsMaxAttempts},
		"2.1.0-beta-2.10.2":    {SetsMaxAttempts},
		"2.0.0-alpha-2.10.2":   {InheritsEnvironment},
		"2.7.7-2.8.5":          {FairRoundsAMsTwice},
		"2.9.2-2.10.2 3.1.4-":  {QueueMaximum},
		"2.10.2-2.10.2 3.2.4-": {ChecksContainerID},
	} {
		for i, feature := range features {
			if got := linesWith(feature); got != want {
				t.Errorf("feature %d of %q is in %s", i, want, got)
			}
		}
	}
}

// The launch script judges an AM's jars by Since, and the gateway judges a cluster by Has.
func TestTheRelayAndTheSchemasAgreeOnRequestIDsAndEpochs(t *testing.T) {
	for _, r := range Embedded().Releases() {
		line := 100*r.version[0] + r.version[1]
		if has := r.HasField("ResourceRequest", "allocation_request_id"); has != (line >= RequestIDs.Since()) {
			t.Errorf("%s has allocation ids: %v", r, has)
		}
		kind := r.Message("ContainerId").Fields().ByName("id").Kind().String()
		if (kind == "int64") != (line >= Epochs.Since()) {
			t.Errorf("a container's id is an %s in %s", kind, r)
		}
	}
}

func TestEarlyPatchesHaveTheirLinesSchemaButNoQueueMaximum(t *testing.T) {
	for name, want := range map[string]bool{
		"2.9.0": false, "2.9.1": false, "2.9.2": true, "3.1.0": false, "3.1.1": false, "3.1.2": true, "3.1": true,
	} {
		r := find(name)
		if r.Has(QueueMaximum) != want || !r.Has(PinsAM) || find(r.String()) != r {
			t.Errorf("%s is served by %s, whose queues have a maximum: %v", name, r, r.Has(QueueMaximum))
		}
		if changes := Diff(r, find(name[:len("3.1")])); len(changes) > 0 {
			t.Errorf("%s differs from its line: %v", name, changes)
		}
	}
}

func TestACopyOfAnEarlyPatchHasItsSchemaAndItsFeatures(t *testing.T) {
	for _, patch := range earlyPatches {
		early := must(Embedded().Find(patch.name))
		copied := early.Copy()
		if copied.String() != patch.name || copied.Compare(early) != 0 || copied.Has(patch.lacks) {
			t.Errorf("the copy of %s differs from it in name, order or features", early)
		}
		if changes := Diff(early, copied); len(changes) > 0 {
			t.Errorf("the copy of %s has another schema: %v", early, changes)
		}
	}
}
