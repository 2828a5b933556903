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

// notCarried has the fields that a release can write but that have no meaning to keep, or that the rules replace.
var notCarried = map[string]bool{
	"ApplicationReport.status":                          true,
	"ApplicationReport.masterContainer":                 true,
	"ApplicationReport.client_token":                    true,
	"ApplicationSubmissionContext.user":                 true,
	"ContainerLaunchContext.user":                       true,
	"ContainerLaunchContext.container_id":               true,
	"NodeHealthStatus.is_node_healthy":                  true,
	"GetClusterNodeLabelsResponse.deprecatedNodeLabels": true,
	"ResourceRequest.relax_locality":                    true,
}

// generate draws a message with about three quarters of its optional fields. Past a depth of 5 it nests no more.
func generate(t *rapid.T, declared protoreflect.MessageDescriptor, depth int) protoreflect.Message {
	message := dynamicpb.NewMessage(declared)
	for i := range declared.Fields().Len() {
		field := declared.Fields().Get(i)
		name := qualified(field)
		if name == "ResourceRequest.resource_name" {
			message.Set(field, protoreflect.ValueOfString(yarn.AnyHost))
			continue
		}
		if field.Cardinality() != protoreflect.Required {
			tooDeep := depth > 5 && field.Message() != nil
			if notCarried[name] || tooDeep || rapid.IntRange(0, 3).Draw(t, "absent") == 0 {
				continue
			}
		}
		if !field.IsList() {
			message.Set(field, generateValue(t, field, depth))
			continue
		}
		for range rapid.IntRange(1, 2).Draw(t, "length") {
			message.Mutable(field).List().Append(generateValue(t, field, depth))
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

// items returns the values of a list, or the one value of another field.
func items(field protoreflect.FieldDescriptor, value protoreflect.Value) (all []protoreflect.Value) {
	if !field.IsList() {
		return []protoreflect.Value{value}
	}
	for i := range value.List().Len() {
		all = append(all, value.List().Get(i))
	}
	return all
}

// lost names a field of original that got lacks, or has with another value. got may have more fields.
func lost(original, got protoreflect.Message) string {
	for field, value := range original.Range {
		wanted := items(field, value)
		found := items(field, got.Get(field))
		if !got.Has(field) || len(wanted) != len(found) {
			return qualified(field)
		}
		for i := range wanted {
			if field.Message() != nil {
				if inner := lost(wanted[i].Message(), found[i].Message()); inner != "" {
					return inner
				}
			} else if !wanted[i].Equal(found[i]) {
				return qualified(field)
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
					original := generate(t, own, 0)
					info := &CallInfo{}
					canonical, err := ways[0].translate(a, name, must(proto.Marshal(original.Interface())), info)
					if err != nil {
						t.Fatalf("%s %s: %v", name, ways[0], err)
					}
					// Only what the newest schema declares may carry the meaning.
					canonical = must(proto.Marshal(must(seenBy(newest, canonical))))
					back, err := ways[1].translate(a, name, canonical, info)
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
func undeclaredValue(message protoreflect.Message) string {
	for field, value := range message.Range {
		for _, item := range items(field, value) {
			if field.Enum() != nil && field.Enum().Values().ByNumber(item.Enum()) == nil {
				return qualified(field)
			}
			if field.Message() == nil {
				continue
			}
			if name := undeclaredValue(item.Message()); name != "" {
				return name
			}
		}
	}
	return ""
}

// Any reply, written for a client known only by its dialect, can be read by every release of that dialect.
func TestRepliesSuitEveryReleaseOfADialect(t *testing.T) {
	for _, a := range []*Adapter{
		between("2.0.0", "2.0.2"),
		between("2.0.3", "2.0.5"),
		between("2.1.0", "2.1.0"),
		between("2.2.0", "3.5.0"),
	} {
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
	ways := []way{fromClient, toCluster, fromCluster, toClient}
	names := slices.Sorted(maps.Keys(Future().methods))
	for _, c := range cases {
		in, _ := c.way.types(release(c.release), c.method)
		adapter := slices.Index(schemas.Embedded().Releases(), release(c.release))
		f.Add(byte(adapter), byte(slices.Index(ways, c.way)), byte(slices.Index(names, c.method)), encode(in, c.in))
	}
	f.Fuzz(func(t *testing.T, adapter, direction, method byte, body []byte) {
		a := adapters[int(adapter)%len(adapters)]
		w := ways[int(direction)%len(ways)]
		name := names[int(method)%len(names)]
		if !a.HasMethod(name) {
			return
		}
		translated, err := w.translate(a, name, body, nil)
		in, out := w.types(a.Release(), name)
		// Unknown fields are passed on unread, so only a message that has none must stay valid.
		if parsed, invalid := seenBy(in, body); err == nil && invalid == nil && proto.Size(parsed) == len(body) {
			if _, err := seenBy(out, translated); err != nil {
				t.Fatalf("%s %s of %s: %v", name, w, a.Release(), err)
			}
		}
	})
}
