package translators

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/schemas"
)

// A plan turns one message into its counterpart on the other side.
type plan struct {
	name    string
	work    work
	steps   map[wire.Number]*step // by the source's field number
	low     [32]*step             // those of the lowest numbers again, since the map is slow for a scan
	unknown fate                  // of a field with no step
	before  []prepare
	after   []complete
}

// work says how much of a message has to be looked at.
type work uint8

const (
	never     work = iota // the bytes pass through unread
	sometimes             // they are scanned, and pass through unless some value must change
	always
)

type fate uint8

const (
	keep fate = iota
	drop
	refuse
)

// A step handles one field.
type step struct {
	name   string // "Message.field" in the newest schema
	field  protoreflect.FieldDescriptor
	kind   protowire.Type
	to     wire.Number // zero drops the field
	needed bool        // refuse any value but the default

	nested *plan
	values map[int32]enumValue
	narrow fate // of a value over 32 bits: keep it, drop its excess, or refuse it

	into  wire.Number // the nested message that holds the field on the other side
	hoist *plan       // for those fields of this nested message that the other side keeps beside it
}

type enumValue struct {
	fate   fate
	number int32
	name   string
}

// A planner makes the plans of one adapter for one direction.
type planner struct {
	*Adapter
	down       bool // from the newest schema to the adapter's releases
	request    bool // only a request can need a field: a client cannot miss what it never knew
	submission bool // unknown fields count as needed
	plans      map[[2]protoreflect.MessageDescriptor]*plan
}

func (a *Adapter) newPlanner(down, request, submission bool) *planner {
	return &planner{a, down, request, submission, map[[2]protoreflect.MessageDescriptor]*plan{}}
}

// classOf also records the difference, for the test that holds the table to the schemas.
func (a *Adapter) classOf(change change, name string) class {
	d := difference{change, name}
	a.differences[d] = classes[d]
	return classes[d]
}

// message plans between a message of the newest schema and its counterpart in the latest of the adapter's
// releases. That one gives the numbers; the oldest of them says what the peer is sure to understand.
func (p *planner) message(newest, peer protoreflect.MessageDescriptor) *plan {
	key := [2]protoreflect.MessageDescriptor{newest, peer}
	if planned := p.plans[key]; planned != nil {
		return planned
	}
	planned := &plan{name: schemas.ShortName(newest), steps: map[wire.Number]*step{}}
	p.plans[key] = planned
	switch {
	case p.submission && (p.down && !p.future || p.alpha):
		planned.unknown, planned.work = refuse, sometimes
	case p.alpha:
		planned.unknown, planned.work = drop, sometimes
	}
	matched := map[protoreflect.FieldDescriptor]bool{}
	for i := range newest.Fields().Len() {
		field := newest.Fields().Get(i)
		other := counterpart(field, peer)
		matched[other] = true
		if other != nil {
			p.pair(planned, field, other)
		} else if holder, held := heldField(field, peer); held == nil {
			p.lacking(planned, field, peer)
		} else {
			p.move(planned, field, holder, held)
		}
	}
	for i := range peer.Fields().Len() {
		if field := peer.Fields().Get(i); !matched[field] {
			p.extra(planned, field, newest)
		}
	}
	p.attachRules(planned)
	return planned
}

func qualified(d protoreflect.Descriptor) string {
	return schemas.ShortName(d.Parent()) + "." + string(d.Name())
}

// counterpart finds a field of the newest schema in another release's message, by its name or its former one.
func counterpart(field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	siblings := field.ContainingMessage().Fields()
	for i := range siblings.Len() {
		// A name that has passed from one field to another belongs to its first owner.
		sibling := siblings.Get(i)
		if formerNames[qualified(sibling)] == string(field.Name()) && peer.Fields().ByName(sibling.Name()) == nil {
			return nil
		}
	}
	if other := peer.Fields().ByName(field.Name()); other != nil {
		return other
	}
	return peer.Fields().ByName(protoreflect.Name(formerNames[qualified(field)]))
}

func heldField(field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor) (holder, held protoreflect.FieldDescriptor) {
	holder = peer.Fields().ByName(protoreflect.Name(formerHolders[qualified(field)]))
	if holder == nil || holder.Message() == nil {
		return nil, nil
	}
	return holder, holder.Message().Fields().ByName(field.Name())
}

// stepFor returns the plan's step for a field of the source. A new one drops the field.
func (planned *plan) stepFor(name string, source protoreflect.FieldDescriptor) *step {
	if planned.steps[source.Number()] == nil {
		planned.steps[source.Number()] = &step{name: name, field: source, kind: wireType(source)}
	}
	return planned.steps[source.Number()]
}

