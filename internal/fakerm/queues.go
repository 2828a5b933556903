package fakerm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/native"
)

// A Queue is a leaf under the root of a CapacityScheduler.
type Queue struct {
	Name     string
	Max      int // its maximum-applications; 0 for the default
	Stopped  bool
	Absolute bool // it takes no job while there is no node
}

// A Scheduler has an RM's queues and rules. Any queue whose name begins with "etl" is created on demand.
type Scheduler struct {
	Queues     []Queue           // by default, one that is called "default"
	Mappings   map[string]string // the queue of each user's jobs that name "default"
	ClusterMax int               // maximum-applications of the whole cluster; 0 for the default
	NoNodes    bool
	NoPage     bool // the scheduler page fails
}

const defaultMaxApplications = 1_000_000

// SetScheduler replaces the queues and rules, as a refresh does.
func (rm *RM) SetScheduler(s Scheduler) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.scheduler = s
	rm.refreshes++
}

// SetMaxApplications leaves the RM one queue, "default", with this maximum-applications.
func (rm *RM) SetMaxApplications(most int) {
	rm.SetScheduler(Scheduler{Queues: []Queue{{Name: "default", Max: most}}})
}

func (rm *RM) queues() []Queue {
	if rm.scheduler.Queues == nil {
		return []Queue{{Name: "default"}}
	}
	return rm.scheduler.Queues
}

func (rm *RM) limitOf(q Queue) int {
	if q.Absolute && rm.scheduler.NoNodes {
		return 0
	}
	return cmp.Or(q.Max, defaultMaxApplications)
}

// admit maps an application to its queue, and says why the scheduler rejects it, if it does.
func (rm *RM) admit(a *app) (rejection string) {
	const cannotAccept = "annot accept submission of application: "
	if mapped := rm.scheduler.Mappings[a.user]; mapped != "" && a.queue == "default" {
		a.queue = mapped
	}
	if most := rm.scheduler.ClusterMax; most > 0 && rm.running("") >= most {
		return "Maximum system application limit reached,c" + cannotAccept + a.id
	}
	at := slices.IndexFunc(rm.queues(), func(q Queue) bool { return q.Name == a.queue })
	if at < 0 && strings.HasPrefix(a.queue, "etl") {
		return ""
	}
	if at < 0 {
		return fmt.Sprintf("Application %s submitted by user %s to unknown queue: %s", a.id, a.user, a.queue)
	}
	q := rm.queues()[at]
	if q.Stopped {
		return "Queue root." + q.Name + " is STOPPED. C" + cannotAccept + a.id
	}
	if most := rm.limitOf(q); most < defaultMaxApplications && rm.running(q.Name) >= most {
		return fmt.Sprintf("Queue root.%s already has %d applications, c%s%s",
			q.Name, rm.running(q.Name), cannotAccept, a.id)
	}
	return ""
}

// running counts the applications in a queue, or with no name in all.
func (rm *RM) running(queue string) (count int) {
	for _, a := range rm.apps {
		if !a.ended() && a.state != "NEW_SAVING" && (queue == "" || a.queue == queue) {
			count++
		}
	}
	return count
}

func (rm *RM) queueInfo(call Call) native.Doc {
	describe := func(q Queue) native.Doc {
		state := "Q_RUNNING"
		if q.Stopped {
			state = "Q_STOPPED"
		}
		return native.Doc{
			"queueName": q.Name, "capacity": 1, "maximumCapacity": 1, "currentCapacity": 0, "state": state,
		}
	}
	name := call.Request.Get("queueName")
	var children []native.Doc
	for _, q := range rm.queues() {
		if q.Name == name {
			return native.Doc{"queueInfo": describe(q)}
		}
		children = append(children, describe(q))
	}
	if name != "root" {
		return nil
	}
	root := describe(Queue{Name: name})
	if call.Request.Get("includeChildQueues") == "true" {
		root["childQueues"] = children
	}
	return native.Doc{"queueInfo": root}
}

func (rm *RM) schedulerPage() native.Doc {
	var leaves []native.Doc
	for _, q := range rm.queues() {
		leaves = append(leaves, native.Doc{
			"queueName":              q.Name,
			"numApplications":        rm.running(q.Name),
			"maxApplications":        rm.limitOf(q),
			"maxApplicationsPerUser": rm.limitOf(q),
			"isAbsoluteResource":     q.Absolute,
		})
	}
	root := native.Doc{"type": "capacityScheduler", "queueName": "root", "queues": native.Doc{"queue": leaves}}
	return native.Doc{"scheduler": native.Doc{"schedulerInfo": root}}
}
