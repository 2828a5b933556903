package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/scheduler"
)

var (
	queueRoundsFlag = flag.Int("queue-rounds", 1, "how many pairs of made-up schedulers to start")
	queueJobsFlag   = flag.Int("queue-jobs", 24, "how many jobs to try on each pair")
	queueKindsFlag  = flag.String("queue-kinds",
		"fair-2.7.7,capacity-3.4.2,capacity-2.7.7,fair-3.4.2,capacity-2.10.2,fair-2.10.2",
		"the schedulers that take turns in those pairs")
)

// A queueTwin is a real RM with made-up queues, and a gateway for each way of telling it about that RM.
type queueTwin struct {
	*queueSetup
	kind     string
	cluster  *hadoop.Cluster
	gateways map[string]*gate.Gateway
}

// queueTally counts what a run has covered.
type queueTally struct{ Cases, Accepted, Foretold, Respelt, Fatal, Pairs int }

func TestJobsLandInTheSameQueue(t *testing.T) {
	needHadoop(t)
	kinds := strings.Split(*queueKindsFlag, ",")
	var tally queueTally
	for round := range *queueRoundsFlag {
		// Each pass over the kinds pairs them anew.
		first := 2 * round % len(kinds)
		second := (first + 1 + 2*(2*round/len(kinds))) % len(kinds)
		t.Run(fmt.Sprint(round, "-", kinds[first], "-", kinds[second]), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(*seedFlag, uint64(round)))}
			twins := startQueueTwins(t, d, kinds[first], kinds[second])
			both := StartWithFlags(t, "--cluster", "a="+twins[0].cluster.Web, "--cluster", "b="+twins[1].cluster.Web)
			for range *queueJobsFlag {
				job := newTwinJob(d, []*queueSetup{twins[0].queueSetup, twins[1].queueSetup})
				acceptedByFirst := twins[0].compare(t, job, &tally)
				acceptedBySecond := twins[1].compare(t, job, &tally)
				if !acceptedByFirst && !acceptedBySecond {
					continue
				}
				tally.Pairs++
				if queue, why := land(t, both.Address, job, true); queue == "" {
					t.Errorf("%+v is accepted directly, and not by a gateway with both clusters: %s", job, why)
				}
			}
			t.Logf("so far: %+v", tally)
		})
	}
	if tally.Accepted < tally.Cases/4 || tally.Foretold == 0 {
		t.Errorf("the cases show too little: %+v", tally)
	}
}

func startQueueTwins(t *testing.T, d dice, kinds ...string) (twins []*queueTwin) {
	for _, kind := range kinds {
		tw := &queueTwin{queueSetup: newQueueSetup(d, kind), kind: kind}
		tw.cluster = ownCluster(t, tw.options)
		tw.gateways = map[string]*gate.Gateway{
			"web":         StartWithFlags(t, "--cluster", "a="+tw.cluster.Web),
			"hadoop_conf": StartWithFlags(t, "--cluster", "a="+tw.cluster.ConfDir()),
		}
		for _, path := range tw.full { // a mapping may take the job elsewhere, which does no harm
			_, _ = Dial(t, tw.cluster.RPC, "3.4.2", "yarn").TrySubmit("", Doc{"queue": scheduler.LeafName(path)})
		}
		twins = append(twins, tw)
	}
	return twins
}

// compare tries a job both ways, and tells whether the RM accepts it directly.
func (tw *queueTwin) compare(t *testing.T, job twinJob, tally *queueTally) bool {
	way := tw.pick("web", "hadoop_conf")
	g := tw.gateways[way]
	fail := func(format string, args ...any) {
		t.Errorf("%s by %s, %+v: %s\nIts settings are in %s",
			tw.kind, way, job, fmt.Sprintf(format, args...), tw.cluster.ConfDir())
	}
	tally.Cases++
	explained := Must(API(g, "").Explain(t.Context(), api.DryRun{User: job.user, Queue: job.queue, Name: job.name}))(t)
	if job.queue == "" || strings.Contains(explained.Error, "may exit") { // a dry run takes "" for the default
		tally.Fatal++
		land(t, g.Address, job, false) // every later case shows that the RM has survived
		return false
	}
	direct, _ := land(t, tw.cluster.RPC, job, false)
	through, why := land(t, g.Address, job, direct != "")
	switch {
	case direct == "" && through == "":
	case direct == "" && tw.mayBeRespelt(job.queue):
		tally.Respelt++
	case direct == "":
		fail("the RM rejects it, and through the gateway it lands in %s", through)
	case scheduler.Rooted(through) != scheduler.Rooted(direct):
		fail("it lands in %q directly, and in %q through the gateway (%s)", direct, through, why)
	}
	if direct == "" {
		return false
	}
	tally.Accepted++
	// What a user's last job showed may not hold for one of another name, so only the rules are held to this.
	if verdict := explained.Clusters[0]; way == "hadoop_conf" && verdict.QueueKnown && !tw.hasGroupAndNameRules() {
		tally.Foretold++
		if verdict.Queue != scheduler.Rooted(direct) && !strings.HasSuffix(verdict.Queue, "."+direct) {
			fail("it lands in %q, and the dry run says %q", direct, verdict.Queue)
		}
	} else if way == "hadoop_conf" && strings.Contains(explained.Error, "expected to reject") {
		fail("it lands in %q, and the dry run says: %s", direct, explained.Error)
	}
	return true
}

// mayBeRespelt tells whether a name is some spelling of a queue that exists or can be created.
func (tw *queueTwin) mayBeRespelt(name string) bool {
	name = strings.TrimPrefix(name, "root.")
	return strings.HasPrefix(name, "users.") || slices.ContainsFunc(tw.leaves, func(path string) bool {
		return path == name || scheduler.LeafName(path) == name
	})
}

func (tw *queueTwin) hasGroupAndNameRules() bool {
	rules := fmt.Sprint(tw.options.Capacity)
	byGroup := strings.Contains(rules, "g:") || strings.Contains(strings.ToLower(rules), "group")
	return byGroup && strings.Contains(rules, "application")
}

// land submits a job, and returns the queue in which an RM has accepted it, or else why none has.
// A job that the gateway holds back counts as not accepted, at once unless it is expected to go through.
// The job is then killed, so that it takes no room from the next.
func land(t *testing.T, address string, job twinJob, expected bool) (queue, why string) {
	caller := Dial(t, address, "3.4.2", job.user)
	defer caller.Close()
	id, err := caller.TrySubmit("", job.submission())
	if err != nil {
		return "", err.Error()
	}
	began := time.Now()
	Eventually(t, "the outcome of "+id, func() error {
		report := caller.Report(id)
		state := report.Get("yarn_application_state")
		why = state + ": " + report.Get("diagnostics")
		held := strings.Contains(why, "yarngate: queued") || strings.Contains(why, "yarngate: sent")
		switch {
		case state == "FAILED" || held && (!expected || time.Since(began) > 20*time.Second):
			return nil
		case state != "ACCEPTED" || held:
			return errors.New(why)
		}
		queue = report.Get("queue")
		return nil
	})
	Eventually(t, "the end of "+id, func() error {
		caller.Invoke("forceKillApplication", ByID(id))
		return Holds(caller.Report(id).Get("finishTime") != "0")
	})
	return queue, why
}
