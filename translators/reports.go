package translators

import (
	"encoding/base64"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/schemas"
)

// completeAlphaReport adds what `yarn top` and later clients dereference without looking.
func completeAlphaReport(dst, source []byte, _ *CallInfo) []byte {
	const alphaUsage, alphaAttempt = 16, 18
	if wire.Bytes(source, alphaUsage) == nil {
		none := wire.AppendInt(nil, 1, 0)
		dst = wire.AppendBytes(dst, 14, wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(nil, 3, none), 4, none), 5, none))
	}
	if wire.Bytes(source, alphaAttempt) == nil { // 2.0.0-alpha, which by default makes one attempt
		dst = wire.AppendBytes(dst, 16, wire.AppendInt(wire.AppendBytes(nil, 1, wire.Message(source, 1)), 2, 1))
	}
	return wire.AppendBytes(dst, 18, "YARN")
}

// clientToken is field 7 of every release's report. Up to 2.0.2-alpha it is a Token in its URL form.
const clientToken = 7

func hasTextClientToken(r *schemas.Release) bool {
	field := fieldOf(r, "ApplicationReport", "client_token")
	return field != nil && field.Kind() == protoreflect.StringKind
}

func readClientToken(dst, source []byte, _ *CallInfo) []byte {
	rest, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(string(wire.Bytes(source, clientToken)), "="))
	if err != nil {
		return dst // "N/A", as it is without Kerberos
	}
	var token []byte
	for number := range wire.Number(4) {
		part, after, ok := writable.CutText(rest)
		if !ok {
			return dst
		}
		token, rest = wire.AppendBytes(token, number+1, part), after
	}
	return wire.AppendBytes(dst, clientToken, token)
}

func writeClientToken(dst, source []byte, _ *CallInfo) []byte {
	token := wire.Message(source, clientToken)
	if token == nil {
		return dst
	}
	var parts []byte
	for number := range wire.Number(4) {
		parts = writable.AppendText(parts, wire.Bytes(token, number+1))
	}
	return wire.AppendBytes(dst, clientToken, base64.RawURLEncoding.EncodeToString(parts))
}

func needsAMContainer(r *schemas.Release) bool { return !r.Has(schemas.OptionalAMContainer) }

// fillAMContainer uses container number 0, which no RM issues.
func fillAMContainer(dst, source []byte, _ *CallInfo) []byte {
	const attemptID, amContainerID = 1, 7
	if wire.Bytes(source, amContainerID) != nil {
		return dst
	}
	return wire.AppendBytes(dst, amContainerID, wire.AppendInt(wire.AppendBytes(nil, 2, wire.Message(source, attemptID)), 3, 0))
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
