package clientrm

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

var ann = auth.User{Name: "ann"}

// A bench has a service with one cluster. Its queue does not run, so records change only by calls.
type bench struct {
	*gatewaytest.Site
	t       *testing.T
	rm      *fakerm.RM
	service *Service
}

func newBench(t *testing.T, site *gatewaytest.Site) *bench {
	rm := site.StartRM("3.4.2")
	rm.Configure("yarn.acl.enable", "true")
	rm.Configure("yarn.admin.acl", "yarn")
	site.Apply(gatewaytest.Cluster("a", rm))
	planner := &submission.Planner{Members: site.Members, Rules: site.Rules}
	jobs := queue.New(site.Journal, &telemetry.Telemetry{}, gatewaytest.Log)
	jobs.Configure(site.Config.Queue, time.Hour, planner.Clusters(), planner)
	service := &Service{Config: site.Config, Members: site.Members, Journal: site.Journal, Queue: jobs}
	service.Replies = cache.NewReplies(0, 1<<20)
	t.Cleanup(service.Replies.Close)
	return &bench{Site: site, t: t, rm: rm, service: service}
}

// addJob gives ann a job that is on record as the stage says, and on the RM unless it is queued.
func (b *bench) addJob(stage string) yarn.AppID {
	record := journal.Application{Stage: journal.Sent, Cluster: "a", User: ann.Name, Name: "N/A", Digest: []byte{1}}
	record.Last.State = yarnpb.YarnApplicationState_ACCEPTED
	state := "RUNNING"
	switch stage {
	case "queued":
		record.Stage = journal.Queued
		record.Cluster = ""
		record.Pending = &journal.Pending{Eligible: []string{"a"}}
		return b.Record(record)
	case "just sent":
		record.Pending = &journal.Pending{SentAt: time.Now()}
	case "sent":
		record.Pending = &journal.Pending{SentAt: time.Now().Add(-time.Minute)}
	case "saved":
		record.Stage = journal.Saved
	case "just ended":
		record.Stage = journal.Saved
		state = "FINISHED"
	case "ended":
		record.Stage = journal.Ended
		record.Last.State = yarnpb.YarnApplicationState_FINISHED
		state = "FINISHED"
	}
	id, err := b.Journal.NewID(b.Ctx)
	gatewaytest.Check(b.t, err)
	if stage != "unrecorded" {
		id = b.Record(record)
	}
	session := b.Members.Get("a").ResponsiveOrNil()
	gatewaytest.Check(b.t, session.Submit(b.Ctx, ann, yarn.Encode(gatewaytest.Submission(id))))
	b.rm.SetState(id.String(), state)
	return id
}

// outcome makes a call, and sums up its answer and whether it has changed the job's record.
func (b *bench) outcome(user auth.User, method string, id yarn.AppID) string {
	request := wire.AppendBytes(nil, 1, yarn.Encode(id.Proto()))
	if method == yarn.GetContainers { // it names an attempt
		request = wire.AppendBytes(nil, 1, request)
	}
	before, _ := b.Journal.Get(b.Ctx, id)
	call := &Call{Method: method, Request: request, User: user, Client: b.Members.Get("a").Profile().Adapter}
	reply, err := b.service.Handle(b.Ctx, call, b.Members.Admit(b.Ctx, user, nil))
	outcome := describe(method, reply, err)
	if after, _ := b.Journal.Get(b.Ctx, id); before != nil && after.Version != before.Version {
		outcome += ", stored"
	}
	return outcome
}

func describe(method string, reply []byte, err error) string {
	switch {
	case yarn.IsRetriable(err):
		return "later"
	case yarn.IsNotFound(err):
		return "not found"
	case yarn.Threw(err, yarn.AttemptNotFoundException):
		return "no attempt"
	case yarn.Threw(err, yarn.Exception):
		return "refused"
	case errors.Is(err, yarn.ErrDenied):
		return "denied"
	case err != nil:
		return err.Error()
	case method == yarn.ForceKillApplication:
		if completed, _ := wire.Int(reply, 1); completed == 0 {
			return "begun"
		}
		return "done"
	case method == yarn.GetApplicationReport && !bytes.Contains(reply, []byte("am-host")):
		return "record " + stateOf(wire.Message(reply, 1)).String()
	}
	return "RM"
}

