// Package translators converts the messages of YARN's protocols between any release and the newest schema.
// It does no I/O. Messages stay serialized throughout, and those that need no change are not copied.
//
// To read a message is to translate it up, from a peer's release to the newest schema. To write one is to translate
// it down. An [Adapter] plans both from the two schemas (plan.go), with a table of their differences (differences.go)
// and rules for what no table can express (rules.go). It then runs those plans on the bytes (rewrite.go).
//
// It is no API: it serves yarngate's own programs, and any of its names may change in any release.
package translators

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// ErrUnknownMethod reports a method that the adapter's releases do not share with the newest schema.
var ErrUnknownMethod = errors.New("unknown method")

// An Adapter translates for a peer that runs one of a range of releases. Peers seldom say which, so it reads
// all that the latest of them could send, and writes only what the oldest would understand.
// Method names are those of the newest schema, except where they are said to be the peer's.
// An adapter is never changed once it is planned, and is safe for concurrent use.
type Adapter struct {
	releases    []*schemas.Release // oldest first
	alpha       bool
	future      bool // the peer is newer than any schema
	methods     map[string]*method
	byPeerName  map[string]*method
	differences map[difference]class // those that planning met
	later       func() *Adapter      // the adapter without the oldest release
}

type method struct {
	name      string
	peerName  string
	newest    protoreflect.MethodDescriptor
	input     protoreflect.MessageDescriptor // in the latest release
	oldest    protoreflect.MethodDescriptor  // nil if the oldest release lacks the method
	single    bool                           // the peer has one container where the newest schema has a batch
	maxFields int                            // in a request that is read

	readRequest, writeRequest, readReply, writeReply *plan
}

// A service picks one of a release's protocols.
type service func(*schemas.Release) protoreflect.ServiceDescriptor

// New plans an adapter for the client protocol, for releases of one family, given oldest first.
func New(releases ...*schemas.Release) *Adapter {
	return newAdapter(releases, false, (*schemas.Release).ClientService)
}

// NewMaster is [New] for the two protocols of an AM: that to its RM, and that to NodeManagers.
// For a release that takes one container to a call, a batch that is written must have exactly one.
func NewMaster(releases ...*schemas.Release) *Adapter {
	return newAdapter(releases, false, (*schemas.Release).MasterService, (*schemas.Release).ContainerService)
}

// Future plans an adapter for a peer that is newer than any schema, and so is trusted with unknown fields.
func Future() *Adapter {
	return newAdapter([]*schemas.Release{schemas.Newest()}, true, (*schemas.Release).ClientService)
}

func newAdapter(releases []*schemas.Release, future bool, services ...service) *Adapter {
	a := &Adapter{
		releases:    releases,
		alpha:       releases[0].Alpha(),
		future:      future,
		methods:     map[string]*method{},
		byPeerName:  map[string]*method{},
		differences: map[difference]class{},
		later:       sync.OnceValue(func() *Adapter { return newAdapter(releases[1:], false, services...) }),
	}
	requests := a.newPlanners(planner{request: true})
	submissions := a.newPlanners(planner{request: true, submission: true})
	replies := a.newPlanners(planner{})
	for serviceOf, newest := range methodsOf(services) {
		if newest.Name() == yarn.SubmitApplication {
			a.planMethod(serviceOf, newest, submissions, replies)
		} else {
			a.planMethod(serviceOf, newest, requests, replies)
		}
	}
	for _, both := range []planners{requests, submissions, replies} {
		both.read.finish()
		both.write.finish()
	}
	return a
}

// planMethod adds a method of the newest schema, unless none of the adapter's releases has it.
func (a *Adapter) planMethod(serviceOf service, newest protoreflect.MethodDescriptor, requests, replies planners) {
	name := string(newest.Name())
	oldest := findMethod(serviceOf(a.oldest()), newest)
	if oldest == nil {
		a.classOf(addedMethod, name)
	}
	peer := findMethod(serviceOf(a.latest()), newest)
	if peer == nil {
		return
	}
	m := &method{
		name:      name,
		peerName:  string(peer.Name()),
		newest:    newest,
		input:     peer.Input(),
		oldest:    oldest,
		single:    a.alpha && newest.Parent() == schemas.Newest().ContainerService(),
		maxFields: maxFields,
	}
	if newest.Parent() != schemas.Newest().ClientService() {
		m.maxFields = math.MaxInt // an AM's asks grow with its cluster, and it can harm only its own relay
	}
	input := newest.Input()
	if m.startsOneContainer() { // the peer's request corresponds to an item of the batch
		input = input.Fields().Get(0).Message()
	}
	m.readRequest = requests.read.message(input, peer.Input())
	m.writeRequest = requests.write.message(input, peer.Input())
	m.readReply = replies.read.message(newest.Output(), peer.Output())
	m.writeReply = replies.write.message(newest.Output(), peer.Output())
	a.methods[m.name] = m
	a.byPeerName[m.peerName] = m
}

