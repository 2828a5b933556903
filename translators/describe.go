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

// DescribeRequest tells what becomes of a request of the newest schema when it is written for the peer. With toPeer
// false, it tells what was done to one that was read from the peer. It is for traces, and changes nothing.
func (a *Adapter) DescribeRequest(name string, request []byte, toPeer bool) Changes {
	return a.describe(name, protoreflect.MethodDescriptor.Input, request, toPeer)
}

// DescribeReply is [Adapter.DescribeRequest] for a reply.
func (a *Adapter) DescribeReply(name string, reply []byte, toPeer bool) Changes {
	return a.describe(name, protoreflect.MethodDescriptor.Output, reply, toPeer)
}

// A side picks a method's request or its reply.
type side func(protoreflect.MethodDescriptor) protoreflect.MessageDescriptor

func (a *Adapter) describe(name string, messageOf side, body []byte, toPeer bool) Changes {
	m := a.methods[name]
	if m == nil {
		return Changes{}
	}
	d := description{
		Adapter: a,
		toPeer:  toPeer,
		filled:  map[string]bool{},
		dropped: map[string]bool{},
		seen:    map[string]bool{},
	}
	d.walk(messageOf(m.newest), body, 0)
	if toPeer {
		d.addRemovedFields()
	}
	return Changes{Filled: slices.Sorted(maps.Keys(d.filled)), Dropped: slices.Sorted(maps.Keys(d.dropped))}
}

type description struct {
	*Adapter
	toPeer          bool
	fields          int             // how many have been visited
	filled, dropped map[string]bool // by "Message.field"
	seen            map[string]bool // the types of the messages that have been visited
}

// walk visits the fields of a message of the newest schema.
func (d *description) walk(declared protoreflect.MessageDescriptor, message []byte, depth int) {
	d.seen[schemas.ShortName(declared)] = true
	if depth >= yarn.MaxDepth {
		return
	}
	field := wire.Scan(message)
	for ; d.fields < describedFields && field.Next(); d.fields++ {
		own := declared.Fields().ByNumber(field.Number)
		if own == nil {
			continue
		}
		name := qualified(own)
		// A field that any release in the range has may well have come from the peer, or reach it.
		class, added := d.differences[difference{addedField, name}]
		peerLacks := added && !d.latest().HasField(schemas.ShortName(declared), own.Name())
		switch {
		case peerLacks && !d.toPeer:
			d.filled[name] = true
		case peerLacks && class != mapped:
			d.dropped[name] = true
		case own.Message() != nil && field.Type == protowire.BytesType:
			d.walk(own.Message(), field.Bytes, depth+1)
		}
	}
}

// addRemovedFields notes the fields that only the peer has, and that translation supplies in the messages seen.
func (d *description) addRemovedFields() {
	for difference, class := range d.differences {
		owner, _, _ := strings.Cut(difference.name, ".")
		if difference.change == removed && class == filled && d.seen[owner] {
			d.filled[difference.name] = true
		}
	}
}
