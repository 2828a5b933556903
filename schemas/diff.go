package schemas

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Change is one definition that differs between two releases. From or To is empty where a release lacks it.
type Change struct {
	Name string `json:"name"` // such as "Resource.memory"
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Diff compares two releases by short names. The members of an added or removed type are left out.
func Diff(from, to *Release) []Change {
	before, after := definitions(from), definitions(to)
	all := maps.Clone(before)
	maps.Copy(all, after)
	changes := []Change{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
			if owner := name[:dot]; before[owner] == "" || after[owner] == "" {
				continue
			}
		}
		if before[name] != after[name] {
			changes = append(changes, Change{Name: name, From: before[name], To: after[name]})
		}
	}
	return changes
}

// definitionSet describes each type, field, enum value and method in a line.
type definitionSet map[string]string

func definitions(r *Release) definitionSet {
	set := definitionSet{}
	for _, file := range r.Files() {
		set.addTypes("", file.Messages(), file.Enums())
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			set[ShortName(service)] = "service"
			for j := range service.Methods().Len() {
				m := service.Methods().Get(j)
				signature := fmt.Sprintf("rpc (%s) returns (%s)", ShortName(m.Input()), ShortName(m.Output()))
				set[ShortName(service)+"."+string(m.Name())] = signature
			}
		}
	}
	return set
}

func (set definitionSet) addTypes(
	prefix string, messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors,
) {
	for i := range messages.Len() {
		message := messages.Get(i)
		name := prefix + ShortName(message)
		set[name] = "message"
		for j := range message.Fields().Len() {
			field := message.Fields().Get(j)
			set[name+"."+string(field.Name())] = describeField(field)
		}
		set.addTypes(name+".", message.Messages(), message.Enums())
	}
	for i := range enums.Len() {
		enum := enums.Get(i)
		name := prefix + ShortName(enum)
		set[name] = "enum"
		for j := range enum.Values().Len() {
			value := enum.Values().Get(j)
			set[name+"."+string(value.Name())] = fmt.Sprintf("= %d", value.Number())
		}
	}
}

func describeField(field protoreflect.FieldDescriptor) string {
	kind := field.Kind().String()
	if field.Message() != nil {
		kind = ShortName(field.Message())
	} else if field.Enum() != nil {
		kind = ShortName(field.Enum())
	}
	text := fmt.Sprintf("%s %s = %d", field.Cardinality(), kind, field.Number())
	if !field.HasDefault() {
		return text
	}
	defaultValue := field.Default().String()
	if value := field.DefaultEnumValue(); value != nil {
		defaultValue = string(value.Name())
	}
	return fmt.Sprintf("%s [default = %s]", text, defaultValue)
}
