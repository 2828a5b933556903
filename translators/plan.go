package translators

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/schemas"
)

// A plan turns one message into its counterpart on the other side.
type plan struct {
	name    string // the message's, in the newest schema
	work    work
	steps   map[wire.Number]*step // by the source's field number
	low     [32]*step             // the steps of the lowest numbers again, since the map is too slow for a scan
	checked wire.Set              // the fields that may have to change
	unknown action                // for a field with no step
	before  []prepare
	after   []complete
}

// work says how much of a message has to be looked at.
type work uint8

const (
	never     work = iota // the bytes pass through unread
	sometimes             // they are scanned, and pass through unless some value must change
	always                // they are rewritten
)

// An action is what is done with a field or a value.
type action uint8

const (
	keep action = iota
	drop
	refuse
)

// A narrowing is what is done with a number that needs more than the 32 bits which the peer has for it.
type narrowing uint8

const (
	keepWide   narrowing = iota
	clampWide            // it becomes the nearest 32-bit number
	refuseWide           // the message cannot be translated
)

// A step handles one field.
type step struct {
	name   string                       // "Message.field" in the newest schema
	field  protoreflect.FieldDescriptor // in the source
	kind   protowire.Type
	to     wire.Number // its number on the other side; zero drops it
	needed bool        // the peer lacks it, so any value that asks for something is refused

	nested *plan
	values map[int32]enumValue // by the source's number; nil if no value changes
	narrow narrowing

	into  wire.Number // the nested message that holds the field on the other side
	hoist *plan       // for those fields of this nested message that the other side keeps beside it
}

// An enumValue says what becomes of one value of an enum.
type enumValue struct {
	action action
	number int32  // on the other side
	name   string // "Enum.VALUE", for a refusal
}

// A planner makes an adapter's plans for one direction and one kind of message.
type planner struct {
	*Adapter
	down       bool // from the newest schema to the adapter's releases
	request    bool // only a request can need a field, since a client cannot miss what it never knew
	submission bool // even unknown fields count as needed, since a job must not run without part of itself
	plans      map[messagePair]*plan
}

type messagePair struct {
	newest, peer protoreflect.MessageDescriptor
}

// planners has the two directions for one kind of message.
type planners struct{ read, write *planner }

func (a *Adapter) newPlanners(kind planner) planners {
	direction := func(down bool) *planner {
		p := kind
		p.Adapter = a
		p.down = down
		p.plans = map[messagePair]*plan{}
		return &p
	}
	return planners{read: direction(false), write: direction(true)}
}

// classOf also records the difference, for descriptions and for the test that checks the table against the schemas.
func (a *Adapter) classOf(change change, name string) class {
	d := difference{change, name}
	a.differences[d] = classes[d]
	return classes[d]
}

// message plans between a message of the newest schema and its counterpart in the latest of the adapter's
// releases. That release gives the field numbers, and the oldest says what the peer is sure to understand.
func (p *planner) message(newest, peer protoreflect.MessageDescriptor) *plan {
	key := messagePair{newest, peer}
	if planned := p.plans[key]; planned != nil {
		return planned
	}
	planned := &plan{name: schemas.ShortName(newest), unknown: p.unknownAction(), steps: map[wire.Number]*step{}}
	if planned.unknown != keep {
		planned.work = sometimes
	}
	p.plans[key] = planned // before its fields are planned, since a message may contain itself

	matched := map[protoreflect.FieldDescriptor]bool{}
	for i := range newest.Fields().Len() {
		field := newest.Fields().Get(i)
		if other := counterpart(field, peer); other != nil {
			matched[other] = true
			p.sharedField(planned, field, other)
		} else if holder, held := heldField(field, peer); held != nil {
			p.movedField(planned, field, holder, held)
		} else {
			p.newestOnlyField(planned, field, peer)
		}
	}
	for i := range peer.Fields().Len() {
		if field := peer.Fields().Get(i); !matched[field] {
			p.peerOnlyField(planned, field, newest)
		}
	}
	p.attachRules(planned)
	return planned
}

// unknownAction says what is done with a field that no schema declares. Such a field cannot pass between an alpha and
// a later release, where its number may mean something else.
func (p *planner) unknownAction() action {
	clusterMayIgnoreIt := p.down && !p.future
	switch {
	case p.submission && (clusterMayIgnoreIt || p.alpha):
		return refuse
	case p.alpha:
		return drop
	default:
		return keep
	}
}

// qualified returns a name such as "Resource.memory".
func qualified(d protoreflect.Descriptor) string {
	return schemas.ShortName(d.Parent()) + "." + string(d.Name())
}

