package translators

import (
	"testing"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A poll's messages, with the fields that a 3.4.2 RM fills.
func pollMessages() (request, reply []byte) {
	const (
		id   = `{id: 1 cluster_timestamp: 1798205899300}`
		size = `{memory: 1024 virtual_cores: 1
			resource_value_map {key: "memory-mb" value: 1024 units: "Mi" type: COUNTABLE}
			resource_value_map {key: "vcores" value: 1 units: "" type: COUNTABLE}}`
		report = `application_report {applicationId ` + id + `
			user: "alice" queue: "root.default" name: "word count" host: "node17.example.com" rpc_port: 40123
			yarn_application_state: RUNNING
			trackingUrl: "http://rm.example.com:8088/proxy/application_1798205899300_0001/"
			diagnostics: "" startTime: 1798205899999 finishTime: 0 final_application_status: APP_UNDEFINED
			originalTrackingUrl: "http://node17.example.com:4040" progress: 0.5 applicationType: "SPARK"
			app_resource_Usage {num_used_containers: 1
				used_resources ` + size + ` reserved_resources ` + size + ` needed_resources ` + size + `
				memory_seconds: 99 vcore_seconds: 9
				application_resource_usage_map {key: "memory-mb" value: 99}
				application_resource_usage_map {key: "vcores" value: 9}}
			currentApplicationAttemptId {application_id ` + id + ` attemptId: 1}
			log_aggregation_status: LOG_DISABLED priority {priority: 0}}`
	)
	request = encode(schemas.Newest().Message("GetApplicationReportRequest"), `application_id `+id)
	reply = encode(schemas.Newest().Message("GetApplicationReportResponse"), report)
	return request, reply
}

func poll(client, cluster *Adapter, request, reply []byte) []byte {
	name, request, client, _ := client.ReadRequest(yarn.GetApplicationReport, request)
	_, _, _ = cluster.WriteRequest(name, request, nil)
	return must(client.WriteReply(name, must(cluster.ReadReply(name, reply, nil)), nil))
}

func TestAPollBetweenLaterReleasesIsNeitherDecodedNorCopied(t *testing.T) {
	request, reply := pollMessages()
	client := between("2.2.0", "3.5.0")
	for _, r := range client.releases {
		cluster := New(r)
		if got := poll(client, cluster, request, reply); &got[0] != &reply[0] {
			t.Errorf("the reply from %s was copied", r)
		}
		if allocations := testing.AllocsPerRun(10, func() { poll(client, cluster, request, reply) }); allocations > 0 {
			t.Errorf("a poll of %s allocates %v times", r, allocations)
		}
	}
}

func BenchmarkPoll(b *testing.B) {
	request, reply := pollMessages()
	cluster := New(release("3.4.2"))
	for name, client := range map[string]*Adapter{
		"pass-through":         between("2.2.0", "3.5.0"),
		"translated for alpha": between("2.0.3", "2.0.5"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				poll(client, cluster, request, reply)
			}
		})
	}
	b.Run("decoded and encoded, for comparison", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			yarn.Encode(must(yarn.Decode[yarnpb.GetApplicationReportResponse](reply)))
		}
	})
}
