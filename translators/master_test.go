package translators

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

func TestCasesOfAnAM(t *testing.T) {
	const (
		attempt = `application_attempt_id {attemptId: 7} `
		types   = `resource_types {name: "memory-mb" units: "Mi" type: COUNTABLE}
			resource_types {name: "vcores" units: "" type: COUNTABLE}`
	)
	info := CallInfo{
		User:          "alice",
		MinimumMemory: 256,
		MinimumVCores: 1,
		AttemptID:     wire.AppendInt(nil, 2, 7),
		ContainerID:   wire.AppendInt(nil, 3, 5),
		ContainerSize: wire.AppendInt(nil, 1, 128),
	}
	for _, c := range []struct {
		release  string
		way      way
		method   string
		in, want string // after a "!", what the error says
	}{
		{"2.0.5", toCluster, yarn.RegisterApplicationMaster,
			`host: "h" rpc_port: 1`, attempt + `host: "h" rpc_port: 1`},
		{"2.0.5", toClient, yarn.RegisterApplicationMaster,
			`maximumCapability {memory: 9} queue: "q"`,
			`maximumCapability {memory: 9} minimumCapability {memory: 256 virtual_cores: 1}`},
		{"2.7.7", fromCluster, yarn.RegisterApplicationMaster, `queue: "q"`, `queue: "q" ` + types},
		{"2.10.2", toCluster, yarn.RegisterApplicationMaster,
			`placement_constraints {allocation_tags: "t"}`, "!placement_constraints"},
		{"2.0.0", toCluster, yarn.Allocate,
			`ask {resource_name: "*" relax_locality: true capability {memory: 1 virtual_cores: 1}}
				release {id: 2} response_id: 3`,
			attempt + `ask {host_name: "*" capability {memory: 1}} release {id: 2} response_id: 3`},
		{"2.0.5", toCluster, yarn.Allocate, `ask {relax_locality: false}`, "!relax_locality"},
		{"2.4.1", toCluster, yarn.Allocate, `ask {node_label_expression: "gpu"}`, "!node_label_expression"},
		{"2.7.7", toCluster, yarn.Allocate, `ask {execution_type_request {execution_type: OPPORTUNISTIC}}`, `ask {}`},
		{"2.7.7", toCluster, yarn.Allocate,
			`ask {execution_type_request {execution_type: OPPORTUNISTIC enforce_execution_type: true}}`,
			"!execution_type_request"},
		{"2.10.2", toCluster, yarn.Allocate, `scheduling_requests {allocationRequestId: 1}`, "!scheduling_requests"},
		{"2.0.2", fromCluster, yarn.Allocate,
			`AM_response {reboot: false response_id: 1
				allocated_containers {id {id: 2} state: C_NEW container_token ` + token + `}} num_cluster_nodes: 3`,
			`response_id: 1 allocated_containers {id {id: 2} container_token ` + token + `} num_cluster_nodes: 3`},
		{"2.0.5", fromCluster, yarn.Allocate, `AM_response {reboot: true}`, `a_m_command: AM_SHUTDOWN`},
		{"2.0.5", toClient, yarn.Allocate,
			`a_m_command: AM_SHUTDOWN response_id: 1`, `AM_response {reboot: true response_id: 1}`},
		{"2.0.5", toClient, yarn.Allocate,
			`allocated_containers {id {id: 2}} nm_tokens {}`,
			`AM_response {reboot: false
				allocated_containers {id {id: 2} state: C_NEW container_status {container_id {id: 2} state: C_NEW}}}`},
		{"2.1.0", fromCluster, yarn.FinishApplicationMaster, ``, `isUnregistered: true`},
		{"2.7.7", toCluster, yarn.FinishApplicationMaster,
			`final_application_status: APP_ENDED`, `final_application_status: APP_FAILED`},

		{"2.0.5", toCluster, yarn.StartContainers,
			`start_container_request {container_launch_context {command: "c"} container_token ` + token + `}`,
			`container_launch_context {command: "c" user: "alice" container_id {id: 5} resource {memory: 128}}`},
		{"2.0.5", fromClient, yarn.StartContainers,
			`container_launch_context {command: "c" container_id {id: 5} resource {memory: 1}}`,
			`start_container_request {container_launch_context {command: "c"}
				container_token {identifier: "\x18\x05" password: "" kind: "yarngate.ContainerId" service: ""}}`},
		{"2.0.5", fromCluster, yarn.StartContainers,
			`service_response {key: "k"}`, `services_meta_data {key: "k"} succeeded_requests {id: 5}`},
		{"2.0.5", toClient, yarn.StartContainers, `failed_requests {exception {message: "no room"}}`, "!no room"},
		{"2.0.5", toCluster, yarn.StopContainers,
			`container_id {id: 1} container_id {id: 2}`, "!2 containers in one call"},
		{"2.0.5", toClient, yarn.GetContainerStatuses, `status {exit_status: 3}`, `status {exit_status: 3}`},
		{"2.0.5", toClient, yarn.GetContainerStatuses, `failed_requests {exception {message: "unknown"}}`, "!unknown"},
		{"2.7.7", toCluster, "localize", ``, "!the method localize"},
	} {
		r := release(c.release)
		a := NewMaster(r)
		in, out := toCluster.types(schemas.Newest(), c.method)
		if a.HasMethod(c.method) {
			in, out = c.way.types(r, c.method)
		}
		body, err := c.way.translate(a, c.method, encode(in, c.in), new(info))
		if why, fails := strings.CutPrefix(c.want, "!"); fails {
			if !strings.Contains(fmt.Sprint(err), why) {
				t.Errorf("%v: got %v", c, err)
			}
		} else if got := must(seenBy(out, body)); err != nil || !proto.Equal(got, text(out, c.want)) {
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
}

// Any message of the newest schema becomes one that the release can read whole, or is refused by name.
func TestEveryReleaseCanReadWhatIsWrittenForItsAMsAndServers(t *testing.T) {
	for _, r := range schemas.Embedded().Releases() {
		a := NewMaster(r)
		t.Run(r.String(), rapid.MakeCheck(func(t *rapid.T) {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(a.methods))).Draw(t, "method")
			for _, w := range []way{toCluster, toClient} {
				newest, own := w.types(r, name)
				body, err := w.translate(a, name, must(proto.Marshal(generate(t, newest, 3).Interface())), nil)
				if errors.As(err, new(*UnsupportedError)) || errors.As(err, new(*ContainerError)) {
					continue
				}
				if err != nil {
					t.Fatalf("%s %s: %v", name, w, err)
				}
				// A real reply has only the types of update that the AM asked for, so the AM knows them.
				seen, err := seenBy(own, body)
				if err != nil && !strings.Contains(err.Error(), "update_type") {
					t.Fatalf("%s %s cannot be read: %v", name, w, err)
				}
				if field := undeclaredValue(seen.ProtoReflect()); field != "" {
					t.Fatalf("%s %s has an undeclared value in %s", name, w, field)
				}
			}
		}))
	}
}
