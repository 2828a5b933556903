package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// A master is the AM as its RM sees it. It numbers the two sides' heartbeats apart, so that it can register again
// with a new RM, and ask again for containers, without the AM's knowledge.
type master struct {
	mu sync.Mutex
	scheduler
	lifetime     context.Context
	registration *yarnpb.RegisterApplicationMasterRequest
	registered   []byte // the reply, until the AM is told to register again
	facts        translators.CallInfo
	ledger       *ledger
	nodes        *nodeFilter
	releasing    map[containerKey]*release

	rmResponseID, amResponseID int32
	lastReply                  []byte
	// resyncsItself marks an AM that has made requests which only it can repeat. Every such AM knows how.
	resyncsItself bool
	toldToEnd     bool
}

// A release is kept until its container has ended, since a new RM must be told again.
type release struct {
	id   *yarnpb.ContainerId
	sent bool
}

func newMaster(lifetime context.Context, r *relay, token *yarnpb.Token) *master {
	return &master{scheduler: scheduler{relay: r, token: token}, lifetime: lifetime, releasing: map[containerKey]*release{}}
}

// call runs to its end even if the AM hangs up, which then gets the reply when it calls again.
func (m *master) call(method string, request []byte, facts *translators.CallInfo) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case method == yarn.RegisterApplicationMaster:
		return m.register(request, facts)
	case m.registration == nil:
		return nil, m.refusal(errors.New("the AM has not registered"))
	case method == yarn.Allocate:
		return m.allocate(request)
	case method == yarn.FinishApplicationMaster:
		return m.finish(request)
	}
	return nil, m.refusal(fmt.Errorf("%s is not a call for the scheduler", method))
}

func (m *master) register(body []byte, facts *translators.CallInfo) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.RegisterApplicationMasterRequest](body)
	if err != nil {
		return nil, m.refusal(err)
	}
	if m.registered != nil { // its first call took too long for it
		*facts = m.facts
		return m.registered, nil
	}
	if m.ledger == nil {
		m.ledger = newLedger(!m.release.HasField("ResourceRequest", "allocation_request_id"))
		m.nodes = newNodeFilter(m.Plan, m.release.HasField("AllocateRequest", "blacklist_request"), func(host string) bool {
			return m.satisfies(m.lifetime, host)
		})
	}
	reply, err := m.introduce(request, facts)
	if err != nil {
		return nil, err
	}
	m.registration, m.amResponseID, m.lastReply = request, 0, nil
	m.resyncsItself = m.resyncsItself || len(request.GetPlacementConstraints()) > 0
	reply.Queue = cmp.Or(reply.Queue, &m.Queue)
	fillVCores(reply.GetMaximumCapability())
	reply.NmTokensFromPreviousAttempts = m.inherit(reply.GetContainersFromPreviousAttempts())
	m.registered, m.facts = yarn.Encode(reply), *facts
	return m.registered, nil
}

// introduce registers with the RM that is active now.
func (m *master) introduce(request *yarnpb.RegisterApplicationMasterRequest, facts *translators.CallInfo) (*yarnpb.RegisterApplicationMasterResponse, error) {
	reply := &yarnpb.RegisterApplicationMasterResponse{}
	// If the reply to a second registration is lost, its repeat is refused, and nothing in that reply is needed.
	err := m.send(m.lifetime, yarn.RegisterApplicationMaster, request, reply, facts)
	if err != nil && (m.registered == nil || !m.release.Has(schemas.ShutsDownByException) || !strings.Contains(err.Error(), "already registered")) {
		return nil, err
	}
	m.log.Info("registered", "scheduler", m.Schedulers[m.active])
	m.book.keepNodeTokens(reply.GetNmTokensFromPreviousAttempts())
	m.rmResponseID = 0
	m.nodes.forgetSent()
	for _, r := range m.releasing {
		r.sent = false
	}
	return reply, nil
}

// fillVCores is for the first alphas, which have none. A later AM takes none for too few.
func fillVCores(size *yarnpb.Resource) {
	if size != nil && size.GetVirtualCores() == 0 {
		size.VirtualCores = new(int32(1))
	}
}

