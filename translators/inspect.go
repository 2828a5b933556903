package translators

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// maxFields bounds a client's request, since a field of two bytes can take a hundred once it is decoded.
const maxFields = 250_000

// inspectRequest checks that a request is well formed, and tells whether the adapter's oldest release could have
// written it.
func (m *method) inspectRequest(body []byte) (oldestCould bool, err error) {
	var oldest protoreflect.MessageDescriptor
	if m.oldest != nil {
		oldest = m.oldest.Input()
	}
	in := inspector{fieldsLeft: m.maxFields}
	return in.inspect(body, m.input, oldest, 0)
}

// An inspector counts the fields of one request, at all depths.
type inspector struct{ fieldsLeft int }

// inspect checks that message is well formed as latest declares it, and tells whether a release that declares it
// as oldest could have written it. A nil oldest could not.
func (in *inspector) inspect(message []byte, latest, oldest protoreflect.MessageDescriptor, depth int) (bool, error) {
	if depth > yarn.MaxDepth {
		return false, errTooDeep
	}
	oldestCould := oldest != nil
	var present uint64 // a bit for each field number below 64
	field := wire.Scan(message)
	for field.Next() {
		if in.fieldsLeft == 0 {
			return false, fmt.Errorf("it has more fields than the limit of %d", maxFields)
		}
		in.fieldsLeft--
		declared := latest.Fields().ByNumber(field.Number)
		if declared == nil || wireType(declared) != field.Type { // an unknown field shows nothing of the release
			continue
		}
		present |= 1 << field.Number

		var inOldest protoreflect.FieldDescriptor
		if oldestCould {
			inOldest = oldest.Fields().ByNumber(field.Number)
			oldestCould = inOldest != nil
		}
		if nested := declared.Message(); nested != nil {
			var nestedInOldest protoreflect.MessageDescriptor
			if oldestCould {
				nestedInOldest = inOldest.Message()
			}
			var err error
			oldestCould, err = in.inspect(field.Bytes, nested, nestedInOldest, depth+1)
			if err != nil {
				return false, err
			}
		} else if oldestCould && field.Type == protowire.VarintType && declared.Enum() != nil {
			oldestCould = !isLaterValue(field.Int, declared.Enum(), inOldest.Enum())
		}
	}
	if field.Err != nil {
		return false, fmt.Errorf("%s: %w", schemas.ShortName(latest), field.Err)
	}
	if err := checkRequired(latest, present); err != nil {
		return false, err
	}
	return oldestCould, nil
}

// isLaterValue tells whether the latest release's enum has a value that the oldest one's lacks.
func isLaterValue(value uint64, latest, oldest protoreflect.EnumDescriptor) bool {
	if oldest == nil { // the field was no enum then
		return false
	}
	number := protoreflect.EnumNumber(value)
	return oldest.Values().ByNumber(number) == nil && latest.Values().ByNumber(number) != nil
}

func checkRequired(declared protoreflect.MessageDescriptor, present uint64) error {
	required := declared.RequiredNumbers()
	for i := range required.Len() {
		if number := required.Get(i); number < 64 && present&(1<<number) == 0 {
			return fmt.Errorf("the required field %s is missing", qualified(declared.Fields().ByNumber(number)))
		}
	}
	return nil
}
