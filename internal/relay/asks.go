package relay

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// slots is how many request ids can be open at one priority, where they are emulated.
	slots = 1 << 16
	// lingerBeats is how many heartbeats a request is remembered after it is met, for containers that were already on their way.
	lingerBeats = 3
)

// A ledger knows what the AM is still waiting for, so that the relay can ask for it again.
//
// It also emulates allocation request ids. An old RM tells requests apart only by priority, so each id
// gets a priority of its own, in a band that keeps the AM's order. A container's priority then gives its id.
type ledger struct {
	emulates  bool
	banded    bool                      // an id has been used
	cancelled []*yarnpb.ResourceRequest // yet to be sent
	requests  map[requestKey]*request
	atRM      map[requestKey]*request
}

type requestKey struct {
	priority int32
	id       int64
}

// isID is false of the two values that client libraries write for none.
func isID(id int64) bool { return id != 0 && id != -1 }

// A request is what the RM keeps as one: an ask for each host and rack, and one for any host, which has the count.
type request struct {
	own, atRM requestKey
	id        *int64 // as the AM wrote it
	asks      map[string]*yarnpb.ResourceRequest
	repeat    bool // it is to be sent again
	repeated  bool // it has been, so the RM may give more than the AM wants
	idle      int
}

func (r *request) open() int32 { return r.asks[yarn.AnyHost].GetNumContainers() }

func newLedger(emulates bool) *ledger {
	return &ledger{emulates: emulates, requests: map[requestKey]*request{}, atRM: map[requestKey]*request{}}
}

func (l *ledger) find(ask *yarnpb.ResourceRequest, taken map[int32]int32) (*request, error) {
	key := requestKey{ask.GetPriority().GetPriority(), ask.GetAllocationRequestId()}
	if r := l.requests[key]; r != nil {
		return r, nil
	}
	r := &request{own: key, atRM: key, id: ask.AllocationRequestId, asks: map[string]*yarnpb.ResourceRequest{}}
	if l.emulates {
		r.atRM.id = 0
		if !l.banded && (isID(key.id) || l.atRM[r.atRM] != nil) {
			if err := l.beginBands(taken); err != nil {
				return nil, err
			}
		}
		if err := l.band(r, taken); err != nil {
			return nil, err
		}
	}
	l.requests[key], l.atRM[r.atRM] = r, r
	return r, nil
}

// band gives a request a priority of its own. taken has, by priority, a slot below which none is free.
func (l *ledger) band(r *request, taken map[int32]int32) error {
	priority := r.own.priority
	if !l.banded {
		return nil
	} else if priority < 0 || priority >= math.MaxInt32/slots {
		return fmt.Errorf("request ids can be emulated only at priorities from 0 to %d, not at %d", math.MaxInt32/slots-1, priority)
	}
	first, slot := (priority+1)*slots, taken[priority]
	for slot < slots && l.atRM[requestKey{priority: first + slot}] != nil {
		slot++
	}
	if taken[priority] = slot; slot == slots {
		return fmt.Errorf("at most %d request ids can be open at one priority", slots)
	}
	r.atRM = requestKey{priority: first + slot}
	return nil
}

// beginBands moves the requests so far into their bands, where they would otherwise go before all later ones.
// A container that is already on its way is still known by the old priority.
func (l *ledger) beginBands(taken map[int32]int32) error {
	l.banded = true
	for _, r := range l.requests {
		if err := l.band(r, taken); err != nil {
			return err
		}
		l.atRM[r.atRM], r.repeat = r, true
		for _, ask := range r.asks {
			cancelled := proto.CloneOf(ask)
			cancelled.NumContainers, ask.Priority = new(int32(0)), &yarnpb.Priority{Priority: new(r.atRM.priority)}
			l.cancelled = append(l.cancelled, cancelled)
		}
	}
	return nil
}

// record returns the AM's asks as the RM must get them, and a way to forget them if it refuses.
func (l *ledger) record(asks []*yarnpb.ResourceRequest) (forRM []*yarnpb.ResourceRequest, undo func(), err error) {
	earlier, taken := map[*request]map[string]*yarnpb.ResourceRequest{}, map[int32]int32{}
	undo = func() {
		for r, asks := range earlier {
			r.asks = asks
		}
	}
	found := make([]*request, len(asks)) // all of them first, since a later one may move an earlier into its band
	for i, given := range asks {
		if found[i], err = l.find(given, taken); err != nil {
			return nil, nil, err
		}
	}
	for i, given := range asks {
		r := found[i]
		if earlier[r] == nil {
			earlier[r] = maps.Clone(r.asks)
		}
		ask := proto.CloneOf(given)
		if l.emulates {
			ask.Priority, ask.AllocationRequestId = &yarnpb.Priority{Priority: new(r.atRM.priority)}, nil
		}
		r.asks[ask.GetResourceName()], r.idle, forRM = proto.CloneOf(ask), 0, append(forRM, ask)
	}
	return forRM, undo, nil
}

func (l *ledger) repeatAll() {
	for _, r := range l.requests {
		r.repeat = true
	}
}

// repeats returns the asks that are to be sent again.
func (l *ledger) repeats() []*yarnpb.ResourceRequest {
	asks := slices.Clone(l.cancelled)
	for _, r := range l.requests {
		if r.repeat && r.open() > 0 {
			asks, r.repeated = slices.AppendSeq(asks, maps.Values(r.asks)), true
		}
	}
	return asks
}

// noteSent is called once the RM has answered a heartbeat.
func (l *ledger) noteSent() {
	l.cancelled = nil
	for _, r := range l.requests {
		if r.repeat = false; r.open() > 0 {
			continue
		}
		if r.idle++; r.idle > lingerBeats {
			delete(l.requests, r.own)
			delete(l.atRM, r.atRM)
			if first := (requestKey{priority: r.own.priority}); l.atRM[first] == r {
				delete(l.atRM, first)
			}
		}
	}
}

// claim counts a container against its request, and gives it the AM's priority and id.
// If it is not for the AM, claim says why; objection is any reason that its node gives.
func (l *ledger) claim(container *yarnpb.Container, objection string) (why string) {
	key := requestKey{container.GetPriority().GetPriority(), container.GetAllocationRequestId()}
	if l.emulates {
		key.id = 0
	}
	r := l.atRM[key]
	if r == nil && !isID(key.id) { // releases read an absent id as either
		r = l.atRM[requestKey{key.priority, -1 - key.id}]
	}
	switch {
	case r == nil && l.banded:
		return "its request has been met"
	case r == nil:
		return objection
	case objection != "":
		r.repeat = true
		return objection
	case r.open() == 0 && r.repeated:
		return "its request has been met"
	}
	for _, name := range []string{yarn.AnyHost, container.GetNodeId().GetHost()} {
		if ask := r.asks[name]; ask.GetNumContainers() > 0 {
			ask.NumContainers = new(ask.GetNumContainers() - 1)
		}
	}
	if l.emulates {
		container.Priority, container.AllocationRequestId = &yarnpb.Priority{Priority: &r.own.priority}, r.id
	}
	return ""
}

// restore changes a priority of the RM's back into the AM's.
func (l *ledger) restore(priority *yarnpb.Priority) {
	if l.emulates && priority.GetPriority() >= slots {
		priority.Priority = new(priority.GetPriority()/slots - 1)
	}
}
