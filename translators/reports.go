package translators

import (
	"encoding/base64"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/schemas"
)

// completeAlphaReport adds the fields that `yarn top` and later clients dereference without checking for null.
func completeAlphaReport(dst, source []byte, _ *CallInfo) []byte {
	const alphaID, alphaUsage, alphaAttempt = 1, 16, 18 // of an alpha's ApplicationReport
	const usage, attempt, applicationType = 14, 16, 18  // of the newest one
	if wire.Bytes(source, alphaUsage) == nil {
		dst = wire.AppendBytes(dst, usage, noUsage)
	}
	if wire.Bytes(source, alphaAttempt) == nil { // 2.0.0-alpha, which by default makes one attempt
		const applicationID, attemptNumber = 1, 2 // of an ApplicationAttemptId
		first := wire.AppendBytes(nil, applicationID, wire.Message(source, alphaID))
		first = wire.AppendInt(first, attemptNumber, 1)
		dst = wire.AppendBytes(dst, attempt, first)
	}
	return wire.AppendBytes(dst, applicationType, "YARN")
}

// noUsage is an ApplicationResourceUsageReport in which the used, the reserved and the needed memory are zero.
var noUsage = func() []byte {
	const used, reserved, needed = 3, 4, 5
	none := wire.AppendInt(nil, resourceMemory, 0)
	report := wire.AppendBytes(nil, used, none)
	report = wire.AppendBytes(report, reserved, none)
	return wire.AppendBytes(report, needed, none)
}()

// clientToken is this field of every release's report. Up to 2.0.2-alpha it is a Token in its URL form.
const clientToken = 7

// tokenFields are a Token's identifier, password, kind and service, which its URL form has in the same order.
var tokenFields = []wire.Number{1, 2, 3, 4}

func hasTextClientToken(r *schemas.Release) bool {
	field := fieldOf(r, "ApplicationReport", "client_token")
	return field != nil && field.Kind() == protoreflect.StringKind
}

func readClientToken(dst, source []byte, _ *CallInfo) []byte {
	text := strings.TrimRight(string(wire.Bytes(source, clientToken)), "=")
	rest, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return dst // "N/A", as it is without Kerberos
	}
	var token []byte
	for _, number := range tokenFields {
		part, after, ok := writable.CutText(rest)
		if !ok {
			return dst
		}
		token = wire.AppendBytes(token, number, part)
		rest = after
	}
	return wire.AppendBytes(dst, clientToken, token)
}

func writeClientToken(dst, source []byte, _ *CallInfo) []byte {
	token := wire.Message(source, clientToken)
	if token == nil {
		return dst
	}
	var parts []byte
	for _, number := range tokenFields {
		parts = writable.AppendText(parts, wire.Bytes(token, number))
	}
	return wire.AppendBytes(dst, clientToken, base64.RawURLEncoding.EncodeToString(parts))
}

func needsAMContainer(r *schemas.Release) bool { return !r.Has(schemas.OptionalAMContainer) }

// fillAMContainer gives an attempt that has no AM container yet the container number 0, which no RM issues.
func fillAMContainer(dst, source []byte, _ *CallInfo) []byte {
	const attemptID, amContainerID = 1, 7          // of an ApplicationAttemptReport
	const containerAttempt, containerNumber = 2, 3 // of a ContainerId
	if wire.Bytes(source, amContainerID) != nil {
		return dst
	}
	id := wire.AppendBytes(nil, containerAttempt, wire.Message(source, attemptID))
	id = wire.AppendInt(id, containerNumber, 0)
	return wire.AppendBytes(dst, amContainerID, id)
}

// fillRequired adds, as empty, the string fields that were optional in the source and are required now.
func fillRequired(numbers ...wire.Number) complete {
	return func(dst, source []byte, _ *CallInfo) []byte {
		for _, number := range numbers {
			if wire.Bytes(source, number) == nil {
				dst = wire.AppendBytes(dst, number, "")
			}
		}
		return dst
	}
}
