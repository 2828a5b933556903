package yarn

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func TestIDs(t *testing.T) {
	for text, id := range map[string]AppID{
		"application_1700000000000_0001":  {1700000000000, 1},
		"application_1700000000000_12345": {1700000000000, 12345},
	} {
		if parsed, err := ParseID(" " + text + "\n"); parsed != id || err != nil || id.String() != text {
			t.Errorf("%s is read as %v, %v, and printed as %s", text, parsed, err, id)
		}
		request := Encode(&yarnpb.GetContainersRequest{
			ApplicationAttemptId: &yarnpb.ApplicationAttemptId{ApplicationId: id.Proto()},
		})
		if read, found := ReadID(request, 1, 1); read != id || !found {
			t.Errorf("%s is read from a request as %s, %t", id, read, found)
		}
		if _, found := ReadID(request, 1, 3); found {
			t.Error("found an id in a field that is not there")
		}
	}
	for _, text := range []string{"", "job_1_1", "application_1", "application_1_1_1", "application_1_2147483648"} {
		if id, err := ParseID(text); err == nil {
			t.Errorf("%q is read as %s", text, id)
		}
	}
	if (AppID{1, 9}).Compare(AppID{2, 1}) >= 0 || (AppID{1, 10_000}).Compare(AppID{1, 9999}) <= 0 {
		t.Error("ids must be ordered by their timestamps, and then by their numbers")
	}
}

func TestOnlyACallThatWasNotSentStaysRetriable(t *testing.T) {
	for _, test := range []struct {
		err           error
		before, after bool
	}{
		{nil, false, false},
		{NotFound(AppID{}), false, false},
		{fmt.Errorf("a is %w", ErrUnavailable), true, false},
		{hrpc.ErrBusy, true, false},
		{errors.Join(ErrUnavailable, hrpc.ErrNotSent), true, true},
	} {
		final := AsNonRetriable(test.err)
		if IsRetriable(test.err) != test.before || IsRetriable(final) != test.after {
			t.Errorf("%+v becomes %v", test, final)
		}
		if (final == nil) != (test.err == nil) || IsNotFound(final) != IsNotFound(test.err) {
			t.Errorf("%v has lost its meaning as %v", test.err, final)
		}
	}
}

func TestEndedAndUnsavedStates(t *testing.T) {
	for name, number := range yarnpb.YarnApplicationState_value {
		state := yarnpb.YarnApplicationState(number)
		ended := slices.Contains([]string{"FINISHED", "FAILED", "KILLED"}, name)
		unsaved := !ended && name != "ACCEPTED" && name != "RUNNING"
		if Ended(state) != ended || Unsaved(state) != unsaved {
			t.Errorf("%s is ended: %t; unsaved: %t", name, Ended(state), Unsaved(state))
		}
	}
}

// A job that is taken for rejected is sent to another cluster, so one that has run must never be.
func TestRejected(t *testing.T) {
	const (
		full = "org.apache.hadoop.security.AccessControlException: Queue root.a already has 3 applications, " +
			"cannot accept submission of application: application_7_0001"
		ran = "Application application_7_0001 failed 2 times due to AM Container exited: "
	)
	for _, test := range []struct {
		state       yarnpb.YarnApplicationState
		attempt     int32
		diagnostics string
		want        bool
	}{
		{yarnpb.YarnApplicationState_FAILED, -1, "any text", true},
		{yarnpb.YarnApplicationState_FAILED, -1, NotAvailable, false}, // the attempt is hidden from the caller
		{yarnpb.YarnApplicationState_FAILED, 1, full, true},
		{yarnpb.YarnApplicationState_FAILED, 1, "Application a_1 submitted by user b to unknown queue: c", true},
		{yarnpb.YarnApplicationState_FAILED, 2, ran + full, false},
		{yarnpb.YarnApplicationState_FAILED, 2, ran + "x submitted by user b to unknown queue: c", false},
		{yarnpb.YarnApplicationState_KILLED, -1, full, false},
	} {
		report := &yarnpb.ApplicationReport{
			CurrentApplicationAttemptId: &yarnpb.ApplicationAttemptId{AttemptId: &test.attempt},
			YarnApplicationState:        &test.state,
			Diagnostics:                 &test.diagnostics,
		}
		if Rejected(report) != test.want {
			t.Errorf("%+v does not hold", test)
		}
	}
}

func TestObstacleIn(t *testing.T) {
	for text, want := range map[string]Obstacle{
		"Queue root.a already has 3 applications,":          {Queue: "root.a", Count: 3},
		"Queue root.a already has 2 applications from user": {Queue: "root.a", Count: 2, PerUser: true},
		"x: Queue root.a.b is STOPPED.":                     {Queue: "root.a.b", Stopped: true},
		"Maximum system application limit reached,cannot":   {WholeCluster: true},
		"because it has zero amount of resource":            {},
	} {
		if got, found := ObstacleIn(text); !found || got != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
	if _, found := ObstacleIn("Application a submitted by user b to unknown queue: c"); found {
		t.Error("an unknown queue is taken for an obstacle that may pass")
	}
}

func TestDecodeBoundsTheDepthAndRequiresNoField(t *testing.T) {
	for depth, readable := range map[int]bool{MaxDepth: true, MaxDepth + 1: false} {
		queue := &yarnpb.QueueInfo{}
		for range depth - 1 {
			queue = &yarnpb.QueueInfo{ChildQueues: []*yarnpb.QueueInfo{queue}}
		}
		if _, err := Decode[yarnpb.QueueInfo](Encode(queue)); (err == nil) != readable {
			t.Errorf("at a depth of %d: %v", depth, err)
		}
	}
	if _, err := Decode[yarnpb.Token](nil); err != nil {
		t.Errorf("a token without its required fields: %v", err)
	}
}

func TestOnlyAnInterruptionItselfCountsAsOne(t *testing.T) {
	for text, want := range map[string]bool{
		"java.lang.InterruptedException": true,
		Exception + ": org.apache.hadoop.yarn.exceptions.YarnRuntimeException: java.lang.InterruptedException": true,
		"AM exited with: java.lang.InterruptedException":                                                       false,
		"": false,
	} {
		if IsInterruption(text) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}
