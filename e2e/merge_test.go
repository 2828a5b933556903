package e2e

import (
	"testing"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestListsAreFilteredAndLimitedAcrossReleases(t *testing.T) {
	t.Parallel()
	rms := []*fakerm.RM{startFake(t, "2.0.0-alpha"), startFake(t, "2.2.0"), startFake(t, "2.7.7"), startFake(t, "3.4.2")}
	g := inFrontOf(t, "", rms...)
	alice, bob := dial(t, g.Address, "3.5.0", "alice"), dial(t, g.Address, "3.5.0", "bob")
	var plain, spark []string
	for i, cluster := range []string{"a", "b", "c", "d"} {
		plain = append(plain, alice.submit(cluster, nil))
		rms[i].SetState(plain[i], "FINISHED")
		spark = append(spark, bob.submit(cluster, doc{"application_name": "pi", "queue": "etl", "applicationType": "SPARK", "applicationTags": []string{"livy-1"}}))
		want(t, alice.report(spark[i]), "applicationType", "SPARK", "applicationTags.#", "1", "applicationTags.0", "livy-1")
	}
	for name, filter := range map[string]doc{
		"type": {"application_types": []string{"SPARK"}}, "tag": {"applicationTags": []string{"livy-1"}},
		"state": {"application_states": []string{"ACCEPTED"}}, "user": {"users": []string{"bob"}}, "queue": {"queues": []string{"etl"}},
		"name": {"name": "pi"},
	} {
		t.Run(name, func(t *testing.T) { wantSet(t, alice.list(filter), spark...) })
	}
	wantSet(t, alice.list(nil), append(plain, spark...)...)
	if got := alice.list(doc{"limit": 3}); len(got) != 3 {
		t.Errorf("a limit of 3 gave %d", len(got))
	}
	// 2.7.7 knows limits but not names, and would stop at the job that does not match.
	rms[0].Forget(spark[0])
	rms[1].Forget(spark[1])
	wantSet(t, alice.list(doc{"name": "pi", "limit": 1}), spark[2])

	// An id that two clusters know is listed once.
	dial(t, rms[3].Address, "3.4.2", "alice").do("submitApplication", native.Submission(plain[0], nil, nil))
	wantSet(t, alice.list(doc{"users": []string{"alice"}}), plain...)
}

func TestTheGatewaysOwnFiltersOnAReleaseThatHasNone(t *testing.T) {
	t.Parallel()
	g := inFrontOf(t, "", startFake(t, "2.0.5-alpha"))
	alice := dial(t, g.Address, "3.5.0", "alice")
	mine, bobs := alice.submit("", doc{"applicationType": "Spark"}), dial(t, g.Address, "3.5.0", "bob").submit("", nil)
	wantSet(t, alice.list(doc{"scope": "OWN"}), mine)
	wantSet(t, alice.list(doc{"application_types": []string{"SPARK"}}), mine)
	wantSet(t, alice.list(doc{"queues": []string{"root.default"}, "start_begin": 1}), mine, bobs)
	wantSet(t, alice.list(doc{"start_end": 1}))
	wantSet(t, alice.list(doc{"finish_begin": 1}))
}

func TestCountsAreAddedAndFractionsAreNot(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "3.4.2"), startFake(t, "2.8.5")
	queue := func(name string, capacity float64, state string, running int, children ...doc) doc {
		return doc{"queueName": name, "capacity": capacity, "state": state, "queueStatistics": doc{"numAppsRunning": running}, "childQueues": children}
	}
	a.Intercept("getQueueInfo", fakerm.Reply(doc{"queueInfo": queue("root", 1, "Q_RUNNING", 3, queue("default", 0.75, "Q_STOPPED", 3))}))
	b.Intercept("getQueueInfo", fakerm.Reply(doc{"queueInfo": queue("root", 1, "Q_RUNNING", 4, queue("etl", 0.5, "Q_RUNNING", 0), queue("default", 0.5, "Q_RUNNING", 4))}))
	a.Intercept("getClusterNodes", fakerm.Reply(doc{"nodeReports": []doc{fakerm.Node(b.Address, "NS_LOST"), fakerm.Node("leaving:1", "NS_DECOMMISSIONING")}}))
	a.Intercept("getClusterNodeLabels", fakerm.Reply(doc{"nodeLabels": []doc{{"name": "gpu"}}}))
	b.Intercept("getClusterNodeLabels", fakerm.Reply(doc{"nodeLabels": []doc{{"name": "gpu"}, {"name": "ssd"}}}))
	acls := func(acl string) fakerm.Hook {
		return fakerm.Reply(doc{"queueUserAcls": []doc{{"queueName": "default", "userAcls": []string{acl}}}})
	}
	a.Intercept("getQueueUserAcls", acls("QACL_SUBMIT_APPLICATIONS"))
	b.Intercept("getQueueUserAcls", acls("QACL_ADMINISTER_QUEUE"))
	older := startFake(t, "2.6.5")
	older.Intercept("getNodeToLabels", fakerm.Reply(doc{"nodeToLabels": []doc{
		{"nodeId": doc{"host": "n1"}, "nodeLabels": []string{"big", "x"}}, {"nodeId": doc{"host": "n2"}, "nodeLabels": []string{"big"}},
	}}))
	g := inFrontOf(t, "", a, b, older)
	recent, old := dial(t, g.Address, "3.5.0", "alice"), dial(t, g.Address, "2.7.7", "alice")

	want(t, recent.do("getClusterMetrics", nil), "cluster_metrics.num_node_managers", "3", "cluster_metrics.num_active_nms", "3")
	want(t, recent.do("getQueueInfo", doc{"queueName": "root"}).Doc("queueInfo"), "capacity", "1", "queueStatistics.numAppsRunning", "7",
		"childQueues.#", "2", "childQueues.0.capacity", "0.75", "childQueues.0.state", "Q_RUNNING", "childQueues.0.queueStatistics.numAppsRunning", "7")
	want(t, recent.do("getQueueInfo", doc{"queueName": "root", "subClusterId": "b"}), "queueInfo.queueStatistics.numAppsRunning", "4")
	want(t, old.do("getQueueUserAcls", nil), "queueUserAcls.#", "1", "queueUserAcls.0.userAcls.#", "2")
	wantSet(t, old.do("getClusterNodeLabels", nil).Each("nodeLabels", ""), "gpu", "ssd")
	wantSet(t, recent.do("getClusterNodeLabels", nil).Each("nodeLabels", "name"), "gpu", "ssd")
	want(t, old.do("getLabelsToNodes", doc{"nodeLabels": []string{"big"}}), "labelsToNodes.#", "1", "labelsToNodes.0.nodeId.#", "2")

	wantSet(t, old.do("getClusterNodes", nil).Each("nodeReports", "node_state"), "NS_RUNNING", "NS_RUNNING", "NS_RUNNING")
	wantSet(t, recent.do("getClusterNodes", doc{"nodeStates": []string{"NS_DECOMMISSIONING"}}).Each("nodeReports", "node_state"), "NS_DECOMMISSIONING")
	// A client that has shown nothing gets the older values, unless the operator vouches for all clients.
	vouched := dial(t, inFrontOf(t, "oldest_client: 2.8.5", a).Address, "3.5.0", "alice")
	wantSet(t, vouched.do("getClusterNodes", nil).Each("nodeReports", "node_state"), "NS_LOST", "NS_DECOMMISSIONING")
}