func (m *method) startsOneContainer() bool { return m.single && m.name == yarn.StartContainers }

// methodsOf yields each method that the services have in the newest schema, with its service.
func methodsOf(services []service) iter.Seq2[service, protoreflect.MethodDescriptor] {
	return func(yield func(service, protoreflect.MethodDescriptor) bool) {
		for _, serviceOf := range services {
			methods := serviceOf(schemas.Newest()).Methods()
			for i := range methods.Len() {
				if !yield(serviceOf, methods.Get(i)) {
					return
				}
			}
		}
	}
}

// findMethod finds a method of the newest schema in another release's service, by its name or its former one.
func findMethod(in protoreflect.ServiceDescriptor, newest protoreflect.MethodDescriptor) protoreflect.MethodDescriptor {
	methods := in.Methods()
	if found := methods.ByName(newest.Name()); found != nil {
		return found
	}
	return methods.ByName(protoreflect.Name(formerNames[string(newest.Name())]))
}

func (a *Adapter) oldest() *schemas.Release { return a.releases[0] }
func (a *Adapter) latest() *schemas.Release { return a.releases[len(a.releases)-1] }

// Release returns the oldest release that the peer could be.
func (a *Adapter) Release() *schemas.Release { return a.oldest() }

// MethodName returns the newest schema's name for one of the peer's methods, or "".
func (a *Adapter) MethodName(peerName string) string {
	if m := a.byPeerName[peerName]; m != nil {
		return m.name
	}
	return ""
}

// HasMethod tells whether the peer is sure to have a method.
func (a *Adapter) HasMethod(name string) bool {
	m := a.methods[name]
	return m != nil && m.oldest != nil
}

// ReadRequest translates a client's request, given under the peer's name for the method.
// It also returns the adapter for those releases that could have sent it, which should write the reply.
func (a *Adapter) ReadRequest(peerName string, body []byte) (name string, request []byte, sender *Adapter, err error) {
	m := a.byPeerName[peerName]
	if m == nil {
		return "", nil, a, ErrUnknownMethod
	}
	// Leave out the oldest release for as long as it could not have written this request.
	sender = a
	for {
		oldestCould, err := m.inspectRequest(body)
		if err != nil {
			return m.name, nil, sender, fmt.Errorf("the %s request cannot be read: %w", peerName, err)
		}
		if oldestCould || len(sender.releases) == 1 {
			break
		}
		sender = sender.later()
		m = sender.byPeerName[peerName]
	}
	request, err = m.readRequest.run(body, nil)
	if m.startsOneContainer() {
		request = batchOfStart(request, body)
	}
	return m.name, request, sender, err
}

// WriteReply translates a reply for a client. For one that knows no batches, a failed item is a [*ContainerError].
func (a *Adapter) WriteReply(name string, reply []byte, info *CallInfo) ([]byte, error) {
	m := a.methods[name]
	if m == nil {
		return nil, ErrUnknownMethod
	}
	if m.single {
		if err := soleFailure(name, reply); err != nil {
			return nil, err
		}
	}
	return m.writeReply.run(reply, info)
}

// WriteRequest translates a request for a cluster. It fails with an [*UnsupportedError]
// where the cluster lacks the method, or would ignore part of what is asked.
func (a *Adapter) WriteRequest(name string, request []byte, info *CallInfo) (peerName string, body []byte, err error) {
	if !a.HasMethod(name) {
		return "", nil, &UnsupportedError{Feature: "the method " + name}
	}
	m := a.methods[name]
	if m.single {
		if request, err = soleItem(name, request); err != nil {
			return "", nil, err
		}
	}
	body, err = m.writeRequest.run(request, info)
	return m.peerName, body, err
}

// ReadReply translates a cluster's reply.
func (a *Adapter) ReadReply(name string, body []byte, info *CallInfo) ([]byte, error) {
	m := a.methods[name]
	if m == nil {
		return nil, ErrUnknownMethod
	}
	return m.readReply.run(body, info)
}
