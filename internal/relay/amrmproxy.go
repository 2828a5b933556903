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

// An amrmProxy is the RM to the AM, and the AM to the RM. It numbers the two sides' heartbeats apart, so that it can
// register again with a new RM, and ask again for containers, without the AM's knowledge.
type amrmProxy struct {
	mu sync.Mutex // guards all below; it is held across calls to the RM, so that one call runs at a time
	scheduler
	lifetime      context.Context
	registration  *yarnpb.RegisterApplicationMasterRequest
	registerReply []byte // nil once the AM has been told to register again
	registerInfo  translators.CallInfo
	asks          *askTable
	nodes         *nodeFilter
	releasing     map[containerKey]*pendingRelease

	rmResponseID, amResponseID int32
	lastReply                  []byte
	// resyncsItself marks an AM that has made requests which only it can repeat. Such an AM is told of a new RM.
	// Every release that has those requests knows how to register again.
	resyncsItself bool
	toldToEnd     bool
}

// A pendingRelease is a container that has been given back to the RM.
// It is kept until the container has ended, since a new RM must be told again.
type pendingRelease struct {
	id   *yarnpb.ContainerId
	sent bool
}

func newAMRMProxy(lifetime context.Context, r *relay, token *yarnpb.Token) *amrmProxy {
	return &amrmProxy{
		scheduler: scheduler{relay: r, token: token},
		lifetime:  lifetime,
		releasing: map[containerKey]*pendingRelease{},
	}
}

// call runs to its end even if the AM hangs up, which then gets the reply when it calls again.
func (p *amrmProxy) call(method string, request []byte, info *translators.CallInfo) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case method == yarn.RegisterApplicationMaster:
		return p.register(request, info)
	case p.registration == nil:
		return nil, p.refusal(errors.New("the AM has not registered"))
	case method == yarn.Allocate:
		return p.allocate(request)
	case method == yarn.FinishApplicationMaster:
		return p.finish(request)
	}
	return nil, p.refusal(fmt.Errorf("%s is not a call for the scheduler", method))
}

func (p *amrmProxy) register(body []byte, info *translators.CallInfo) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.RegisterApplicationMasterRequest](body)
	if err != nil {
		return nil, p.refusal(err)
	}
	if p.registerReply != nil { // the AM timed out on its first call, and repeats it
		*info = p.registerInfo
		return p.registerReply, nil
	}
	if p.asks == nil {
		p.asks = newAskTable(!p.release.HasField("ResourceRequest", "allocation_request_id"))
		hasBlacklist := p.release.HasField("AllocateRequest", "blacklist_request")
		p.nodes = newNodeFilter(p.Plan, hasBlacklist, func(host string) bool {
			return p.satisfies(p.lifetime, host)
		})
	}
	reply, err := p.registerWithRM(request, info)
	if err != nil {
		return nil, err
	}
	p.registration = request
	p.amResponseID = 0
	p.lastReply = nil
	p.resyncsItself = p.resyncsItself || len(request.GetPlacementConstraints()) > 0
	reply.Queue = cmp.Or(reply.Queue, &p.Queue)
	fillVCores(reply.GetMaximumCapability())
	reply.NmTokensFromPreviousAttempts = p.inherit(reply.GetContainersFromPreviousAttempts())
	p.registerReply = yarn.Encode(reply)
	p.registerInfo = *info
	return p.registerReply, nil
}

