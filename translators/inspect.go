package translators

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// maxFields bounds a client's request, since two bytes of one can take a hundred once they are decoded.
const maxFields = 250_000

// inspect checks that message is well formed as latest declares it, and tells whether a release that
// declares it as oldest could have written it. A nil oldest could not.
func inspect(message []byte, latest, oldest protoreflect.MessageDescriptor, depth int, fieldsLeft *int) (fits bool, err error) {
	if depth > yarn.MaxDepth {
		return false, errTooDeep
	}
	fits = oldest != nil
	var present uint64
	field := wire.Scan(message)
	for field.Next() {
		if *fieldsLeft--; *fieldsLeft < 0 {
			return false, fmt.Errorf("it has more fields than the limit of %d", maxFields)
		}
		declared := latest.Fields().ByNumber(field.Number)
		if declared == nil || wireType(declared) != field.Type {
			continue
		}
		present |= 1 << field.Number
		var known protoreflect.FieldDescriptor
		if fits {
			known = oldest.Fields().ByNumber(field.Number)
		}
		fits = known != nil
		switch {
		case declared.Message() != nil:
			var nested protoreflect.MessageDescriptor
			if fits {
				nested = known.Message()
			}
			if fits, err = inspect(field.Bytes, declared.Message(), nested, depth+1, fieldsLeft); err != nil {
				return false, err
			}
		case fits && field.Type == protowire.VarintType && declared.Enum() != nil && known.Enum() != nil:
			value := protoreflect.EnumNumber(field.Int)
			fits = known.Enum().Values().ByNumber(value) != nil || declared.Enum().Values().ByNumber(value) == nil
		}
	}
	if field.Err != nil {
		return false, fmt.Errorf("%s: %w", schemas.ShortName(latest), field.Err)
	}
	for i, required := 0, latest.RequiredNumbers(); i < required.Len(); i++ {
		if number := required.Get(i); number < 64 && present&(1<<number) == 0 {
			return false, fmt.Errorf("the required field %s is missing", qualified(latest.Fields().ByNumber(number)))
		}
	}
	return fits, nil
}
