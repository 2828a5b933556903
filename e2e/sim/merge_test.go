package sim

import (
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestListsAreFilteredAndLimitedAcrossReleases(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{
			StartFake(t, "2.0.0-alpha"), StartFake(t, "2.2.0"), StartFake(t, "2.7.7"), StartFake(t, "3.4.2"),
		}
		g := InFrontOf(t, "", rms...)
		alice := Dial(t, g.Address, "3.5.0", "alice")
		bob := Dial(t, g.Address, "3.5.0", "bob")
		var plain, spark []string
		for i, cluster := range []string{"a", "b", "c", "d"} {
			plain = append(plain, alice.Submit(cluster, nil))
			rms[i].SetState(plain[i], "FINISHED")
			spark = append(spark,
				bob.Submit(cluster, Doc{
					"application_name": "pi",
					"queue":            "etl",
					"applicationType":  "SPARK",
					"applicationTags":  []string{"livy-1"},
				}))
			Want(t, alice.Report(spark[i]), "applicationType", "SPARK",
				"applicationTags.#", "1", "applicationTags.0", "livy-1")
		}
		for name, filter := range map[string]Doc{
			"type": {"application_types": []string{"SPARK"}}, "tag": {"applicationTags": []string{"livy-1"}},
			"state": {"application_states": []string{"ACCEPTED"}},
			"user":  {"users": []string{"bob"}},
			"queue": {"queues": []string{"etl"}},
			"name":  {"name": "pi"},
		} {
			t.Log("by", name)
			WantSet(t, alice.List(filter), spark...)
		}
		WantSet(t, alice.List(nil), append(plain, spark...)...)
		if got := alice.List(Doc{"limit": 3}); len(got) != 3 {
			t.Errorf("a limit of 3 gave %d", len(got))
		}
		// 2.7.7 knows limits but not names, and would stop at the job that does not match.
		rms[0].Forget(spark[0])
		rms[1].Forget(spark[1])
		WantSet(t, alice.List(Doc{"name": "pi", "limit": 1}), spark[2])

		// An id that two clusters know is listed once.
		Dial(t, rms[3].Address, "3.4.2", "alice").Invoke("submitApplication", native.Submission(plain[0], nil, nil))
		WantSet(t, alice.List(Doc{"users": []string{"alice"}}), plain...)
	})
}

func TestTheGatewaysOwnFiltersOnAReleaseThatHasNone(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := InFrontOf(t, "", StartFake(t, "2.0.5-alpha"))
		alice := Dial(t, g.Address, "3.5.0", "alice")
		mine := alice.Submit("", Doc{"applicationType": "Spark"})
		bobs := Dial(t, g.Address, "3.5.0", "bob").Submit("", nil)
		WantSet(t, alice.List(Doc{"scope": "OWN"}), mine)
		WantSet(t, alice.List(Doc{"application_types": []string{"SPARK"}}), mine)
		WantSet(t, alice.List(Doc{"queues": []string{"root.default"}, "start_begin": 1}), mine, bobs)
		WantSet(t, alice.List(Doc{"start_end": 1}))
		WantSet(t, alice.List(Doc{"finish_begin": 1}))
	})
}

