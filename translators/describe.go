package translators

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// describedFields bounds the work of one description, since a list's later items show little that its first do not.
const describedFields = 2000

// Changes names, as "Message.field", what translation supplies and what does not reach the other side.
type Changes struct{ Filled, Dropped []string }

// DescribeRequest tells what becomes of a message of the newest schema that is written for
// the peer, or with toPeer false, what was done to one that was read from it. It is for traces, and changes nothing.
func (a *Adapter) DescribeRequest(name string, request []byte, toPeer bool) Changes {
	return a.describe(name, protoreflect.MethodDescriptor.Input, request, toPeer)
}

// DescribeReply is [Adapter.DescribeRequest] for a reply.
func (a *Adapter) DescribeReply(name string, reply []byte, toPeer bool) Changes {
	return a.describe(name, protoreflect.MethodDescriptor.Output, reply, toPeer)
}

func (a *Adapter) describe(name string, side func(protoreflect.MethodDescriptor) protoreflect.MessageDescriptor, body []byte, toPeer bool) Changes {
	m := a.methods[name]
	if m == nil {
		return Changes{}
	}
	d := description{Adapter: a, latest: a.releases[len(a.releases)-1], toPeer: toPeer, filled: map[string]bool{}, dropped: map[string]bool{}, seen: map[string]bool{}}
	d.walk(side(m.newest), body, 0)
	for change, class := range a.differences {
		if owner, _, _ := strings.Cut(change.name, "."); toPeer && change.change == removed && class == filled && d.seen[owner] {
			d.filled[change.name] = true
		}
	}
	return Changes{slices.Sorted(maps.Keys(d.filled)), slices.Sorted(maps.Keys(d.dropped))}
}

type description struct {
	*Adapter
	latest                *schemas.Release
	toPeer                bool
	fields                int
	filled, dropped, seen map[string]bool
}

func (d *description) walk(declared protoreflect.MessageDescriptor, message []byte, depth int) {
	d.seen[schemas.ShortName(declared)] = true
	for field := wire.Scan(message); d.fields < describedFields && depth < yarn.MaxDepth && field.Next(); d.fields++ {
		own := declared.Fields().ByNumber(field.Number)
		if own == nil {
			continue
		}
		name := qualified(own)
		// What some release in the range has may well have come from the peer, or reach it.
		class, added := d.differences[difference{addedField, name}]
		switch lacks := added && !d.latest.HasField(schemas.ShortName(declared), own.Name()); {
		case lacks && !d.toPeer:
			d.filled[name] = true
		case lacks && class != mapped:
			d.dropped[name] = true
		case own.Message() != nil && field.Type == protowire.BytesType:
			d.walk(own.Message(), field.Bytes, depth+1)
		}
	}
}
