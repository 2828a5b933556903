package httpapi

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// maxCause is how many characters of a job's diagnostics its summary quotes.
const maxCause = 300

// unknownState is that of a job whose end nobody saw.
const unknownState = "UNKNOWN"

func stateOf(record *journal.Application) string {
	if record.Unknown != nil {
		return unknownState
	}
	return record.Last.State.String()
}

// outcomeOf goes by the final status of a job that has ended. Its state is FINISHED whenever its AM has signed off,
// even with a failure.
func outcomeOf(record *journal.Application) string {
	state, final := record.Last.State, record.Last.FinalStatus
	switch {
	case record.Unknown != nil:
		return api.Unknown
	case record.Pending != nil:
		return api.Queued
	case record.Unfinished() && state == yarnpb.YarnApplicationState_RUNNING:
		return api.Running
	case record.Unfinished():
		return api.Accepted
	case final == yarnpb.FinalApplicationStatus_APP_SUCCEEDED:
		return api.Succeeded
	case final == yarnpb.FinalApplicationStatus_APP_FAILED:
		return api.Failed
	case final == yarnpb.FinalApplicationStatus_APP_KILLED || state == yarnpb.YarnApplicationState_KILLED:
		return api.Killed
	case state == yarnpb.YarnApplicationState_FAILED:
		return api.Failed
	}
	return api.Ended
}

// summarize says what a job is doing, or why it ended. It quotes the RM only for a viewer.
func (a *API) summarize(record *journal.Application, isViewer bool) string {
	if record.Pending != nil {
		return sentence("It is " + a.Queue.Why(record))
	}
	if record.Unfinished() {
		return a.summarizeLive(record, isViewer)
	}
	own, isOwn := strings.CutPrefix(record.Last.Diagnostics, yarn.DiagnosticsPrefix)
	switch {
	case record.Unknown != nil:
		return sentence("Nobody saw how it ended." + strings.TrimPrefix(own, "outcome unknown."))
	case isOwn && strings.HasPrefix(own, "killed by "):
		return sentence("It was " + own)
	case isOwn:
		return sentence("The gateway ended it: " + own)
	}
	return summarizeEnd(record, isViewer)
}

func summarizeEnd(record *journal.Application, isViewer bool) string {
	outcome := outcomeOf(record)
	text := map[string]string{
		api.Succeeded: "It succeeded",
		api.Failed:    "It failed",
		api.Killed:    "It was killed",
		api.Ended:     "It ended with no final status",
	}[outcome]
	if record.Refusal != nil {
		text = "It was refused"
	} else {
		text += fmt.Sprintf(" on cluster %q", record.Cluster)
		if took := time.Duration(record.Last.FinishTime-record.SubmitTime()) * time.Millisecond; took >= time.Second {
			text += " after " + took.Round(time.Second).String()
		}
	}
	cause := causeIn(record.Last.Diagnostics)
	switch {
	case outcome == api.Succeeded || !isViewer:
	case cause != "":
		text += ": " + cause
	case outcome == api.Failed && record.Last.State == yarnpb.YarnApplicationState_FINISHED:
		text += ": its ApplicationMaster reported a failure, and only its logs say which"
	}
	return sentence(text)
}

func (a *API) summarizeLive(record *journal.Application, isViewer bool) string {
	isRunning := outcomeOf(record) == api.Running
	home := a.Members.Get(record.Cluster)
	var text string
	switch {
	case home == nil || home.ResponsiveOrNil() == nil:
		text = fmt.Sprintf("It was %s when cluster %q last answered", outcomeOf(record), record.Cluster)
	case isRunning && record.Last.Attempt > 1:
		text = fmt.Sprintf("It is running on cluster %q, in its attempt %d", record.Cluster, record.Last.Attempt)
	case isRunning:
		text = fmt.Sprintf("It is running on cluster %q", record.Cluster)
	default:
		text = fmt.Sprintf("It waits for cluster %q to start its ApplicationMaster", record.Cluster)
		if inventory := home.Inventory(); inventory != nil && inventory.NoLiveNodeReason(record.Label) != "" {
			text += ": the cluster " + inventory.NoLiveNodeReason(record.Label)
		} else if cause := causeIn(yarn.Gist(record.Trail.Diagnostics)); cause != "" && isViewer {
			text += ": " + cause
		}
	}
	if record.Kill != "" {
		return sentence(text) + " A kill is stored, and applies as soon as the cluster takes it."
	}
	return sentence(text)
}

// causeIn returns the first line of an RM's diagnostics.
func causeIn(diagnostics string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(diagnostics), "\n")
	line = strings.Join(strings.Fields(line), " ")
	if line == yarn.NotAvailable {
		return ""
	}
	if short := fmt.Sprintf("%.*s", maxCause, line); short != line {
		return short + "…"
	}
	return line
}

func sentence(text string) string {
	if strings.HasSuffix(text, "…") {
		return text
	}
	return cmp.Or(strings.TrimRight(text, ".:, "), text) + "."
}
