// Package translators converts the messages of YARN's protocols between any release and the newest schema.
// It does no I/O. Messages stay serialized throughout, and those that need no change are not copied.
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

// An Adapter translates for a peer that is one of a run of releases. Peers seldom say which, so it reads
// all that the latest of them could send, and writes only what the oldest would understand.
// Method names are those of the newest schema, except where they are said to be the peer's.
type Adapter struct {
	releases    []*schemas.Release
	alpha       bool
	future      bool
	methods     map[string]*method
	byPeerName  map[string]*method
	differences map[difference]class
	later       func() *Adapter // the adapter without the oldest release
}

type method struct {
	name      string
	peerName  string
	newest    protoreflect.MethodDescriptor
	input     protoreflect.MessageDescriptor // in the latest release
	oldest    protoreflect.MethodDescriptor  // nil if the oldest release lacks the method
	single    bool                           // the peer has one container where the newest schema has a batch
	maxFields int

	readRequest, writeRequest, readReply, writeReply *plan
}

// A service picks one of a release's protocols.
type service func(*schemas.Release) protoreflect.ServiceDescriptor

// New plans an adapter for the client protocol, for releases of one family, given oldest first.
func New(releases ...*schemas.Release) *Adapter {
	return newAdapter(releases, false, (*schemas.Release).ClientService)
}

// NewMaster is [New] for the two protocols of an AM: that to its RM, and that to NodeManagers.
// Where a release takes one container to a call, so must a request that is written for it.
func NewMaster(releases ...*schemas.Release) *Adapter {
	return newAdapter(releases, false, (*schemas.Release).MasterService, (*schemas.Release).ContainerService)
}

// Future plans an adapter for a peer that is newer than any schema, and so is trusted with unknown fields.
func Future() *Adapter {
	return newAdapter([]*schemas.Release{schemas.Newest()}, true, (*schemas.Release).ClientService)
}

func newAdapter(releases []*schemas.Release, future bool, services ...service) *Adapter {
	a := &Adapter{
		releases: releases, alpha: releases[0].Alpha(), future: future,
		methods: map[string]*method{}, byPeerName: map[string]*method{}, differences: map[difference]class{},
		later: sync.OnceValue(func() *Adapter { return newAdapter(releases[1:], false, services...) }),
	}
	readRequest, writeRequest := a.newPlanner(false, true, false), a.newPlanner(true, true, false)
	readSubmission, writeSubmission := a.newPlanner(false, true, true), a.newPlanner(true, true, true)
	readReply, writeReply := a.newPlanner(false, false, false), a.newPlanner(true, false, false)

	for of, newest := range methodsOf(services) {
		m := &method{name: string(newest.Name()), newest: newest, oldest: findMethod(of(a.oldest()), newest)}
		if m.oldest == nil {
			a.classOf(addedMethod, m.name)
		}
		peer := findMethod(of(releases[len(releases)-1]), newest)
		if peer == nil {
			continue
		}
		if m.maxFields = maxFields; newest.Parent() != schemas.Newest().ClientService() {
			m.maxFields = math.MaxInt // an AM's asks grow with its cluster, and it can harm only its own relay
		}
		read, write := readRequest, writeRequest
		if m.name == yarn.SubmitApplication {
			read, write = readSubmission, writeSubmission
		}
		m.peerName, m.input = string(peer.Name()), peer.Input()
		input := newest.Input()
		if m.single = a.alpha && newest.Parent().Name() == schemas.Newest().ContainerService().Name(); m.single && m.name == yarn.StartContainers {
			input = input.Fields().Get(0).Message()
		}
		m.readRequest, m.writeRequest = read.message(input, peer.Input()), write.message(input, peer.Input())
		m.readReply, m.writeReply = readReply.message(newest.Output(), peer.Output()), writeReply.message(newest.Output(), peer.Output())
		a.methods[m.name], a.byPeerName[m.peerName] = m, m
	}
	for _, p := range []*planner{readRequest, writeRequest, readSubmission, writeSubmission, readReply, writeReply} {
		p.settle()
	}
	return a
}

func methodsOf(services []service) iter.Seq2[service, protoreflect.MethodDescriptor] {
	return func(yield func(service, protoreflect.MethodDescriptor) bool) {
		for _, of := range services {
			for all, i := of(schemas.Newest()).Methods(), 0; i < all.Len(); i++ {
				if !yield(of, all.Get(i)) {
					return
				}
			}
		}
	}
}

func findMethod(in protoreflect.ServiceDescriptor, newest protoreflect.MethodDescriptor) protoreflect.MethodDescriptor {
	methods := in.Methods()
	if found := methods.ByName(newest.Name()); found != nil {
		return found
	}
	return methods.ByName(protoreflect.Name(formerNames[string(newest.Name())]))
}

func (a *Adapter) oldest() *schemas.Release { return a.releases[0] }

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
	for {
		var oldest protoreflect.MessageDescriptor
		if m.oldest != nil {
			oldest = m.oldest.Input()
		}
		fieldsLeft := m.maxFields
		fits, err := inspect(body, m.input, oldest, 0, &fieldsLeft)
		if err != nil {
			return m.name, nil, a, fmt.Errorf("the %s request cannot be read: %w", peerName, err)
		}
		if fits || len(a.releases) == 1 {
			break
		}
		a = a.later()
		m = a.byPeerName[peerName]
	}
	if request, err = m.readRequest.run(body, nil); m.single && m.name == yarn.StartContainers {
		request = batchOfStart(request, body)
	}
	return m.name, request, a, err
}

// WriteReply translates a reply for a client. For one that knows no batches, a failed item is a [*ContainerError].
func (a *Adapter) WriteReply(name string, reply []byte, facts *CallInfo) ([]byte, error) {
	m := a.methods[name]
	if m == nil {
		return nil, ErrUnknownMethod
	}
	if m.single {
		if err := soleFailure(name, reply); err != nil {
			return nil, err
		}
	}
	return m.writeReply.run(reply, facts)
}

// WriteRequest translates a request for a cluster. It fails with an [*UnsupportedError]
// where the cluster lacks the method, or would ignore part of what is asked.
func (a *Adapter) WriteRequest(name string, request []byte, facts *CallInfo) (peerName string, body []byte, err error) {
	if !a.HasMethod(name) {
		return "", nil, &UnsupportedError{Feature: "the method " + name}
	}
	m := a.methods[name]
	if m.single {
		if request, err = soleItem(name, request); err != nil {
			return "", nil, err
		}
	}
	body, err = m.writeRequest.run(request, facts)
	return m.peerName, body, err
}

// ReadReply translates a cluster's reply.
func (a *Adapter) ReadReply(name string, body []byte, facts *CallInfo) ([]byte, error) {
	m := a.methods[name]
	if m == nil {
		return nil, ErrUnknownMethod
	}
	return m.readReply.run(body, facts)
}