// registerWithRM registers with the RM that is active now.
func (p *amrmProxy) registerWithRM(
	request *yarnpb.RegisterApplicationMasterRequest, info *translators.CallInfo,
) (*yarnpb.RegisterApplicationMasterResponse, error) {
	reply := &yarnpb.RegisterApplicationMasterResponse{}
	if err := p.send(p.lifetime, yarn.RegisterApplicationMaster, request, reply, info); err != nil {
		// If the reply to a second registration is lost, its repeat is refused. Nothing in that reply is needed.
		isRepeat := p.registerReply != nil && p.release.Has(schemas.ShutsDownByException) && isAlreadyRegistered(err)
		if !isRepeat {
			return nil, err
		}
	}
	p.log.Info("registered", "scheduler", p.Schedulers[p.active])
	p.containers.addNodeTokens(reply.GetNmTokensFromPreviousAttempts())
	p.rmResponseID = 0
	p.nodes.forgetSent()
	for _, r := range p.releasing {
		r.sent = false
	}
	return reply, nil
}

// isAlreadyRegistered matches Hadoop's own text. The RM throws the same class for other invalid requests.
func isAlreadyRegistered(err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && strings.Contains(thrown.Error(), "already registered")
}

// fillVCores gives a size one vcore if it has none, as in the first alphas. A later AM would find none too few.
func fillVCores(size *yarnpb.Resource) {
	if size != nil && size.GetVirtualCores() == 0 {
		size.VirtualCores = new(int32(1))
	}
}