// counterpart finds a field of the newest schema in another release's message, by its name or its former one.
func counterpart(field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	siblings := field.ContainingMessage().Fields()
	for i := range siblings.Len() {
		// If a sibling once had this name, then in a release from before the renaming the name means the sibling.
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

// heldField finds a field that the peer keeps in a nested message, the holder. held is nil if it does not.
func heldField(
	field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor,
) (holder, held protoreflect.FieldDescriptor) {
	holder = peer.Fields().ByName(protoreflect.Name(formerHolders[qualified(field)]))
	if holder == nil || holder.Message() == nil {
		return nil, nil
	}
	return holder, holder.Message().Fields().ByName(field.Name())
}

// stepFor returns the plan's step for a field of the source. A new one drops the field.
func (p *plan) stepFor(name string, source protoreflect.FieldDescriptor) *step {
	if p.steps[source.Number()] == nil {
		p.steps[source.Number()] = &step{name: name, field: source, kind: wireType(source)}
	}
	return p.steps[source.Number()]
}

// sharedField plans a field of the newest schema that the peer has too, as other.
func (p *planner) sharedField(planned *plan, field, other protoreflect.FieldDescriptor) *step {
	name := qualified(field)
	source, target := other, field
	if p.down {
		source, target = target, source
	}
	s := planned.stepFor(name, source)

	// oldest is the field as the oldest release has it. If that release lacks it, the latest one's stands in.
	oldest := other
	if message := p.oldest().Message(schemas.ShortName(other.ContainingMessage())); message != nil {
		if found := counterpart(field, message); found != nil {
			oldest = found
		} else {
			s.needed = p.needs(p.classOf(addedField, name))
		}
	}
	if oldest.Cardinality() != field.Cardinality() {
		p.classOf(relabelled, name)
	}
	if defaultsDiffer(oldest, field) {
		p.classOf(newDefault, name)
	}
	if oldest.Kind() == protoreflect.Int32Kind && field.Kind() == protoreflect.Int64Kind {
		s.narrow = p.narrowing(p.classOf(retyped, name))
	} else if other.Kind() != field.Kind() {
		s.needed = p.needs(p.classOf(retyped, name))
		return s // the step drops it, and a rule may carry it over
	}

	s.to = target.Number()
	if field.Message() != nil {
		s.nested = p.message(field.Message(), other.Message())
	} else if field.Enum() != nil && oldest.Enum() != nil {
		s.values = p.enum(field, other.Enum(), oldest.Enum())
	}
	return s
}

// defaultsDiffer compares the defaults of two single fields of one type, other than an enum.
func defaultsDiffer(a, b protoreflect.FieldDescriptor) bool {
	if a.IsList() || b.IsList() {
		return false
	}
	return a.Kind() == b.Kind() && b.Enum() == nil && !a.Default().Equal(b.Default())
}

// narrowing plans a number that has grown from 32 to 64 bits. A request is never altered to make it smaller.
func (p *planner) narrowing(class class) narrowing {
	switch {
	case p.down && p.request:
		return refuseWide
	case p.down && class == mapped:
		return clampWide
	default:
		return keepWide
	}
}

// needs tells whether a difference of this class makes the planner refuse a message that relies on it.
func (p *planner) needs(class class) bool {
	if !p.down || !p.request {
		return false
	}
	return class == needed || class == unclassed
}

// movedField plans a field that the peer keeps one level down, in holder.
func (p *planner) movedField(planned *plan, field, holder, held protoreflect.FieldDescriptor) {
	if p.down {
		s := p.sharedField(planned, field, held)
		s.into = holder.Number()
		return
	}
	s := planned.stepFor(qualified(holder), holder)
	if s.hoist == nil {
		s.hoist = &plan{name: planned.name, work: always, unknown: drop, steps: map[wire.Number]*step{}}
	}
	p.sharedField(s.hoist, field, held)
}

// newestOnlyField plans a field that the peer lacks. Except for an alpha, it is left in place if its number is free:
// the peer skips it, or is a later patch release that knows it.
func (p *planner) newestOnlyField(
	planned *plan, field protoreflect.FieldDescriptor, peer protoreflect.MessageDescriptor,
) {
	name := qualified(field)
	class := p.classOf(addedField, name)
	if !p.down {
		return
	}
	s := planned.stepFor(name, field)
	s.needed = p.needs(class)
	if !p.alpha && peer.Fields().ByNumber(field.Number()) == nil {
		s.to = field.Number()
	}
}

// peerOnlyField plans a field that the newest schema lacks: one that was removed since, or a vendor's.
// A vendor's field passes through if its number is free in the newest schema.
func (p *planner) peerOnlyField(
	planned *plan, field protoreflect.FieldDescriptor, newest protoreflect.MessageDescriptor,
) {
	name := planned.name + "." + string(field.Name())
	isVendors := p.classOf(removed, name) == unclassed
	numberIsFree := !p.alpha && newest.Fields().ByNumber(field.Number()) == nil
	if isVendors && numberIsFree {
		s := planned.stepFor(name, field)
		s.to = field.Number()
	} else if !p.down {
		s := planned.stepFor(name, field)
		s.needed = isVendors && p.submission
	}
}

// enum maps a field's values by name. It returns nil if every value may stay as it is.
func (p *planner) enum(
	field protoreflect.FieldDescriptor, peer, oldest protoreflect.EnumDescriptor,
) map[int32]enumValue {
	source := peer
	if p.down {
		source = field.Enum()
	}
	values := map[int32]enumValue{}
	changes := p.alpha || p.submission // these must catch an undeclared value, so they always need the map
	for i := range source.Values().Len() {
		value := source.Values().Get(i)
		var planned enumValue
		if p.down {
			planned = p.writtenValue(field, value.Name(), peer, oldest)
		} else {
			planned = p.readValue(field.Enum(), value.Name(), oldest)
		}
		values[int32(value.Number())] = planned
		if planned.action != keep || planned.number != int32(value.Number()) {
			changes = true
		}
	}
	if !changes {
		return nil
	}
	return values
}

// readValue plans one value of the peer's enum.
func (p *planner) readValue(
	newest protoreflect.EnumDescriptor, value protoreflect.Name, oldest protoreflect.EnumDescriptor,
) enumValue {
	name := schemas.ShortName(newest) + "." + string(value)
	if wider := protoreflect.Name(widerValues[name]); wider != "" && oldest.Values().ByName(wider) == nil {
		value = wider
	}
	target := newest.Values().ByName(value)
	if target == nil {
		p.classOf(removed, name)
		return enumValue{action: drop, name: name}
	}
	return enumValue{action: keep, number: int32(target.Number()), name: name}
}

// writtenValue plans one value of a field's enum in the newest schema.
func (p *planner) writtenValue(
	field protoreflect.FieldDescriptor, value protoreflect.Name, peer, oldest protoreflect.EnumDescriptor,
) enumValue {
	name := schemas.ShortName(field.Enum()) + "." + string(value)
	ifAbsent := drop
	if oldest.Values().ByName(value) == nil {
		if p.needs(p.classOf(addedValue, name)) {
			ifAbsent = refuse
		}
		if field.IsList() { // a list is a filter, in which a substitute would select other things
			return enumValue{action: ifAbsent, name: name}
		}
		value = protoreflect.Name(nearestValues[name])
	}
	target := peer.Values().ByName(value)
	if target == nil {
		return enumValue{action: ifAbsent, name: name}
	}
	return enumValue{action: keep, number: int32(target.Number()), name: name}
}

// finish works out how much each plan has to do, and removes the steps that would do nothing.
func (p *planner) finish() {
	// A plan has work if a nested one has. Messages can contain themselves, so this repeats until nothing changes.
	for changed := true; changed; {
		changed = false
		for _, planned := range p.plans {
			if planned.work == never && !planned.onlyCopies() {
				planned.work = sometimes
				changed = true
			}
		}
	}
	for _, planned := range p.plans {
		planned.index()
	}
}

// index readies a plan for scans.
func (p *plan) index() {
	if p.unknown != keep {
		p.checked = wire.Every
	}
	for number, s := range p.steps {
		if p.unknown == keep && s.copies(number) {
			delete(p.steps, number)
			continue
		}
		p.checked |= wire.Only(number)
		if int(number) < len(p.low) {
			p.low[number] = s
		}
	}
}

func (p *plan) onlyCopies() bool {
	for number, s := range p.steps {
		if !s.copies(number) {
			return false
		}
	}
	return true
}

// moves tells whether the step drops the field with this number, or puts it or parts of it in another place.
func (s *step) moves(number wire.Number) bool {
	return s.to != number || s.into != 0 || s.hoist != nil
}

// copies tells whether the step leaves every value of the field as it is.
func (s *step) copies(number wire.Number) bool {
	checksValues := s.needed || s.values != nil || s.narrow != keepWide
	nestedHasWork := s.nested != nil && s.nested.work != never
	return !s.moves(number) && !checksValues && !nestedHasWork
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
