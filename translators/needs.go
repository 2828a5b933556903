package translators

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// An UnsupportedError says that a request needs something which a release lacks.
type UnsupportedError struct {
	Feature string // such as "ApplicationSubmissionContext.node_label_expression"
}

func (e *UnsupportedError) Error() string { return "no support for " + e.Feature }

// asksNothing tells whether a release that lacks the field would still do what this value asks.
func (s *step) asksNothing(field *wire.Scanner) bool {
	switch s.name {
	case "Resource.virtual_cores": // every container gets one
		return int32(field.Int) <= 1
	case "Resource.resource_value_map": // clients repeat memory and vcores here, and list every type they know
		const key, value = 1, 2
		name := string(wire.Bytes(field.Bytes, key))
		amount, _ := wire.Int(field.Bytes, value)
		return name == yarn.Memory || name == yarn.VCores || amount == 0
	case "ResourceRequest.execution_type_request": // unless it is enforced, any RM may give a guaranteed container
		const executionType, enforce = 1, 2
		kind, given := wire.Int(field.Bytes, executionType)
		enforced, _ := wire.Int(field.Bytes, enforce)
		return enforced == 0 || !given || yarnpb.ExecutionType(kind) == yarnpb.ExecutionType_GUARANTEED
	case "ReservationDefinition.priority": // Priority.UNDEFINED is -1
		priority, _ := wire.Int(field.Bytes, 1)
		return int32(priority) <= 0
	}
	return isDefault(s.field, field, 0)
}

// isDefault tells whether a field has its declared default. A nested message does if all its fields do.
func isDefault(declared protoreflect.FieldDescriptor, field *wire.Scanner, depth int) bool {
	if declared == nil || wireType(declared) != field.Type || depth > yarn.MaxDepth {
		return false
	}
	if message := declared.Message(); message != nil {
		nested := wire.Scan(field.Bytes)
		for nested.Next() {
			if !isDefault(message.Fields().ByNumber(nested.Number), &nested, depth+1) {
				return false
			}
		}
		return nested.Err == nil
	}
	if declared.IsList() {
		return false
	}
	switch defaultValue := declared.Default().Interface().(type) {
	case string:
		return string(field.Bytes) == defaultValue
	case []byte:
		return string(field.Bytes) == string(defaultValue)
	case bool:
		return protowire.DecodeBool(field.Int) == defaultValue
	case int32:
		return int32(field.Int) == defaultValue
	case int64:
		return int64(field.Int) == defaultValue
	case protoreflect.EnumNumber:
		return protoreflect.EnumNumber(field.Int) == defaultValue
	}
	return false
}
