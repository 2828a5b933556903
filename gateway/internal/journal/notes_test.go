package journal

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// expectNote checks that a value is stored as exactly this text under this key, and that the text is read back whole.
func expectNote[T any](t *testing.T, n Note[T], value T, key, text string) {
	t.Helper()
	var want bytes.Buffer
	check(t, json.Compact(&want, []byte(text)))
	check(t, n.Put(t.Context(), value))
	if stored := must(n.journal.store.note(t.Context(), key)); string(stored) != want.String() {
		t.Errorf("%s is stored under %s, and there is %s; want %s", key, n.key, stored, &want)
	}
	read, found, err := n.Get(t.Context())
	if again := must(json.Marshal(read)); !found || err != nil || string(again) != want.String() {
		t.Errorf("%s is read as %s, %t, %v", key, again, found, err)
	}
}

// These keys and texts are in the state of running gateways. A change to one needs a migration, not a new literal.
func TestTheStoredFormOfEveryNote(t *testing.T) {
	j, stop := open(t, newFolder(t))
	defer stop()
	when := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

	expectNote(t, j.ClusterState("a"), "drained", "state/a", `"drained"`)
	expectNote(t, j.DroppedClusters(), []string{"a", "b"}, "dropped", `["a", "b"]`)
	reservation := &yarnpb.ReservationId{ClusterTimestamp: new(int64(1700000000000)), Id: new(int64(7))}
	expectNote(t, j.ReservationHome(reservation), "a", "reservation_1700000000000_0007", `"a"`)

	maximum := &yarnpb.Resource{
		Memory:           new(int64(8192)),
		VirtualCores:     new(int32(4)),
		ResourceValueMap: []*yarnpb.ResourceInformation{{Key: new("disk"), Value: new(int64(2)), Units: new("G")}},
	}
	expectNote(t, j.ClusterLimits("a"), Limits{Maximum: maximum, MinimumMemory: 128}, "limits/a", `{
		"maximum": {"memory": 8192, "virtual_cores": 4,
			"resource_value_map": [{"key": "disk", "value": 2, "units": "G"}]},
		"minimum_memory": 128}`)
	expectNote(t, j.clusterRetired("a"), true, "retired/a", `true`)
	expectNote(t, j.ClusterEnds("a"), 7, "ends/a", `7`)
	expectNote(t, j.ClusterLimits("b"), Limits{}, "limits/b", `{"maximum": null}`)

	clients := []api.OldClient{{User: "ann", Dialect: "d", Releases: "r", LastSeen: when}}
	expectNote(t, j.OldClients(), clients, "old-clients",
		`[{"user": "ann", "dialect": "d", "releases": "r", "last_seen": "2026-01-02T03:04:05Z"}]`)

	rms := []hadoopconf.RM{{RPC: "a:8032", Web: "http://a:8088", Scheduler: "a:8030", Admin: "a:8033"}}
	expectNote(t, j.ClusterRMs([]string{"http://a:8088", "http://b:8088"}), rms, "rms/4b12c6d8bd8f1b7a04f2f549c7bac2a0",
		`[{"RPC": "a:8032", "Web": "http://a:8088", "Scheduler": "a:8030", "Admin": "a:8033"}]`)

	const tokenKey = "token/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	key := KeyOfToken([]byte("abc"))
	token := Token{Owner: "ann", Renewer: "yarn", Password: []byte("pw"), MaxDate: when}
	expectNote(t, j.Token(key), token, tokenKey,
		`{"owner": "ann", "renewer": "yarn", "password": "cHc=", "max_date": "2026-01-02T03:04:05Z"}`)
	token.RealUser = "oozie"
	token.Authenticated = true
	token.Application = "application_7_0001"
	token.Original = "token/00"
	expectNote(t, j.Token(key), token, tokenKey, `{
		"owner": "ann", "real_user": "oozie", "renewer": "yarn", "password": "cHc=", "max_date": "2026-01-02T03:04:05Z",
		"proven": true, "application": "application_7_0001", "original": "token/00"}`)
	expectNote(t, j.TokenCancelled(key), true, "cancelled/"+tokenKey, `true`)

	amount := func(value int64) cache.Setting[int64] { return cache.Setting[int64]{Value: value, Source: "s"} }
	snapshot := &cache.Snapshot{
		Release:    "3.4.2",
		Taken:      when,
		Class:      "c",
		Scheduler:  cache.Setting[cache.Rule]{Value: "capacity", Source: "s"},
		Calculator: cache.Setting[string]{Value: "dominant", Source: "s"},
		Types: []cache.ResourceType{{
			Name:        "memory-mb",
			Unit:        "Mi",
			Minimum:     amount(1),
			Maximum:     amount(2),
			Increment:   amount(3),
			LargestNode: amount(4),
		}},
		Queues: map[string]cache.Queue{"q": {Maximum: map[string]cache.Setting[int64]{"vcores": amount(5)}}},
		Layout: scheduler.Layout{
			Queues: []scheduler.Queue{
				{Path: "root.p", Parent: true, Creates: scheduler.Legacy, Absolute: true},
				{Path: "root.q", Limit: &scheduler.Limit{Max: 2, MaxPerUser: 1}},
			},
			Rules: scheduler.Rules{
				Source:          "s",
				Mappings:        []scheduler.Mapping{{Type: "user", Source: "a", Target: "q", Creates: true}},
				Override:        true,
				MaxApplications: 3,
				Policy:          []scheduler.FairRule{{Name: "user", Parent: &scheduler.FairRule{Name: "default"}}},
			},
		},
		Unconfirmed: true,
		Assumed:     []string{"x"},
	}
	expectNote(t, j.ClusterScheduler("a"), Scheduler{Snapshot: snapshot, FromWeb: true}, "scheduler/a", `{
		"snapshot": {
			"release": "3.4.2", "taken": "2026-01-02T03:04:05Z", "class": "c",
			"scheduler": {"value": "capacity", "source": "s"}, "calculator": {"value": "dominant", "source": "s"},
			"types": [{
				"name": "memory-mb", "unit": "Mi",
				"minimum": {"value": 1, "source": "s"}, "maximum": {"value": 2, "source": "s"},
				"increment": {"value": 3, "source": "s"}, "largest_node": {"value": 4, "source": "s"}}],
			"queues": {"q": {"maximum": {"vcores": {"value": 5, "source": "s"}}}},
			"layout": {
				"queues": [
					{"path": "root.p", "parent": true, "creates": "legacy", "absolute": true},
					{"path": "root.q", "limit": {"max": 2, "max_per_user": 1}}],
				"rules": {
					"source": "s", "mappings": [{"type": "user", "source": "a", "target": "q", "creates": true}],
					"override": true, "max_applications": 3,
					"policy": [{"name": "user", "parent": {"name": "default"}}]}},
			"unconfirmed": true, "assumed": ["x"]},
		"from_web": true}`)
	expectNote(t, j.ClusterScheduler("b"), Scheduler{}, "scheduler/b", `{"snapshot": null, "from_web": false}`)
}