func TestWhoAnswersACallAboutOneJob(t *testing.T) {
	methods := []string{yarn.GetApplicationReport, yarn.ForceKillApplication, yarn.GetContainers}
	pending := []string{"record ACCEPTED", "done, stored", "no attempt"}
	sent := []string{"record ACCEPTED", "begun, stored", "no attempt"}
	refused := []string{"refused", "refused", "refused"}
	// The outcome of each of the methods, by what the home does and by the job's stage.
	for home, stages := range map[string]map[string][]string{
		"up": {
			"unrecorded": {"RM", "begun", "RM"},
			"queued":     pending,
			"just sent":  pending,
			"sent":       {"RM", "done, stored", "no attempt"},
			"saved":      {"RM, stored", "begun, stored", "RM"}, // that it runs
			"just ended": {"RM, stored", "done, stored", "RM"},
			"ended":      {"RM", "done", "RM"},
		},
		"down": {
			"unrecorded": {"later", "later", "later"},
			"queued":     pending,
			"sent":       sent,
			"saved":      {"record ACCEPTED", "begun, stored", "later"},
			"ended":      {"record FINISHED", "done", "later"},
		},
		"forgotten": {
			"unrecorded": {"not found", "not found", "not found"},
			"queued":     pending,
			"sent":       sent,
			"saved":      {"not found, stored", "not found, stored", "not found, stored"},
			"ended":      {"record FINISHED", "done", "not found"},
		},
		"refusing": {"unrecorded": refused, "queued": pending, "sent": sent, "saved": refused, "ended": refused},
	} {
		gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
			b := newBench(t, site)
			jobs := map[string][]yarn.AppID{} // one for each method, since a call may change its job
			for stage := range stages {
				for range methods {
					jobs[stage] = append(jobs[stage], b.addJob(stage))
				}
			}
			for _, method := range methods {
				switch home {
				case "down":
					b.rm.Stop()
				case "forgotten":
					b.rm.Intercept(method, gatewaytest.Throw(yarn.ApplicationNotFoundException))
				case "refusing":
					b.rm.Intercept(method, gatewaytest.Throw(yarn.Exception))
				}
			}
			synctest.Wait()
			for stage, want := range stages {
				for i, method := range methods {
					if got := b.outcome(ann, method, jobs[stage][i]); got != want[i] {
						t.Errorf("home %s, job %s, %s: %s; want %s", home, stage, method, got, want[i])
					}
				}
			}
		})
	}
}

func TestAStalledHomeIsGivenUpAtOnce(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		b := newBench(t, site)
		id := b.addJob("saved")
		b.rm.Intercept("*", fakerm.Hang)
		// The next heartbeat is due in a second, and is overdue two seconds later.
		gatewaytest.Takes(t, 3*time.Second, "a report and then a kill", func() {
			report := b.outcome(ann, yarn.GetApplicationReport, id)
			kill := b.outcome(ann, yarn.ForceKillApplication, id)
			if report != "record ACCEPTED" || kill != "begun, stored" {
				t.Errorf("the report: %s; the kill: %s", report, kill)
			}
		})
	})
}

func TestAnotherUsersKillIsNeverStored(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		b := newBench(t, site)
		jobs := map[yarn.AppID]string{b.addJob("queued"): "denied", b.addJob("saved"): "later"}
		b.Members.Get("a").ReadACLs(b.Ctx, auth.User{Name: "bob"})
		b.rm.Stop()
		synctest.Wait()
		for id, want := range jobs {
			if got := b.outcome(auth.User{Name: "bob"}, yarn.ForceKillApplication, id); got != want {
				t.Errorf("%s, want %s", got, want)
			}
		}
	})
}

func TestEveryMethodOfTheNewestReleaseHasAHandler(t *testing.T) {
	methods := schemas.Newest().ClientService().Methods()
	for i := range methods.Len() {
		if name := string(methods.Get(i).Name()); handlers[name] == nil {
			t.Errorf("%s has none", name)
		}
	}
}
