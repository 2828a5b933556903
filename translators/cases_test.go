package translators

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func release(name string) *schemas.Release { return must(schemas.Embedded().Find(name)) }

// between is the adapter for all reference releases from first to last.
func between(first, last string) *Adapter {
	return New(slices.DeleteFunc(schemas.Embedded().Releases(), func(r *schemas.Release) bool {
		return r.Compare(release(first)) < 0 || r.Compare(release(last)) > 0
	})...)
}

// A way is one of the four translations that a call goes through.
type way string

const (
	fromClient  way = "from client"
	toCluster   way = "to cluster"
	fromCluster way = "from cluster"
	toClient    way = "to client"
)

func (w way) translate(a *Adapter, name string, body []byte, info *CallInfo) (out []byte, err error) {
	switch w {
	case fromClient:
		_, out, _, err = a.ReadRequest(a.methods[name].peerName, body)
	case toCluster:
		_, out, err = a.WriteRequest(name, body, info)
	case fromCluster:
		out, err = a.ReadReply(name, body, info)
	case toClient:
		out, err = a.WriteReply(name, body, info)
	}
	return out, err
}

// types returns what goes in and what comes out.
func (w way) types(r *schemas.Release, name string) (in, out protoreflect.MessageDescriptor) {
	var newest, peer protoreflect.MethodDescriptor
	services := []service{
		(*schemas.Release).ContainerService,
		(*schemas.Release).MasterService,
		(*schemas.Release).ClientService,
	}
	for serviceOf, method := range methodsOf(services) {
		if string(method.Name()) == name {
			newest = method
			peer = findMethod(serviceOf(r), method)
		}
	}
	switch w {
	case fromClient:
		return peer.Input(), newest.Input()
	case toCluster:
		return newest.Input(), peer.Input()
	case fromCluster:
		return peer.Output(), newest.Output()
	}
	return newest.Output(), peer.Output()
}

func text(message protoreflect.MessageDescriptor, source string) proto.Message {
	parsed := dynamicpb.NewMessage(message)
	if err := prototext.Unmarshal([]byte(source), parsed); err != nil {
		panic(err)
	}
	return parsed
}

// encode serializes a message that is given in the text format.
func encode(message protoreflect.MessageDescriptor, source string) []byte {
	return must(proto.Marshal(text(message, source)))
}

// seenBy parses as a release does: what it does not know is not there.
func seenBy(message protoreflect.MessageDescriptor, body []byte) (proto.Message, error) {
	parsed := dynamicpb.NewMessage(message)
	return parsed, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, parsed)
}

func submission(fields string) string { return "application_submission_context {" + fields + "}" }

const (
	anyRequest = `am_container_resource_request {
		resource_name: "*" capability {memory: 512 virtual_cores: 1} num_containers: 1}`
	usage = `app_resource_Usage {
		used_resources {memory: 0} reserved_resources {memory: 0} needed_resources {memory: 0}}`
	token = `{identifier: "i" password: "p" kind: "K" service: "s"}`
)