// adopt makes containers the AM's, and returns local tokens for the nodes that the AM has none for yet.
func (p *amrmProxy) adopt(containers []*yarnpb.Container) (tokens []*yarnpb.NMToken) {
	for _, container := range containers {
		isNew, token := p.containers.add(container, p.supportsEpochs())
		fillVCores(container.GetResource())
		if isNew {
			p.nodes.count(container.GetNodeId(), +1)
		}
		if token != nil {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// inherit is adopt for the containers of earlier attempts, whose relay may have changed their priorities.
func (p *amrmProxy) inherit(containers []*yarnpb.Container) []*yarnpb.NMToken {
	for _, container := range containers {
		p.asks.toAM(container.GetPriority())
	}
	return p.adopt(containers)
}

// maxResyncs bounds the registrations within one heartbeat, in case an RM forgets every one.
const maxResyncs = 10

func nextID(id int32) int32 { return (id + 1) & math.MaxInt32 }

func (p *amrmProxy) allocate(body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.AllocateRequest](body)
	if err != nil {
		return nil, p.refusal(err)
	}
	// The AM has lost our last reply. It gets that again, as it would from an RM.
	if p.lastReply != nil && nextID(request.GetResponseId()) == p.amResponseID {
		return p.lastReply, nil
	}
	p.resyncsItself = p.resyncsItself || len(request.GetUpdateRequests())+len(request.GetSchedulingRequests()) > 0
	p.containers.toCluster(request)
	p.noteReleases(request.GetRelease())
	if len(request.GetSchedulingRequests()) > 0 && (p.PerNode > 0 || p.Rule != nil) {
		return nil, p.refusal(errors.New("scheduling requests cannot be held to the job's constraint " +
			"or its limit per node; put those in the requests"))
	}
	asks, forgetAsks, err := p.asks.record(request.GetAsk())
	if err != nil {
		return nil, p.refusal(err)
	}
	forgetBlacklist := p.nodes.blacklist(request.GetBlacklistRequest())
	reply, err := p.heartbeatWithResync(request, asks)
	if isOrderToEnd(reply, err) {
		return p.shutDown(err)
	}
	if err != nil {
		forgetAsks()
		forgetBlacklist()
		if mustResync(nil, err) { // the AM gets this error, and will register again
			p.registerReply = nil
		}
		return nil, err
	}
	p.rewriteAllocate(reply)
	p.amResponseID = nextID(p.amResponseID)
	reply.ResponseId = new(p.amResponseID)
	p.lastReply = yarn.Encode(reply)
	return p.lastReply, nil
}

// noteReleases counts a released container's node as free at once, because an RM that restarts may never report
// that container's end.
func (p *amrmProxy) noteReleases(ids []*yarnpb.ContainerId) {
	for _, id := range ids {
		if node := p.containers.liveNode(id); node != nil && p.releasing[keyOf(id)] == nil {
			p.releasing[keyOf(id)] = &pendingRelease{id: id}
			p.nodes.count(node, -1)
		}
	}
}

// heartbeatWithResync sends a heartbeat. If a new RM does not know the AM, it registers and asks again for all
// that is outstanding.
func (p *amrmProxy) heartbeatWithResync(
	request *yarnpb.AllocateRequest, asks []*yarnpb.ResourceRequest,
) (*yarnpb.AllocateResponse, error) {
	reply, err := p.heartbeat(request, asks)
	// The new RM may itself be replaced before its first heartbeat.
	for range maxResyncs {
		if !mustResync(reply, err) || p.resyncsItself {
			break
		}
		p.log.Info("the RM has restarted or failed over")
		if _, err = p.registerWithRM(p.registration, &translators.CallInfo{}); err == nil {
			p.asks.repeatAll()
			reply, err = p.heartbeat(request, nil)
		} else if reply != nil { // up to 2.4, a resync is only an order to end
			reply.AMCommand = yarnpb.AMCommand_AM_SHUTDOWN.Enum()
			err = nil
		}
	}
	return reply, err
}

// mustResync tells whether an RM asks the AM to register again. Old releases send a command, and later ones throw.
func mustResync(reply *yarnpb.AllocateResponse, err error) bool {
	if err != nil {
		return yarn.Threw(err, yarn.NotRegisteredException)
	}
	return reply.AMCommand != nil && reply.GetAMCommand() == yarnpb.AMCommand_AM_RESYNC
}

// isOrderToEnd tells whether the RM is done with this attempt. A resync command that is still left counts as that.
func isOrderToEnd(reply *yarnpb.AllocateResponse, err error) bool {
	if err != nil {
		return yarn.Threw(err, yarn.AttemptNotFoundException) || yarn.Threw(err, hrpc.InvalidTokenException)
	}
	return reply.AMCommand != nil
}

// shutDown passes on the RM's order to end. Old AMs understand a command, and later ones an exception. An AM that
// could be of either kind gets the command first, and the exception if it calls again.
func (p *amrmProxy) shutDown(cause error) ([]byte, error) {
	p.log.Warn("the RM no longer knows this attempt", "cause", cause)
	am := p.am.Load().Release()
	if am.Has(schemas.ShutsDownByException) || p.toldToEnd && am.HasField("AllocateResponse", "a_m_command") {
		return nil, &hrpc.Error{
			Class:   yarn.AttemptNotFoundException,
			Message: "yarngate-am: the ResourceManager no longer knows this attempt",
		}
	}
	p.toldToEnd = true
	return yarn.Encode(&yarnpb.AllocateResponse{
		AMCommand:  yarnpb.AMCommand_AM_SHUTDOWN.Enum(),
		ResponseId: new(p.amResponseID),
	}), nil
}

// heartbeat sends the AM's request, with the relay's own asks, releases and blacklist. The AM's asks come last, and
// so win.
func (p *amrmProxy) heartbeat(
	given *yarnpb.AllocateRequest, asks []*yarnpb.ResourceRequest,
) (*yarnpb.AllocateResponse, error) {
	request := proto.CloneOf(given)
	request.ResponseId = &p.rmResponseID
	request.Ask = append(p.asks.repeats(), asks...)
	request.BlacklistRequest = p.nodes.changes()
	request.Release = nil
	for _, r := range p.releasing {
		if !r.sent {
			request.Release = append(request.Release, r.id)
		}
	}
	reply := &yarnpb.AllocateResponse{}
	if err := p.send(p.lifetime, yarn.Allocate, request, reply, &translators.CallInfo{}); err != nil {
		return nil, err
	}
	for _, id := range request.GetRelease() {
		p.releasing[keyOf(id)].sent = true
	}
	p.rmResponseID = reply.GetResponseId()
	p.nodes.noteSent()
	p.asks.noteSent()
	return reply, nil
}

// rewriteAllocate turns the RM's reply into the AM's.
func (p *amrmProxy) rewriteAllocate(reply *yarnpb.AllocateResponse) {
	if token := reply.GetAmRmToken(); token != nil {
		reply.AmRmToken = nil
		p.rollOver(token)
	}
	p.containers.addNodeTokens(reply.GetNmTokens())
	reply.NmTokens = p.inherit(reply.GetContainersFromPreviousAttempts())
	p.filterAllocated(reply)
	p.filterCompleted(reply)
	for _, update := range reply.GetUpdatedContainers() {
		if p.asks.emulates && !p.containers.restoreRequest(update.GetContainer()) {
			p.asks.toAM(update.GetContainer().GetPriority())
		}
		p.adopt([]*yarnpb.Container{update.GetContainer()})
	}
	if p.asks.banded { // until then, even a high priority is the AM's own
		for _, wanted := range reply.GetPreempt().GetContract().GetResource() {
			p.asks.toAM(wanted.GetResource().GetPriority())
		}
	}
	p.containers.toAM(reply.GetPreempt())
	for _, failure := range reply.GetUpdateErrors() {
		p.containers.toAM(failure)
	}
}

// filterAllocated leaves in a reply the new containers that the AM may use. The next heartbeat releases the others.
func (p *amrmProxy) filterAllocated(reply *yarnpb.AllocateResponse) {
	allocated := reply.GetAllocatedContainers()
	reply.AllocatedContainers = nil
	for _, container := range allocated {
		if why := p.asks.claim(container, p.nodes.rejectReason(container.GetNodeId())); why != "" {
			p.log.Info("returned a container", "host", container.GetNodeId().GetHost(), "cause", why)
			p.releasing[keyOf(container.GetId())] = &pendingRelease{id: container.GetId()}
			continue
		}
		reply.AllocatedContainers = append(reply.AllocatedContainers, container)
		reply.NmTokens = append(reply.NmTokens, p.adopt([]*yarnpb.Container{container})...)
	}
}

// filterCompleted leaves in a reply the ends that are news to the AM. It drops those that a new RM reports again,
// and those of containers that were returned without the AM's seeing them.
func (p *amrmProxy) filterCompleted(reply *yarnpb.AllocateResponse) {
	completed := reply.GetCompletedContainerStatuses()
	reply.CompletedContainerStatuses = nil
	for _, status := range completed {
		id := status.GetContainerId()
		released := p.releasing[keyOf(id)] != nil
		delete(p.releasing, keyOf(id))
		node, known := p.containers.end(id)
		if node != nil && !released {
			p.nodes.count(node, -1)
		}
		// The end may be all that the AM ever hears of an earlier attempt's container.
		ofEarlierAttempt := id.GetAppAttemptId().GetAttemptId() != p.attempt.GetAttemptId()
		if node != nil || !known && ofEarlierAttempt {
			p.containers.toAM(status)
			reply.CompletedContainerStatuses = append(reply.CompletedContainerStatuses, status)
		}
	}
}

// finish repeats the call until the RM has stored the outcome, which AMs before 2.2.0 do not know to wait for.
func (p *amrmProxy) finish(body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.FinishApplicationMasterRequest](body)
	if err != nil {
		return nil, p.refusal(err)
	}
	backoff := wait.Backoff{First: 10 * time.Millisecond, Max: time.Second}
	for {
		reply := &yarnpb.FinishApplicationMasterResponse{}
		err := p.send(p.lifetime, yarn.FinishApplicationMaster, request, reply, &translators.CallInfo{})
		if yarn.Threw(err, yarn.NotRegisteredException) {
			_, err = p.registerWithRM(p.registration, &translators.CallInfo{})
		}
		if err != nil || reply.GetIsUnregistered() || !backoff.Wait(p.lifetime) {
			return yarn.Encode(reply), err
		}
	}
}