// takeOver makes containers the AM's, and returns the stand-ins for the NM tokens that it does not have yet.
func (m *master) takeOver(containers []*yarnpb.Container) (tokens []*yarnpb.NMToken) {
	for _, container := range containers {
		isNew, token := m.book.admit(container, m.wide())
		if fillVCores(container.GetResource()); isNew {
			m.nodes.count(container.GetNodeId(), +1)
		}
		if token != nil {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// inherit is takeOver for the containers of earlier attempts, whose relay may have changed their priorities.
func (m *master) inherit(containers []*yarnpb.Container) []*yarnpb.NMToken {
	for _, container := range containers {
		m.ledger.restore(container.GetPriority())
	}
	return m.takeOver(containers)
}

// maxResyncs bounds one heartbeat's, should an RM forget every registration.
const maxResyncs = 10

func nextID(id int32) int32 { return (id + 1) & math.MaxInt32 }

func (m *master) allocate(body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.AllocateRequest](body)
	if err != nil {
		return nil, m.refusal(err)
	}
	if m.lastReply != nil && nextID(request.GetResponseId()) == m.amResponseID { // as an RM does for a reply that was lost
		return m.lastReply, nil
	}
	m.resyncsItself = m.resyncsItself || len(request.GetUpdateRequests())+len(request.GetSchedulingRequests()) > 0
	m.book.restore(request)
	for _, id := range request.GetRelease() {
		// Its node is free from now on: an RM that has restarted since may never tell of its end.
		if node := m.book.liveOn(id); node != nil && m.releasing[keyOf(id)] == nil {
			m.releasing[keyOf(id)] = &release{id: id}
			m.nodes.count(node, -1)
		}
	}
	if len(request.GetSchedulingRequests()) > 0 && (m.PerNode > 0 || m.Rule != nil) {
		return nil, m.refusal(errors.New("scheduling requests cannot be held to the job's constraint or its limit per node; put those in the requests"))
	}
	asks, forgetAsks, err := m.ledger.record(request.GetAsk())
	if err != nil {
		return nil, m.refusal(err)
	}
	forgetBlacklist := m.nodes.blacklist(request.GetBlacklistRequest())
	reply, err := m.heartbeat(request, asks)
	// The new RM may itself be replaced before its first heartbeat.
	for range maxResyncs {
		if !m.mustResync(reply, err) || m.resyncsItself {
			break
		}
		m.log.Info("the RM has restarted or failed over")
		if _, err = m.introduce(m.registration, &translators.CallInfo{}); err == nil {
			m.ledger.repeatAll()
			reply, err = m.heartbeat(request, nil)
		} else if reply != nil { // up to 2.4, a resync is only an order to end
			reply.AMCommand, err = yarnpb.AMCommand_AM_SHUTDOWN.Enum(), nil
		}
	}
	switch {
	case threw(err, yarn.AttemptNotFoundException) || threw(err, hrpc.InvalidTokenException) || err == nil && reply.AMCommand != nil:
		return m.shutDown(err)
	case err != nil:
		forgetAsks()
		if forgetBlacklist(); m.mustResync(nil, err) {
			m.registered = nil
		}
		return nil, err
	}
	m.present(reply)
	m.amResponseID = nextID(m.amResponseID)
	reply.ResponseId = new(m.amResponseID)
	m.lastReply = yarn.Encode(reply)
	return m.lastReply, nil
}

func threw(err error, class string) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && thrown.Class == class
}

func (m *master) mustResync(reply *yarnpb.AllocateResponse, err error) bool {
	return threw(err, yarn.NotRegisteredException) || err == nil && reply.AMCommand != nil && reply.GetAMCommand() == yarnpb.AMCommand_AM_RESYNC
}

// shutDown passes on the RM's order to end. An AM that could be of either kind gets the command, and then the exception.
func (m *master) shutDown(cause error) ([]byte, error) {
	m.log.Warn("the RM no longer knows this attempt", "cause", cause)
	am := m.am.Load().Release()
	if am.Has(schemas.ShutsDownByException) || m.toldToEnd && am.HasField("AllocateResponse", "a_m_command") {
		return nil, &hrpc.Error{Class: yarn.AttemptNotFoundException, Message: "yarngate-am: the ResourceManager no longer knows this attempt"}
	}
	m.toldToEnd = true
	return yarn.Encode(&yarnpb.AllocateResponse{AMCommand: yarnpb.AMCommand_AM_SHUTDOWN.Enum(), ResponseId: new(m.amResponseID)}), nil
}

// heartbeat sends the AM's request with the relay's own business added. The AM's asks come last, and so win.
func (m *master) heartbeat(given *yarnpb.AllocateRequest, asks []*yarnpb.ResourceRequest) (*yarnpb.AllocateResponse, error) {
	request, reply := proto.CloneOf(given), &yarnpb.AllocateResponse{}
	request.ResponseId, request.Ask, request.Release = &m.rmResponseID, append(m.ledger.repeats(), asks...), nil
	request.BlacklistRequest = m.nodes.changes()
	for _, r := range m.releasing {
		if !r.sent {
			request.Release = append(request.Release, r.id)
		}
	}
	if err := m.send(m.lifetime, yarn.Allocate, request, reply, &translators.CallInfo{}); err != nil {
		return nil, err
	}
	for _, id := range request.GetRelease() {
		m.releasing[keyOf(id)].sent = true
	}
	m.rmResponseID = reply.GetResponseId()
	m.nodes.noteSent()
	m.ledger.noteSent()
	return reply, nil
}

// present turns the RM's reply into the AM's.
func (m *master) present(reply *yarnpb.AllocateResponse) {
	if token := reply.GetAmRmToken(); token != nil {
		reply.AmRmToken = nil
		m.rollOver(token)
	}
	m.book.keepNodeTokens(reply.GetNmTokens())
	reply.NmTokens = m.inherit(reply.GetContainersFromPreviousAttempts())
	allocated, completed := reply.GetAllocatedContainers(), reply.GetCompletedContainerStatuses()
	reply.AllocatedContainers, reply.CompletedContainerStatuses = nil, nil
	for _, container := range allocated {
		if why := m.ledger.claim(container, m.nodes.objection(container.GetNodeId())); why != "" {
			m.log.Info("returned a container", "host", container.GetNodeId().GetHost(), "cause", why)
			m.releasing[keyOf(container.GetId())] = &release{id: container.GetId()}
			continue
		}
		reply.AllocatedContainers = append(reply.AllocatedContainers, container)
		reply.NmTokens = append(reply.NmTokens, m.takeOver([]*yarnpb.Container{container})...)
	}
	for _, status := range completed {
		released := m.releasing[keyOf(status.GetContainerId())] != nil
		delete(m.releasing, keyOf(status.GetContainerId()))
		// A new RM tells of some ends again, and the AM never saw a container that was returned.
		// Of an earlier attempt's containers, the AM may hear only the end.
		node, known := m.book.end(status.GetContainerId())
		earlier := status.GetContainerId().GetAppAttemptId().GetAttemptId() != m.attempt.GetAttemptId()
		if node != nil && !released {
			m.nodes.count(node, -1)
		}
		if node != nil || !known && earlier {
			m.book.show(status)
			reply.CompletedContainerStatuses = append(reply.CompletedContainerStatuses, status)
		}
	}
	for _, update := range reply.GetUpdatedContainers() {
		m.takeOver([]*yarnpb.Container{update.GetContainer()})
		m.ledger.restore(update.GetContainer().GetPriority())
	}
	for _, wanted := range reply.GetPreempt().GetContract().GetResource() {
		m.ledger.restore(wanted.GetResource().GetPriority())
	}
	m.book.show(reply.GetPreempt())
	for _, failure := range reply.GetUpdateErrors() {
		m.book.show(failure)
	}
}

// finish repeats the call until the RM has stored the outcome, which AMs before 2.2.0 do not know to wait for.
func (m *master) finish(body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.FinishApplicationMasterRequest](body)
	if err != nil {
		return nil, m.refusal(err)
	}
	backoff := wait.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for {
		reply := &yarnpb.FinishApplicationMasterResponse{}
		err := m.send(m.lifetime, yarn.FinishApplicationMaster, request, reply, &translators.CallInfo{})
		if threw(err, yarn.NotRegisteredException) {
			_, err = m.introduce(m.registration, &translators.CallInfo{})
		}
		if err != nil || reply.GetIsUnregistered() || !backoff.Wait(m.lifetime) {
			return yarn.Encode(reply), err
		}
	}
}
