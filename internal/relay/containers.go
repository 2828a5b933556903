package relay

import (
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	// maxEnded is how many ended containers are remembered. AMs stop and ask about them for a moment after their end.
	maxEnded = 2000
	// firstAlias is far above the numbers that an RM gives.
	firstAlias = 1 << 30
)

// A containerTable has the AM's containers, and the real tokens for them and their nodes. The AM itself is given
// only local tokens, which have the real identifiers and the relay's password.
//
// An AM before 2.6 keeps only the low 32 bits of a container's id, and so loses the RM's epoch. It is sent whole ids
// all the same, since it cannot be told from a later AM, and the table knows each container by both forms. A container
// gets an alias only when a new RM counts from 1 again, and two ids would look alike to such an AM.
type containerTable struct {
	password    []byte
	amContainer containerKey

	mu       sync.Mutex
	byRealID map[containerKey]*containerEntry
	byAMID   map[containerKey]*containerEntry // under the id that the AM was sent, with its epoch and without
	byToken  map[string]*containerEntry       // by the identifier of a local token
	ended    []*containerEntry                // oldest first
	aliases  int64                            // how many have been given

	nodeTokens    map[nodeKey]*yarnpb.Token // the real ones
	nodeTokenSent map[nodeKey]bool          // the AM has a local token for the node
	nodeByToken   map[string]*yarnpb.NodeId // by the identifier of that token
}

type containerKey struct {
	attempt int32
	number  int64
}

func keyOf(id *yarnpb.ContainerId) containerKey {
	return containerKey{id.GetAppAttemptId().GetAttemptId(), id.GetId()}
}

// withoutEpoch is what an AM before 2.6 keeps of the id.
func (k containerKey) withoutEpoch() containerKey {
	return containerKey{k.attempt, int64(int32(k.number))}
}

type containerEntry struct {
	*yarnpb.Container // as the RM gave it, but with the AM's priority and request id; it is replaced, never changed

	amVisibleID containerKey // the real id, or an alias
	tokens      []string     // the identifiers of its local tokens
	ended       bool
}

func newContainerTable(password []byte, amContainer containerKey) *containerTable {
	return &containerTable{
		password:      password,
		amContainer:   amContainer,
		byRealID:      map[containerKey]*containerEntry{},
		byAMID:        map[containerKey]*containerEntry{},
		byToken:       map[string]*containerEntry{},
		nodeTokens:    map[nodeKey]*yarnpb.Token{},
		nodeTokenSent: map[nodeKey]bool{},
		nodeByToken:   map[string]*yarnpb.NodeId{},
	}
}

// localToken returns a copy of a token that only this relay accepts.
func (t *containerTable) localToken(token *yarnpb.Token) *yarnpb.Token {
	return &yarnpb.Token{
		Identifier: token.GetIdentifier(),
		Password:   t.password,
		Kind:       new(token.GetKind()),
		Service:    new(token.GetService()),
	}
}

// localTokenOrNew makes up a token where the cluster gives none, as alphas do. Later AMs start nothing without one.
func (t *containerTable) localTokenOrNew(
	token *yarnpb.Token, kind string, subject proto.Message, node *yarnpb.NodeId,
) *yarnpb.Token {
	if len(token.GetIdentifier()) == 0 {
		service := fmt.Sprintf("%s:%d", node.GetHost(), node.GetPort())
		token = &yarnpb.Token{Identifier: yarn.Encode(subject), Kind: &kind, Service: &service}
	}
	return t.localToken(token)
}

func (t *containerTable) addNodeTokens(tokens []*yarnpb.NMToken) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, token := range tokens {
		t.nodeTokens[keyOfNode(token.GetNodeId())] = token.GetToken()
	}
}

// nodeToken returns the real token for a node, or nil.
func (t *containerTable) nodeToken(node *yarnpb.NodeId) *yarnpb.Token {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nodeTokens[keyOfNode(node)]
}

// nodeOfToken returns the node that a local token is for, or nil.
func (t *containerTable) nodeOfToken(identifier []byte) *yarnpb.NodeId {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.nodeByToken[string(identifier)]
}

// add records a container or its update, and changes its id and its token into those that the AM is sent.
// With the first container on a node, it returns a local token for that node.
func (t *containerTable) add(container *yarnpb.Container, supportsEpochs bool) (isNew bool, _ *yarnpb.NMToken) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := keyOf(container.GetId())
	node := container.GetNodeId()
	e, known := t.byRealID[key]
	if !known {
		e = t.newEntry(key, supportsEpochs)
	}
	e.Container = proto.CloneOf(container)
	container.Id.Id = new(e.amVisibleID.number)
	container.ContainerToken = t.localTokenOrNew(container.GetContainerToken(), "ContainerToken", e.GetId(), node)
	identifier := string(container.GetContainerToken().GetIdentifier())
	t.byToken[identifier] = e
	e.tokens = append(e.tokens, identifier)

	if t.nodeTokenSent[keyOfNode(node)] {
		return !known, nil
	}
	t.nodeTokenSent[keyOfNode(node)] = true
	token := t.localTokenOrNew(t.nodeTokens[keyOfNode(node)], "NMToken", node, node)
	t.nodeByToken[string(token.GetIdentifier())] = node
	return !known, &yarnpb.NMToken{NodeId: node, Token: token}
}