// A case's want is the translation, or after a "!" the feature that the release is said to lack.
var cases = []struct {
	name, release string
	way           way
	method        string
	in, want      string
}{
	{"an alpha submission by meaning", "2.0.5", fromClient, yarn.SubmitApplication,
		submission(`user: "u" queue: "q" priority {priority: 2} unmanaged_am: true am_container_spec {
			user: "u" resource {memory: 512} container_tokens: "t" command: "c" environment {key: "k"}}`),
		submission(`queue: "q" priority {priority: 2} unmanaged_am: true resource {memory: 512}
			am_container_spec {tokens: "t" command: "c" environment {key: "k"}}`)},
	{"and back, with the user, and without type and tags", "2.0.5", toCluster, yarn.SubmitApplication,
		submission(`queue: "q" resource {memory: 512} applicationType: "T" applicationTags: "t"
			am_container_spec {command: "c"}`),
		submission(`user: "alice" queue: "q" am_container_spec {user: "alice" command: "c" resource {memory: 512}}`)},
	{"the AM's size from its request", "2.2.0", toCluster, yarn.SubmitApplication,
		submission(`resource {memory: 1} ` + anyRequest), submission(`resource {memory: 512 virtual_cores: 1}`)},
	{"the same for an alpha with no vcores", "2.0.0", toCluster, yarn.SubmitApplication,
		submission(anyRequest), submission(`user: "alice" am_container_spec {resource {memory: 512}}`)},
	{"one request stays a request", "2.7.7", toCluster, yarn.SubmitApplication,
		submission(anyRequest), submission(anyRequest)},
	{"several would be merged", "2.7.7", toCluster, yarn.SubmitApplication,
		submission(`am_container_resource_request {resource_name: "h"} ` + anyRequest), "!chosen hosts"},
	{"an old client's one request is for any host", "2.7.7", fromClient, yarn.SubmitApplication,
		submission(`am_container_resource_request {capability {memory: 1}}`),
		submission(`am_container_resource_request {capability {memory: 1} resource_name: "*" relax_locality: true}`)},
	{"an AM's label", "2.4.1", toCluster, yarn.SubmitApplication,
		submission(`am_container_resource_request {resource_name: "*" node_label_expression: "gpu"}`),
		"!node_label_expression"},
	{"a label", "2.4.1", toCluster, yarn.SubmitApplication,
		submission(`node_label_expression: "gpu"`), "!node_label_expression"},
	{"defaults need nothing", "2.0.5", toCluster, yarn.SubmitApplication,
		submission(`node_label_expression: "" maxAppAttempts: 0 attempt_failures_validity_interval: -1
			log_aggregation_context {include_pattern: ".*"} keep_containers_across_application_attempts: false`),
		submission(`user: "alice"`)},
	{"a lifetime", "2.8.5", toCluster, yarn.SubmitApplication,
		submission(`application_timeouts {timeout: 1}`), "!application_timeouts"},
	{"a lifetime in the first line that has one", "2.9.2", toCluster, yarn.SubmitApplication,
		submission(`application_timeouts {timeout: 1}`), submission(`application_timeouts {timeout: 1}`)},
	{"GPUs", "2.9.2", toCluster, yarn.SubmitApplication,
		submission(`resource {resource_value_map {key: "yarn.io/gpu" value: 4}}`), "!resource_value_map"},
	{"no GPUs", "2.8.5", toCluster, yarn.SubmitApplication,
		submission(`resource {memory: 9
			resource_value_map {key: "memory-mb" value: 9} resource_value_map {key: "yarn.io/gpu" value: 0}}`),
		submission(`resource {memory: 9}`)},
	{"several vcores", "2.0.2", toCluster, yarn.SubmitApplication,
		submission(`resource {virtual_cores: 2}`), "!virtual_cores"},
	{"a size over 32 bits", "2.7.7", toCluster, yarn.SubmitApplication,
		submission(`resource {memory: 4294968320}`), "!4294968320 in Resource.memory"},
	{"a pattern archive", "2.0.0", toCluster, yarn.SubmitApplication,
		submission(`am_container_spec {localResources {value {type: PATTERN}}}`), "!LocalResourceType.PATTERN"},
	{"an unmanaged AM", "2.0.0", toCluster, yarn.SubmitApplication, submission(`unmanaged_am: true`), "!unmanaged_am"},
	{"a container id with an epoch", "2.4.1", toCluster, yarn.GetContainerReport,
		`container_id {id: 1099511627781}`, "!ContainerId.id"},
	{"a recurring reservation", "2.8.5", toCluster, yarn.SubmitReservation,
		`reservation_definition {recurrence_expression: "60000"}`, "!recurrence_expression"},
	{"a plain one", "2.8.5", toCluster, yarn.SubmitReservation,
		`reservation_definition {recurrence_expression: "0" priority {priority: -1}}`, `reservation_definition {}`},

	{"the minimum capability", "2.0.5", toClient, yarn.GetNewApplication,
		`maximumCapability {memory: 8192}`,
		`minimumCapability {memory: 256 virtual_cores: 1} maximumCapability {memory: 8192}`},
	{"a size over 32 bits is capped", "2.7.7", toClient, yarn.GetNewApplication,
		`maximumCapability {memory: 4294968320}`, `maximumCapability {memory: 2147483647}`},
	{"an alpha report is completed", "2.0.0", fromCluster, yarn.GetApplicationReport,
		`application_report {applicationId {id: 1} yarn_application_state: SUBMITTED client_token: "N/A"
			trackingUrl: "u" startTime: 5}`,
		`application_report {applicationId {id: 1} yarn_application_state: ACCEPTED trackingUrl: "u" startTime: 5
			applicationType: "YARN" currentApplicationAttemptId {application_id {id: 1} attemptId: 1} ` + usage + `}`},
	{"2.0.0 has no ACCEPTED", "2.0.0", toClient, yarn.GetApplicationReport,
		`application_report {yarn_application_state: ACCEPTED progress: 0.5 applicationType: "T"}`,
		`application_report {yarn_application_state: SUBMITTED}`},
	{"alphas have no NEW_SAVING", "2.0.5", toClient, yarn.GetApplications,
		`applications {yarn_application_state: NEW_SAVING} applications {yarn_application_state: RUNNING}`,
		`applications {yarn_application_state: NEW} applications {yarn_application_state: RUNNING}`},
	{"a client token as text", "2.0.2", toClient, yarn.GetApplicationReport,
		`application_report {client_to_am_token ` + token + `}`, `application_report {client_token: "AWkBcAFLAXM"}`},
	{"ENDED", "2.7.7", toClient, yarn.GetApplicationReport,
		`application_report {final_application_status: APP_ENDED}`,
		`application_report {final_application_status: APP_FAILED}`},
	{"an attempt with no container", "2.7.7", toClient, yarn.GetApplicationAttempts,
		`application_attempts {application_attempt_id {attemptId: 1}}`,
		`application_attempts {application_attempt_id {attemptId: 1}
			am_container_id {app_attempt_id {attemptId: 1} id: 0}}`},

	{"newer node states", "2.7.7", toClient, yarn.GetClusterNodes,
		`nodeReports {node_state: NS_DECOMMISSIONING} nodeReports {node_state: NS_SHUTDOWN}`,
		`nodeReports {node_state: NS_RUNNING} nodeReports {node_state: NS_DECOMMISSIONED}`},
	{"a filter's values are not mapped", "2.7.7", toCluster, yarn.GetClusterNodes,
		`nodeStates: [NS_DECOMMISSIONING, NS_LOST]`, `nodeStates: NS_LOST`},
	{"all six states mean all", "2.7.7", fromClient, yarn.GetClusterNodes,
		`nodeStates: [NS_NEW, NS_RUNNING, NS_UNHEALTHY, NS_DECOMMISSIONED, NS_LOST, NS_REBOOTED]`, ``},
	{"node health", "2.0.5", toClient, yarn.GetClusterNodes,
		`nodeReports {node_state: NS_UNHEALTHY health_report: "disk" last_health_report_time: 7}
			nodeReports {node_state: NS_RUNNING}`,
		`nodeReports {node_state: NS_UNHEALTHY
				node_health_status {is_node_healthy: false health_report: "disk" last_health_report_time: 7}}
			nodeReports {node_state: NS_RUNNING node_health_status {is_node_healthy: true}}`},
	{"and back", "2.0.5", fromCluster, yarn.GetClusterNodes,
		`nodeReports {node_state: NS_RUNNING
			node_health_status {is_node_healthy: true health_report: "ok" last_health_report_time: 7}}`,
		`nodeReports {node_state: NS_RUNNING health_report: "ok" last_health_report_time: 7}`},
	{"active nodes", "2.7.7", fromCluster, yarn.GetClusterMetrics,
		`cluster_metrics {num_node_managers: 3}`, `cluster_metrics {num_node_managers: 3 num_active_nms: 3}`},
	{"a reused number", "2.8.5", fromCluster, yarn.GetQueueInfo,
		`queueInfo {childQueues {intraQueuePreemptionDisabled: true}}`,
		`queueInfo {childQueues {intraQueuePreemptionDisabled: true}}`},
	{"and back, with a draining queue", "2.8.5", toClient, yarn.GetQueueInfo,
		`queueInfo {state: Q_DRAINING intraQueuePreemptionDisabled: true queueConfigurationsMap {partitionName: "p"}}`,
		`queueInfo {state: Q_STOPPED intraQueuePreemptionDisabled: true}`},
	{"labels as names", "2.7.7", fromCluster, yarn.GetClusterNodeLabels,
		`nodeLabels: "gpu"`, `deprecatedNodeLabels: "gpu" nodeLabels {name: "gpu"}`},
	{"and back", "2.7.7", toClient, yarn.GetClusterNodeLabels,
		`nodeLabels {name: "gpu" isExclusive: false}`, `nodeLabels: "gpu"`},
	{"a token's required fields", "2.0.2", fromCluster, yarn.GetDelegationToken,
		`application_token {identifier: "i"}`, `token {identifier: "i" password: "" kind: "" service: ""}`},
	{"a required renewer", "2.0.2", fromClient, yarn.GetDelegationToken, ``, `renewer: ""`},
}

