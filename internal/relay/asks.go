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
	// lingerBeats is how many heartbeats a request is remembered after it is met, for containers that were already
	// on their way.
	lingerBeats = 3
)

// An askTable knows what the AM is still waiting for, so that the relay can ask for it again. It does what
// RemoteRequestsTable does in Hadoop's AMRMClient.
//
// It also emulates allocation request ids. An old RM tells requests apart only by priority, so each id gets a priority
// of its own, and a container's priority then gives its id. The AM's priority p has the band of priorities that starts
// at (p+1)*slots, so the AM's order is kept. Priorities pass unchanged until the AM first uses an id.
type askTable struct {
	emulates  bool
	banded    bool                      // an id has been used, so priorities are mapped to bands
	cancelled []*yarnpb.ResourceRequest // yet to be sent
	requests  map[requestKey]*request   // by the AM's key
	atRM      map[requestKey]*request   // by the key that the RM was sent
}

type requestKey struct {
	priority int32
	id       int64
}

// isID tells whether a request has an id. Client libraries write 0 or -1 for none.
func isID(id int64) bool { return id != 0 && id != -1 }

// A request is what the RM keeps as one: an ask for each host and rack, and one for any host, which has the count.
type request struct {
	atAM, atRM requestKey
	id         *int64 // as the AM wrote it
	asks       map[string]*yarnpb.ResourceRequest
	repeat     bool // it is to be sent again
	repeated   bool // it has been sent again, so the RM may give more than the AM wants
	idle       int  // heartbeats since it was met
}

// open is how many containers the request still waits for.
func (r *request) open() int32 { return r.asks[yarn.AnyHost].GetNumContainers() }

func newAskTable(emulates bool) *askTable {
	return &askTable{emulates: emulates, requests: map[requestKey]*request{}, atRM: map[requestKey]*request{}}
}

// find returns the request that an ask belongs to, and makes it if it is new.
func (t *askTable) find(ask *yarnpb.ResourceRequest, taken map[int32]int32) (*request, error) {
	key := requestKey{ask.GetPriority().GetPriority(), ask.GetAllocationRequestId()}
	if r := t.requests[key]; r != nil {
		return r, nil
	}
	r := &request{atAM: key, atRM: key, id: ask.AllocationRequestId, asks: map[string]*yarnpb.ResourceRequest{}}
	if t.emulates {
		r.atRM.id = 0
		if err := t.band(r, taken); err != nil {
			return nil, err
		}
	}
	t.requests[key] = r
	t.atRM[r.atRM] = r
	return r, nil
}

func checkHasBand(priority int32) error {
	const maxPriority = math.MaxInt32/slots - 1
	if priority < 0 || priority > maxPriority {
		return fmt.Errorf("request ids can be emulated only at priorities from 0 to %d, not at %d",
			maxPriority, priority)
	}
	return nil
}

// band gives a request a priority of its own, once bands are in use. So that a batch of requests does not search
// its band from the start each time, taken has for each of the AM's priorities a slot below which none is free.
func (t *askTable) band(r *request, taken map[int32]int32) error {
	if !t.banded {
		return nil
	}
	priority := r.atAM.priority
	if err := checkHasBand(priority); err != nil {
		return err
	}
	first := (priority + 1) * slots
	slot := taken[priority]
	for slot < slots && t.atRM[requestKey{priority: first + slot}] != nil {
		slot++
	}
	taken[priority] = slot
	if slot == slots {
		return fmt.Errorf("at most %d request ids can be open at one priority", slots)
	}
	r.atRM = requestKey{priority: first + slot}
	return nil
}

// needsBands tells whether asks bring the first id. Both 0 and -1 at one priority count as ids too.
func (t *askTable) needsBands(asks []*yarnpb.ResourceRequest) bool {
	if !t.emulates || t.banded {
		return false
	}
	seen := map[requestKey]bool{}
	for _, ask := range asks {
		key := requestKey{ask.GetPriority().GetPriority(), ask.GetAllocationRequestId()}
		other := requestKey{key.priority, -1 - key.id}
		if isID(key.id) || seen[other] || t.requests[other] != nil {
			return true
		}
		seen[key] = true
	}
	return false
}