// pair plans a field that both sides have.
func (p *planner) pair(planned *plan, field, other protoreflect.FieldDescriptor) *step {
	name := qualified(field)
	source, target := other, field
	if p.down {
		source, target = field, other
	}
	s := planned.stepFor(name, source)

	// oldest is the field as the oldest release has it, or nil.
	oldest := other
	if holder := p.oldest().Message(schemas.ShortName(other.ContainingMessage())); holder != nil {
		if oldest = counterpart(field, holder); oldest == nil {
			s.needed = p.needs(p.classOf(addedField, name))
		}
	}
	if oldest == nil {
		oldest = other
	}
	if oldest.Cardinality() != field.Cardinality() {
		p.classOf(relabelled, name)
	}
	if oldest.Kind() == field.Kind() && field.Enum() == nil && !oldest.IsList() && !field.IsList() && !oldest.Default().Equal(field.Default()) {
		p.classOf(newDefault, name)
	}
	if oldest.Kind() == protoreflect.Int32Kind && field.Kind() == protoreflect.Int64Kind {
		switch class := p.classOf(retyped, name); {
		case p.down && p.request:
			s.narrow = refuse
		case p.down && class == mapped:
			s.narrow = drop
		}
	} else if other.Kind() != field.Kind() {
		s.needed = p.needs(p.classOf(retyped, name))
		return s // a rule carries it over, if anything does
	}

	s.to = target.Number()
	if field.Message() != nil {
		s.nested = p.message(field.Message(), other.Message())
	} else if field.Enum() != nil && oldest.Enum() != nil {
		s.values = p.enum(field, other.Enum(), oldest.Enum())
	}
	return s
}

func (p *planner) needs(class class) bool {
	return p.down && p.request && (class == needed || class == unclassed)
}

// move plans a field that the peer keeps one level down.
func (p *planner) move(planned *plan, field, holder, held protoreflect.FieldDescriptor) {
	if p.down {
		p.pair(planned, field, held).into = holder.Number()
		return
	}
	s := planned.stepFor(qualified(holder), holder)
	if s.hoist == nil {
		s.hoist = &plan{name: planned.name, work: always, unknown: drop, steps: map[wire.Number]*step{}}
	}
	p.pair(s.hoist, field, held)
}

// lacking plans a field that only the newest schema has. Within a family it is left in place where it
// does no harm: the peer skips it, or is a later patch release that knows it.
func (p *planner) lacking(planned *plan, field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor) {
	name := qualified(field)
	class := p.classOf(addedField, name)
	if p.down {
		s := planned.stepFor(name, field)
		s.needed = p.needs(class)
		if !p.alpha && peer.Fields().ByNumber(field.Number()) == nil {
			s.to = field.Number()
		}
	}
}

// extra plans a field that only the peer has: one that was removed since, or a vendor's.
func (p *planner) extra(planned *plan, field protoreflect.FieldDescriptor, newest protoreflect.MessageDescriptor) {
	name := planned.name + "." + string(field.Name())
	vendors := p.classOf(removed, name) == unclassed
	passes := vendors && !p.alpha && newest.Fields().ByNumber(field.Number()) == nil
	if passes {
		planned.stepFor(name, field).to = field.Number()
	} else if !p.down {
		planned.stepFor(name, field).needed = vendors && p.submission
	}
}

// enum maps values by name. It returns nil if any value may stay as it is.
func (p *planner) enum(field protoreflect.FieldDescriptor, peer, oldest protoreflect.EnumDescriptor) map[int32]enumValue {
	newest := field.Enum()
	source, target := peer, newest
	if p.down {
		source, target = newest, peer
	}
	values := map[int32]enumValue{}
	changes := p.alpha || p.submission // there, an undeclared value must be caught
	for i := range source.Values().Len() {
		value := source.Values().Get(i)
		name, becomes := schemas.ShortName(newest)+"."+string(value.Name()), value.Name()
		if wider := protoreflect.Name(widerValues[name]); !p.down && wider != "" && oldest.Values().ByName(wider) == nil {
			becomes = wider
		}
		planned := enumValue{fate: drop, name: name}
		if p.down && oldest.Values().ByName(becomes) == nil {
			if p.needs(p.classOf(addedValue, name)) {
				planned.fate = refuse
			}
			becomes = protoreflect.Name(nearestValues[name])
			if field.IsList() { // a filter: a stand-in would select other things
				becomes = ""
			}
		}
		if other := target.Values().ByName(becomes); other != nil {
			planned.fate, planned.number = keep, int32(other.Number())
		} else if !p.down {
			p.classOf(removed, name)
		}
		values[int32(value.Number())] = planned
		changes = changes || planned.fate != keep || planned.number != int32(value.Number())
	}
	if !changes {
		return nil
	}
	return values
}

// settle works out how much each plan has to do. Messages can hold themselves, so it repeats until nothing moves.
func (p *planner) settle() {
	for moved := true; moved; {
		moved = false
		for _, planned := range p.plans {
			for number, s := range planned.steps {
				if planned.work == never && !s.copies(number) {
					planned.work, moved = sometimes, true
				}
			}
		}
	}
	for _, planned := range p.plans {
		for number, s := range planned.steps {
			if planned.unknown == keep && s.copies(number) {
				delete(planned.steps, number)
			} else if int(number) < len(planned.low) {
				planned.low[number] = s
			}
		}
	}
}

// copies tells whether the step leaves every value of the field as it is.
func (s *step) copies(number wire.Number) bool {
	return s.to == number && !s.needed && s.values == nil && s.narrow == keep && s.into == 0 && s.hoist == nil &&
		(s.nested == nil || s.nested.work == never)
}

func wireType(field protoreflect.FieldDescriptor) protowire.Type {
	switch field.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}