func TestCases(t *testing.T) {
	for _, c := range cases {
		t.Run(c.release+" "+c.name, func(t *testing.T) {
			r := release(c.release)
			adapters := []*Adapter{New(r)}
			if c.way == toClient && r.Has(schemas.SignedCallIDs) {
				// A client that has shown nothing of its release must be served as well.
				adapters = append(adapters, between("2.2.0", "3.5.0"))
			}
			in, out := c.way.types(r, c.method)
			for _, a := range adapters {
				info := &CallInfo{User: "alice", MinimumMemory: 256, MinimumVCores: 1}
				body, err := c.way.translate(a, c.method, encode(in, c.in), info)
				if feature, refused := strings.CutPrefix(c.want, "!"); refused {
					unsupported, ok := errors.AsType[*UnsupportedError](err)
					if !ok || !strings.Contains(unsupported.Feature, feature) {
						t.Errorf("got %v, want no support for %s", err, feature)
					}
				} else if got := must(seenBy(out, body)); err != nil || !proto.Equal(got, text(out, c.want)) {
					t.Errorf("got %v, %v\nwant %s", got, err, c.want)
				}
			}
		})
	}
}

func TestCallInfoCrossesReleases(t *testing.T) {
	var info CallInfo
	in, _ := fromCluster.types(release("2.0.5"), yarn.GetNewApplication)
	newApplication := encode(in, `minimumCapability {memory: 700 virtual_cores: 2}`)
	must(New(release("2.0.5")).ReadReply(yarn.GetNewApplication, newApplication, &info))

	reply := nested(wire.AppendInt(nil, 1, 9), 1)
	canonical := must(New(release("2.7.7")).ReadReply(yarn.SubmitReservation, reply, &info))
	again := must(between("2.6.5", "3.5.0").WriteReply(yarn.SubmitReservation, canonical, &info))
	if len(canonical) != 0 || !slices.Equal(again, reply) {
		t.Errorf("a reservation's id became %x, then %x", canonical, again)
	}
	if info.MinimumMemory != 700 || info.MinimumVCores != 2 {
		t.Errorf("got %+v", info)
	}
}