// beginBands moves the requests so far into their bands, since their old priorities would go before every band.
// A container that is already on its way is still known by the old priority. Nothing is moved unless the open
// requests and the new asks all have a band.
func (t *askTable) beginBands(asks []*yarnpb.ResourceRequest, taken map[int32]int32) error {
	for _, ask := range asks {
		if err := checkHasBand(ask.GetPriority().GetPriority()); err != nil {
			return err
		}
	}
	for _, r := range t.requests {
		if err := checkHasBand(r.atAM.priority); err != nil && r.open() > 0 {
			return err
		}
	}
	t.banded = true
	// Met requests that have no band go first, since their old priorities may lie in the band of another.
	for _, r := range t.requests {
		if checkHasBand(r.atAM.priority) != nil {
			delete(t.requests, r.atAM)
			delete(t.atRM, r.atRM)
		}
	}
	for _, r := range t.requests {
		if err := t.band(r, taken); err != nil {
			return err
		}
		t.atRM[r.atRM] = r
		r.repeat = true
		for _, ask := range r.asks {
			cancelled := proto.CloneOf(ask)
			cancelled.NumContainers = new(int32(0))
			ask.Priority = &yarnpb.Priority{Priority: new(r.atRM.priority)}
			t.cancelled = append(t.cancelled, cancelled)
		}
	}
	return nil
}

// record returns the AM's asks as the RM must get them, and a way to forget them if it refuses.
func (t *askTable) record(asks []*yarnpb.ResourceRequest) (forRM []*yarnpb.ResourceRequest, undo func(), err error) {
	earlier := map[*request]map[string]*yarnpb.ResourceRequest{}
	taken := map[int32]int32{}
	undo = func() {
		for r, asks := range earlier {
			r.asks = asks
		}
	}
	if t.needsBands(asks) {
		if err := t.beginBands(asks, taken); err != nil {
			return nil, nil, err
		}
	}
	// All requests are found first, so that no ask is recorded if one is refused.
	found := make([]*request, len(asks))
	for i, given := range asks {
		if found[i], err = t.find(given, taken); err != nil {
			return nil, nil, err
		}
	}
	for i, given := range asks {
		r := found[i]
		if earlier[r] == nil {
			earlier[r] = maps.Clone(r.asks)
		}
		ask := proto.CloneOf(given)
		if t.emulates {
			ask.Priority = &yarnpb.Priority{Priority: new(r.atRM.priority)}
			ask.AllocationRequestId = nil
		}
		r.asks[ask.GetResourceName()] = proto.CloneOf(ask)
		r.idle = 0
		forRM = append(forRM, ask)
	}
	return forRM, undo, nil
}

func (t *askTable) repeatAll() {
	for _, r := range t.requests {
		r.repeat = true
	}
}

// repeats returns the asks that are to be sent again.
func (t *askTable) repeats() []*yarnpb.ResourceRequest {
	asks := slices.Clone(t.cancelled)
	for _, r := range t.requests {
		if r.repeat && r.open() > 0 {
			asks = slices.AppendSeq(asks, maps.Values(r.asks))
			r.repeated = true
		}
	}
	return asks
}

// noteSent is called once the RM has answered a heartbeat. It forgets the requests that were met a while ago.
func (t *askTable) noteSent() {
	t.cancelled = nil
	for _, r := range t.requests {
		r.repeat = false
		if r.open() > 0 {
			continue
		}
		r.idle++
		if r.idle > lingerBeats {
			delete(t.requests, r.atAM)
			delete(t.atRM, r.atRM)
			if first := (requestKey{priority: r.atAM.priority}); t.atRM[first] == r {
				delete(t.atRM, first)
			}
		}
	}
}

// claim counts a container against its request, and gives it the AM's priority and id. If the container must go back
// to the RM, claim says why. rejectReason is why its node cannot be used, or "".
func (t *askTable) claim(container *yarnpb.Container, rejectReason string) (why string) {
	key := requestKey{container.GetPriority().GetPriority(), container.GetAllocationRequestId()}
	if t.emulates {
		key.id = 0
	}
	r := t.atRM[key]
	if r == nil && !isID(key.id) { // the RM may give back an absent id as the other of 0 and -1
		other := requestKey{priority: key.priority}
		if key.id == 0 {
			other.id = -1
		}
		r = t.atRM[other]
	}
	switch {
	case r == nil && t.banded:
		return "its request has been met"
	case r == nil:
		return rejectReason
	case rejectReason != "":
		r.repeat = true
		return rejectReason
	case r.open() == 0 && r.repeated:
		return "its request has been met"
	}
	for _, name := range []string{yarn.AnyHost, container.GetNodeId().GetHost()} {
		if ask := r.asks[name]; ask.GetNumContainers() > 0 {
			ask.NumContainers = new(ask.GetNumContainers() - 1)
		}
	}
	if t.emulates {
		container.Priority = &yarnpb.Priority{Priority: &r.atAM.priority}
		container.AllocationRequestId = r.id
	}
	return ""
}

// toAM changes a priority of the RM's back into the AM's.
func (t *askTable) toAM(priority *yarnpb.Priority) {
	if t.emulates && priority.GetPriority() >= slots {
		priority.Priority = new(priority.GetPriority()/slots - 1)
	}
}