func TestCountsAreAddedAndFractionsAreNot(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "2.8.5")
		queue := func(name string, capacity float64, state string, running int, children ...Doc) Doc {
			return Doc{
				"queueName":       name,
				"capacity":        capacity,
				"state":           state,
				"queueStatistics": Doc{"numAppsRunning": running},
				"childQueues":     children,
			}
		}
		a.Intercept("getQueueInfo",
			fakerm.Reply(Doc{"queueInfo": queue("root", 1, "Q_RUNNING", 3, queue("default", 0.75, "Q_STOPPED", 3))}))
		b.Intercept("getQueueInfo",
			fakerm.Reply(Doc{
				"queueInfo": queue("root", 1, "Q_RUNNING", 4, queue("etl", 0.5, "Q_RUNNING", 0),
					queue("default", 0.5, "Q_RUNNING", 4)),
			}))
		a.Intercept("getClusterNodes",
			fakerm.Reply(Doc{
				"nodeReports": []Doc{fakerm.Node(b.Address, "NS_LOST"), fakerm.Node("leaving:1", "NS_DECOMMISSIONING")},
			}))
		a.Intercept("getClusterNodeLabels", fakerm.Reply(Doc{"nodeLabels": []Doc{{"name": "gpu"}}}))
		b.Intercept("getClusterNodeLabels", fakerm.Reply(Doc{"nodeLabels": []Doc{{"name": "gpu"}, {"name": "ssd"}}}))
		acls := func(acl string) fakerm.Hook {
			return fakerm.Reply(Doc{"queueUserAcls": []Doc{{"queueName": "default", "userAcls": []string{acl}}}})
		}
		a.Intercept("getQueueUserAcls", acls("QACL_SUBMIT_APPLICATIONS"))
		b.Intercept("getQueueUserAcls", acls("QACL_ADMINISTER_QUEUE"))
		older := StartFake(t, "2.6.5")
		older.Intercept("getNodeToLabels", fakerm.Reply(Doc{"nodeToLabels": []Doc{
			{"nodeId": Doc{"host": "n1"}, "nodeLabels": []string{"big", "x"}},
			{"nodeId": Doc{"host": "n2"}, "nodeLabels": []string{"big"}},
		}}))
		g := InFrontOf(t, "", a, b, older)
		recent := Dial(t, g.Address, "3.5.0", "alice")
		old := Dial(t, g.Address, "2.7.7", "alice")

		Want(t, recent.Invoke("getClusterMetrics", nil), "cluster_metrics.num_node_managers", "3",
			"cluster_metrics.num_active_nms", "3")
		Want(t, recent.Invoke("getQueueInfo", Doc{"queueName": "root"}).Doc("queueInfo"),
			"capacity", "1", "queueStatistics.numAppsRunning", "7",
			"childQueues.#", "2", "childQueues.0.capacity", "0.75", "childQueues.0.state", "Q_RUNNING",
			"childQueues.0.queueStatistics.numAppsRunning", "7")
		Want(t, recent.Invoke("getQueueInfo", Doc{"queueName": "root", "subClusterId": "b"}),
			"queueInfo.queueStatistics.numAppsRunning", "4")
		Want(t, old.Invoke("getQueueUserAcls", nil), "queueUserAcls.#", "1", "queueUserAcls.0.userAcls.#", "2")
		WantSet(t, old.Invoke("getClusterNodeLabels", nil).Each("nodeLabels", ""), "gpu", "ssd")
		WantSet(t, recent.Invoke("getClusterNodeLabels", nil).Each("nodeLabels", "name"), "gpu", "ssd")
		Want(t, old.Invoke("getLabelsToNodes", Doc{"nodeLabels": []string{"big"}}),
			"labelsToNodes.#", "1", "labelsToNodes.0.nodeId.#", "2")

		WantSet(t, old.Invoke("getClusterNodes", nil).Each("nodeReports", "node_state"),
			"NS_RUNNING", "NS_RUNNING", "NS_RUNNING")
		WantSet(t, recent.Invoke("getClusterNodes",
			Doc{"nodeStates": []string{"NS_DECOMMISSIONING"}}).Each("nodeReports", "node_state"), "NS_DECOMMISSIONING")
		// A client that has shown nothing gets the older values, unless the operator vouches for all clients.
		vouched := Dial(t, InFrontOf(t, "oldest_client: 2.8.5", a).Address, "3.5.0", "alice")
		WantSet(t, vouched.Invoke("getClusterNodes", nil).Each("nodeReports", "node_state"),
			"NS_LOST", "NS_DECOMMISSIONING")
	})
}