// nested wraps fields in messages. path has their field numbers, the outermost first.
func nested(fields []byte, path ...wire.Number) []byte {
	for _, number := range slices.Backward(path) {
		fields = wire.AppendBytes(nil, number, fields)
	}
	return fields
}

func TestRequestsShowALowerBound(t *testing.T) {
	client := between("2.2.0", "3.5.0")
	for _, c := range []struct{ method, request, want string }{
		{yarn.GetApplicationReport, `application_id {id: 1}`, "2.2.0"},
		{yarn.GetApplications, `limit: 5`, "2.3.0"},
		{yarn.GetApplications, `applicationTags: "t"`, "2.4.1"},
		{yarn.GetClusterNodeLabels, ``, "2.6.5"},
		{yarn.GetClusterNodes, `nodeStates: [NS_RUNNING, NS_SHUTDOWN]`, "2.8.5"},
		{yarn.SubmitApplication, submission(`resource {resource_value_map {key: "vcores"}}`), "2.10.2"},
		{yarn.SubmitApplication, submission(`application_timeouts {timeout: 1}`), "2.9.2"},
		{yarn.GetNodesToAttributes, ``, "3.2.4"},
		{yarn.GetQueueInfo, `subClusterId: "a"`, "3.4.2"},
	} {
		in, _ := fromClient.types(schemas.Newest(), c.method)
		_, _, sender, err := client.ReadRequest(c.method, encode(in, c.request))
		if err != nil || sender.Release().String() != c.want {
			t.Errorf("%s %s shows %s, want %s; %v", c.method, c.request, sender.Release(), c.want, err)
		}
	}
}