// newEntry enters a container, under an alias if the AM could take it for another. The caller has the lock.
func (t *containerTable) newEntry(key containerKey, supportsEpochs bool) *containerEntry {
	e := &containerEntry{amVisibleID: key}
	short := key.withoutEpoch()
	if !supportsEpochs && (t.byAMID[short] != nil || short == t.amContainer) {
		t.aliases++
		epochBits := key.number - short.number
		e.amVisibleID.number = epochBits + firstAlias + t.aliases
	}
	t.byRealID[key] = e
	t.byAMID[e.amVisibleID] = e
	if !supportsEpochs {
		t.byAMID[e.amVisibleID.withoutEpoch()] = e
	}
	return e
}

// restoreRequest gives an updated container the priority and the request id that the AM first got it with, since its
// request may be long forgotten. It returns false if the container is not known.
func (t *containerTable) restoreRequest(container *yarnpb.Container) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.byRealID[keyOf(container.GetId())]
	if e == nil {
		return false
	}
	container.Priority = proto.CloneOf(e.GetPriority())
	container.AllocationRequestId = e.AllocationRequestId
	return true
}

// liveNode returns a container's node, or nil if the container has ended or is not known.
func (t *containerTable) liveNode(id *yarnpb.ContainerId) *yarnpb.NodeId {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.byRealID[keyOf(id)]; e != nil && !e.ended {
		return e.GetNodeId()
	}
	return nil
}

// end marks a container as ended. It returns its node, or nil if it had ended before or is not known.
func (t *containerTable) end(id *yarnpb.ContainerId) (node *yarnpb.NodeId, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.byRealID[keyOf(id)]
	if e == nil || e.ended {
		return nil, e != nil
	}
	e.ended = true
	t.ended = append(t.ended, e)
	if len(t.ended) > maxEnded {
		t.forgetOldestEnded()
	}
	return e.GetNodeId(), true
}

// forgetOldestEnded is called with the lock.
func (t *containerTable) forgetOldestEnded() {
	oldest := t.ended[0]
	t.ended[0] = nil
	t.ended = t.ended[1:]
	delete(t.byRealID, keyOf(oldest.GetId()))
	delete(t.byAMID, oldest.amVisibleID)
	if short := oldest.amVisibleID.withoutEpoch(); t.byAMID[short] == oldest {
		delete(t.byAMID, short)
	}
	for _, identifier := range oldest.tokens {
		delete(t.byToken, identifier)
	}
}

// A containerRef is a container that a request names, by its id or by its token.
type containerRef struct {
	*yarnpb.Container // nil if it is not known

	amVisibleID int64
}

// toCluster puts the real ids and container tokens into an AM's request, and returns its containers in order.
// A token that is not known is emptied, so that the relay's password never reaches the cluster.
func (t *containerTable) toCluster(request proto.Message) (refs []containerRef) {
	t.mu.Lock()
	defer t.mu.Unlock()
	walk(request.ProtoReflect(), func(found proto.Message) {
		var e *containerEntry
		switch found := found.(type) {
		case *yarnpb.ContainerId:
			if e = t.byAMID[keyOf(found)]; e != nil {
				found.Id = e.GetId().Id
			}
		case *yarnpb.Token:
			e = t.entryOfToken(found)
			proto.Reset(found)
			if e != nil {
				proto.Merge(found, e.GetContainerToken())
			}
		}
		var ref containerRef
		if e != nil {
			ref = containerRef{e.Container, e.amVisibleID.number}
		}
		refs = append(refs, ref)
	})
	return refs
}

// entryOfToken is called with the lock. An alpha AM sends no token, so its adapter makes one from the container's id.
func (t *containerTable) entryOfToken(token *yarnpb.Token) *containerEntry {
	if token.GetKind() == translators.IDTokenKind {
		if id, err := yarn.Decode[yarnpb.ContainerId](token.GetIdentifier()); err == nil {
			return t.byAMID[keyOf(id)]
		}
	}
	return t.byToken[string(token.GetIdentifier())]
}

// toAM puts the ids that the AM knows into a reply.
func (t *containerTable) toAM(reply proto.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	walk(reply.ProtoReflect(), func(found proto.Message) {
		if id, ok := found.(*yarnpb.ContainerId); ok && t.byRealID[keyOf(id)] != nil {
			id.Id = new(t.byRealID[keyOf(id)].amVisibleID.number)
		}
	})
}

// walk visits every container id and token in a message. Items of a list come in their order.
func walk(message protoreflect.Message, visit func(proto.Message)) {
	switch message.Interface().(type) {
	case *yarnpb.ContainerId, *yarnpb.Token:
		visit(message.Interface())
		return
	}
	for field, value := range message.Range {
		if field.Message() != nil && !field.IsList() {
			walk(value.Message(), visit)
		} else if field.Message() != nil {
			for i := range value.List().Len() {
				walk(value.List().Get(i).Message(), visit)
			}
		}
	}
}
