// Package native speaks one release's own schema, with messages as JSON. It shares nothing with the
// translators, so tests and the fake RM can judge them.
package native

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas"
)

// Doc is a message, by the field names of its .proto file.
type Doc map[string]any

func (d Doc) at(path string) any {
	var value any = map[string]any(d)
	for name := range strings.SplitSeq(path, ".") {
		switch holder := value.(type) {
		case map[string]any:
			value = holder[name]
		case Doc:
			value = holder[name]
		case []any:
			value = nil
			if name == "#" {
				value = len(holder)
			} else if i, err := strconv.Atoi(name); err == nil && i < len(holder) {
				value = holder[i]
			}
		default:
			return nil
		}
	}
	return value
}

// Get returns the value at a path such as "applications.0.name" as text, or "". "#" is a list's length.
func (d Doc) Get(path string) string {
	switch value := d.at(path).(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}

// Int returns the number at a path, or 0.
func (d Doc) Int(path string) int64 {
	number, _ := strconv.ParseInt(d.Get(path), 10, 64)
	return number
}

// Doc returns the message at a path, or nil.
func (d Doc) Doc(path string) Doc {
	if doc, ok := d.at(path).(Doc); ok {
		return doc
	}
	doc, _ := d.at(path).(map[string]any)
	return doc
}

// Each returns the value at within in each item of the list at path, or the items themselves if within is empty.
func (d Doc) Each(path, within string) []string {
	var values []string
	for i := range d.Int(path + ".#") {
		values = append(values, d.Get(strings.TrimSuffix(fmt.Sprintf("%s.%d.%s", path, i, within), ".")))
	}
	return values
}

// AppID spells the ApplicationId at a path as YARN does.
func (d Doc) AppID(path string) string {
	return fmt.Sprintf("application_%d_%04d", d.Int(path+".cluster_timestamp"), d.Int(path+".id"))
}

// ID is the inverse of [Doc.AppID].
func ID(text string) Doc {
	parts := append(strings.Split(text, "_"), "0", "0")
	number, _ := strconv.Atoi(parts[2])
	return Doc{"cluster_timestamp": parts[1], "id": number}
}

// Encode leaves out the fields and enum values that the message lacks, so one Doc can serve many releases.
func Encode(message protoreflect.MessageDescriptor, doc Doc) ([]byte, error) {
	if doc == nil {
		return nil, nil
	}
	text, err := json.Marshal(doc)
	if err != nil {
		return nil, err
	}
	built := dynamicpb.NewMessage(message)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, built); err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(built)
}

// Decode fails on a missing required field, as Java does. An enum value that the release lacks stays a number.
func Decode(message protoreflect.MessageDescriptor, body []byte) (Doc, error) {
	parsed := dynamicpb.NewMessage(message)
	if err := proto.Unmarshal(body, parsed); err != nil {
		return nil, err
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(parsed)
	if err != nil {
		return nil, err
	}
	var doc Doc
	return doc, json.Unmarshal(text, &doc)
}

// Release returns a reference release by its exact name.
func Release(name string) *schemas.Release {
	release, err := schemas.Embedded().Find(name)
	if err != nil || release.String() != name {
		panic("no reference release is called " + name)
	}
	return release
}

// Dialect returns the framing of a reference release.
func Dialect(release string) hrpc.Dialect {
	switch release {
	case "2.0.0-alpha", "2.0.2-alpha":
		return hrpc.IPC7
	case "2.0.3-alpha", "2.0.4-alpha", "2.0.5-alpha":
		return hrpc.IPC8
	case "2.1.0-beta":
		return hrpc.IPC9Beta
	}
	return hrpc.IPC9
}

// A Client is one connection that behaves on the wire as a release's client does.
type Client struct {
	*hrpc.Client
	Release *schemas.Release
}

// Dial connects as user, on the network that ctx carries.
func Dial(ctx context.Context, address, release, user string) (*Client, error) {
	schema := Release(release)
	conn, err := hrpc.Dial(ctx, address, hrpc.Peer{
		Dialect:  Dialect(release),
		Protocol: schema.ClientProtocol(),
		User:     user,
	})
	if err != nil {
		return nil, err
	}
	return &Client{conn, schema}, nil
}

// Do makes a call. "getApplications" also stands for its alpha name.
func (c *Client) Do(ctx context.Context, method string, request Doc) (Doc, error) {
	if method == "getApplications" && c.Release.Alpha() {
		method = "getAllApplications"
	}
	declared := c.Release.ClientService().Methods().ByName(protoreflect.Name(method))
	if declared == nil {
		return nil, fmt.Errorf("a client of %s has no method %s", c.Release, method)
	}
	body, err := Encode(declared.Input(), request)
	if err != nil {
		return nil, err
	}
	if body, err = c.Call(ctx, method, body); err != nil {
		return nil, err
	}
	return Decode(declared.Output(), body)
}

// Submission is a submitApplication request for any release. The entries of extra override its context's.
func Submission(id string, environment map[string]string, extra Doc) Doc {
	size := Doc{"memory": 128, "virtual_cores": 1}
	launch := Doc{"resource": size, "command": []string{"sleep 60"}}
	var variables []Doc
	for key, value := range environment {
		variables = append(variables, Doc{"key": key, "value": value})
	}
	slices.SortFunc(variables, func(a, b Doc) int { return strings.Compare(a.Get("key"), b.Get("key")) })
	launch["environment"] = variables
	submission := Doc{
		"application_id": ID(id), "application_name": "job", "queue": "default", "priority": Doc{"priority": 0},
		"resource": size, "am_container_spec": launch,
	}
	maps.Copy(submission, extra)
	return Doc{"application_submission_context": submission}
}