func TestUnknownFields(t *testing.T) {
	unknown := wire.AppendInt(nil, 999, 1)
	inContext := nested(unknown, 1)
	modern := New(release("2.7.7"))
	alpha := New(release("2.0.5"))
	if _, body, _ := modern.WriteRequest(yarn.ForceKillApplication, unknown, nil); !slices.Equal(body, unknown) {
		t.Errorf("within a family it became %x", body)
	}
	if body := must(alpha.WriteReply(yarn.GetApplicationReport, inContext, nil)); !slices.Equal(body, []byte{10, 0}) {
		t.Errorf("across families it became %x", body)
	}
	// The submission, its launch context, an entry of its local resources, and the resource, whose type is field 4.
	undeclaredType := nested(wire.AppendInt(nil, 4, 77), 1, 5, 1, 2)
	for _, body := range [][]byte{inContext, undeclaredType} {
		for _, a := range []*Adapter{modern, alpha, New(schemas.Newest())} {
			_, _, err := a.WriteRequest(yarn.SubmitApplication, body, nil)
			if !errors.As(err, new(*UnsupportedError)) {
				t.Errorf("%x in a submission to %s: %v", body, a.Release(), err)
			}
		}
		_, got, err := Future().WriteRequest(yarn.SubmitApplication, body, nil)
		if err != nil || !slices.Equal(got, body) {
			t.Errorf("to a cluster newer than any schema: %x, %v", got, err)
		}
	}
}

func TestBadMessages(t *testing.T) {
	client := between("2.2.0", "3.5.0")
	for want, call := range map[string][2]string{
		"ApplicationId: malformed": {yarn.GetApplicationReport, "\x0a\x01\x08"},
		"Request: malformed":       {yarn.GetApplicationReport, strings.Repeat("\x0b", 100_000)}, // groups, nested
		"target_queue is missing":  {yarn.MoveApplicationAcrossQueues, "\x0a\x00"},
	} {
		_, _, _, err := client.ReadRequest(call[0], []byte(call[1]))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	var queue []byte
	for range yarn.MaxDepth + 1 {
		queue = wire.AppendBytes(nil, 6, queue)
	}
	for _, a := range []*Adapter{client, New(release("2.0.5"))} {
		if _, err := a.WriteReply(yarn.GetQueueInfo, nested(queue, 1), nil); !errors.Is(err, errTooDeep) {
			t.Errorf("deep queues for %s: %v", a.Release(), err)
		}
	}
	_, body, _ := New(release("2.7.7")).WriteRequest(yarn.GetClusterNodes, []byte{10, 2, 7, 5}, nil)
	if !slices.Equal(body, []byte{8, 5}) {
		t.Errorf("a packed filter became %x", body)
	}
}

func TestExceptions(t *testing.T) {
	alpha := New(release("2.0.5"))
	modern := New(release("2.1.0"))
	const (
		absent      = "Trying to kill an absent application application_1_0001"
		frame       = "\n\tat a.B.c(B.java:1)"
		localTrace  = "RemoteTrace: \n at LocalTrace: \n\t" + yarn.AlphaException + ": " + absent + frame
		remoteTrace = "RemoteTrace: \njava.io.IOException: is already present!" + frame + "\n at LocalTrace: \n"
	)
	for _, c := range []struct{ class, message, wantClass, wantMessage string }{
		{yarn.AlphaException, localTrace, yarn.ApplicationNotFoundException, absent},
		{yarn.AlphaException, remoteTrace, yarn.Exception, "is already present!"},
		{yarn.Exception, absent, yarn.ApplicationNotFoundException, absent},
		{"java.io.IOException", "x", "java.io.IOException", "x"},
	} {
		if class, message := alpha.ReadException(c.class, c.message); class != c.wantClass || message != c.wantMessage {
			t.Errorf("read %s: %s", class, message)
		}
	}
	if class, message := alpha.WriteException("a.B", "why"); class != yarn.AlphaException || message != "a.B: why" {
		t.Errorf("an alpha client gets %s: %s", class, message)
	}
	if class, _ := modern.WriteException("a.B", "why"); class != "a.B" {
		t.Errorf("a later client gets %s", class)
	}
}

// An adapter plans its narrower ones, and a release links its schema, in whichever bubble first needs them.
func TestAnAdapterServesManyBubbles(t *testing.T) {
	client := between("3.3.6", "3.5.0")
	for range 3 {
		t.Run("bubble", func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				request := encode(schemas.Newest().Message("GetQueueInfoRequest"), `subClusterId: "a"`)
				_, _, sender, err := client.ReadRequest(yarn.GetQueueInfo, request)
				if err != nil || sender.Release().String() != "3.4.2" {
					t.Errorf("got %s, %v", sender.Release(), err)
				}
			})
		})
	}
}
