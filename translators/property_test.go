package translators

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line says otherwise
	os.Exit(m.Run())
}

// notCarried is what a release can write but that has no meaning to keep, or that the rules replace.
var notCarried = []string{
	"ApplicationReport.status", "ApplicationReport.masterContainer", "ApplicationReport.client_token",
	"ApplicationSubmissionContext.user", "ContainerLaunchContext.user", "ContainerLaunchContext.container_id",
	"NodeHealthStatus.is_node_healthy", "GetClusterNodeLabelsResponse.deprecatedNodeLabels", "ResourceRequest.relax_locality",
}

func generate(t *rapid.T, declared protoreflect.MessageDescriptor, depth int) protoreflect.Message {
	message := dynamicpb.NewMessage(declared)
	for i := range declared.Fields().Len() {
		field := declared.Fields().Get(i)
		skip := slices.Contains(notCarried, qualified(field)) || depth > 5 && field.Message() != nil
		if qualified(field) == "ResourceRequest.resource_name" {
			message.Set(field, protoreflect.ValueOfString(yarn.AnyHost))
		} else if field.Cardinality() != protoreflect.Required && (skip || rapid.IntRange(0, 3).Draw(t, "absent") == 0) {
			continue
		} else if !field.IsList() {
			message.Set(field, generateValue(t, field, depth))
		} else {
			for range rapid.IntRange(1, 2).Draw(t, "length") {
				message.Mutable(field).List().Append(generateValue(t, field, depth))
			}
		}
	}
	return message
}

func generateValue(t *rapid.T, field protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	name := string(field.Name())
	switch field.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOfMessage(generate(t, field.Message(), depth+1))
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOfEnum(values.Get(rapid.IntRange(0, values.Len()-1).Draw(t, name)).Number())
	case protoreflect.StringKind:
		return protoreflect.ValueOf(rapid.StringN(0, 200, -1).Draw(t, name))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf(rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, name))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(rapid.Bool().Draw(t, name))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(rapid.Int32().Draw(t, name))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(rapid.Int64().Draw(t, name))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(rapid.Uint32().Draw(t, name))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOf(rapid.Uint64().Draw(t, name))
	default:
		return protoreflect.ValueOf(rapid.Float32().Draw(t, name))
	}
}

// lost names the first field of original that got lacks or has otherwise. got may have more.
func lost(original, got protoreflect.Message) string {
	for field, value := range original.Range {
		var pairs [][2]protoreflect.Value
		if !field.IsList() {
			pairs = append(pairs, [2]protoreflect.Value{value, got.Get(field)})
		} else if value.List().Len() != got.Get(field).List().Len() {
			return qualified(field)
		} else {
			for i := range value.List().Len() {
				pairs = append(pairs, [2]protoreflect.Value{value.List().Get(i), got.Get(field).List().Get(i)})
			}
		}
		for _, pair := range pairs {
			if !got.Has(field) || field.Message() == nil && !pair[0].Equal(pair[1]) {
				return qualified(field)
			} else if field.Message() == nil {
				continue
			} else if inner := lost(pair[0].Message(), pair[1].Message()); inner != "" {
				return inner
			}
		}
	}
	return ""
}

// Whatever a release can say survives the trip through the newest schema, and is valid there.
func TestRoundTripKeepsAllThatAReleaseCanExpress(t *testing.T) {
	for _, r := range schemas.Embedded().Releases() {
		a := New(r)
		t.Run(r.String(), rapid.MakeCheck(func(t *rapid.T) {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(a.methods))).Draw(t, "method")
			for _, name := range []string{name, yarn.SubmitApplication, yarn.GetApplicationReport} {
				for _, ways := range [][2]way{{fromClient, toCluster}, {fromCluster, toClient}} {
					own, newest := ways[0].types(r, name)
					original, facts := generate(t, own, 0), &CallInfo{}
					canonical, err := ways[0].translate(a, name, must(proto.Marshal(original.Interface())), facts)
					if err != nil {
						t.Fatalf("%s %s: %v", name, ways[0], err)
					}
					// Only what the newest schema declares may carry the meaning.
					canonical = must(proto.Marshal(must(seenBy(newest, canonical))))
					back, err := ways[1].translate(a, name, canonical, facts)
					if err != nil {
						t.Fatalf("%s %s: %v", name, ways[1], err)
					}
					if field := lost(original, must(seenBy(own, back)).ProtoReflect()); field != "" {
						t.Fatalf("%s lost %s", name, field)
					}
				}
			}
		}))
	}
}

// undeclaredValue names an enum field that Java would read as null.
func undeclaredValue(message protoreflect.Message) (name string) {
	for field, value := range message.Range {
		values := []protoreflect.Value{value}
		if field.IsList() {
			values = nil
			for i := range value.List().Len() {
				values = append(values, value.List().Get(i))
			}
		}
		for _, value := range values {
			if field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) == nil {
				return qualified(field)
			} else if field.Message() != nil && name == "" {
				name = undeclaredValue(value.Message())
			}
		}
	}
	return name
}

// Any reply, written for a client known only by its dialect, can be read by every release of that dialect.
func TestRepliesSuitEveryReleaseOfADialect(t *testing.T) {
	for _, a := range []*Adapter{between("2.0.0", "2.0.2"), between("2.0.3", "2.0.5"), between("2.1.0", "2.1.0"), between("2.2.0", "3.5.0")} {
		t.Run(a.Release().String(), rapid.MakeCheck(func(t *rapid.T) {
			for _, name := range slices.Sorted(maps.Keys(a.methods)) {
				newest, _ := toClient.types(schemas.Newest(), name)
				body := must(a.WriteReply(name, must(proto.Marshal(generate(t, newest, 3).Interface())), nil))
				for _, r := range a.releases {
					if !r.HasMethod(a.methods[name].peerName) {
						continue
					}
					_, own := toClient.types(r, name)
					if seen, err := seenBy(own, body); err != nil || undeclaredValue(seen.ProtoReflect()) != "" {
						t.Fatalf("%s for %s: %v %s", name, r, err, undeclaredValue(seen.ProtoReflect()))
					}
				}
			}
		}))
	}
}

// No input makes an adapter panic, and a valid one stays valid.
func FuzzAdapters(f *testing.F) {
	var adapters []*Adapter
	for _, r := range schemas.Embedded().Releases() {
		adapters = append(adapters, New(r))
	}
	ways, names := []way{fromClient, toCluster, fromCluster, toClient}, slices.Sorted(maps.Keys(Future().methods))
	for _, c := range cases {
		in, _ := c.way.types(release(c.release), c.method)
		f.Add(byte(slices.Index(schemas.Embedded().Releases(), release(c.release))), byte(slices.Index(ways, c.way)),
			byte(slices.Index(names, c.method)), must(proto.Marshal(text(in, c.in))))
	}
	f.Fuzz(func(t *testing.T, adapter, direction, method byte, body []byte) {
		a, w, name := adapters[int(adapter)%len(adapters)], ways[direction%4], names[int(method)%len(names)]
		if !a.HasMethod(name) {
			return
		}
		translated, err := w.translate(a, name, body, nil)
		in, out := w.types(a.Release(), name)
		// Unknown fields are passed on unread, so only a message with none can be held to this.
		if parsed, invalid := seenBy(in, body); err == nil && invalid == nil && proto.Size(parsed) == len(body) {
			if _, err := seenBy(out, translated); err != nil {
				t.Fatalf("%s %s of %s: %v", name, w, a.Release(), err)
			}
		}
	})
}
