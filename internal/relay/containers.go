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

// A book has the AM's containers, and the real tokens for them and their nodes.
//
// An AM before 2.6 keeps only the low 32 bits of an id, and so loses the RM's epoch. It is sent whole ids all the same,
// since it cannot be told from a later one, and is understood either way. Only when a new RM counts from 1 again,
// and two ids would look alike to it, does a container get an alias.
type book struct {
	password []byte

	mu      sync.Mutex
	byReal  map[containerKey]*entry
	byShown map[containerKey]*entry // under the whole id, and the cut one
	byToken map[string]*entry
	ended   []*entry
	aliases int64
	own     containerKey // the AM's
	nodes   map[nodeKey]*yarnpb.Token
	told    map[nodeKey]bool          // the AM has a stand-in for that token
	opens   map[string]*yarnpb.NodeId // by the identifier of such a stand-in
}

type containerKey struct {
	attempt int32
	number  int64
}

func keyOf(id *yarnpb.ContainerId) containerKey {
	return containerKey{id.GetAppAttemptId().GetAttemptId(), id.GetId()}
}

func (k containerKey) cut() containerKey { return containerKey{k.attempt, int64(int32(k.number))} }

type entry struct {
	*yarnpb.Container // as the RM gave it; it is replaced, never changed
	shown             containerKey
	tokens            []string // the identifiers of its stand-ins
	ended             bool
}

func newBook(password []byte, own containerKey) *book {
	return &book{
		password: password, own: own, byReal: map[containerKey]*entry{}, byShown: map[containerKey]*entry{}, byToken: map[string]*entry{},
		nodes: map[nodeKey]*yarnpb.Token{}, told: map[nodeKey]bool{}, opens: map[string]*yarnpb.NodeId{},
	}
}

// standIn is a token that opens nothing but this relay.
func (b *book) standIn(token *yarnpb.Token) *yarnpb.Token {
	return &yarnpb.Token{Identifier: token.GetIdentifier(), Password: b.password, Kind: new(token.GetKind()), Service: new(token.GetService())}
}

// standInOr invents a token where the cluster gives none, as alphas do. Later AMs start nothing without one.
func (b *book) standInOr(token *yarnpb.Token, kind string, subject proto.Message, node *yarnpb.NodeId) *yarnpb.Token {
	if len(token.GetIdentifier()) == 0 {
		token = &yarnpb.Token{Identifier: yarn.Encode(subject), Kind: &kind, Service: new(fmt.Sprintf("%s:%d", node.GetHost(), node.GetPort()))}
	}
	return b.standIn(token)
}

func (b *book) keepNodeTokens(tokens []*yarnpb.NMToken) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, token := range tokens {
		b.nodes[keyOfNode(token.GetNodeId())] = token.GetToken()
	}
}

func (b *book) nodeToken(node *yarnpb.NodeId) *yarnpb.Token {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.nodes[keyOfNode(node)]
}

func (b *book) nodeOpenedBy(identifier []byte) *yarnpb.NodeId {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.opens[string(identifier)]
}

// admit records a container or its update, and changes it into what the AM is shown. With the first
// container on a node, it returns a stand-in for that node's token.
func (b *book) admit(container *yarnpb.Container, wide bool) (isNew bool, nodeToken *yarnpb.NMToken) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key, node := keyOf(container.GetId()), container.GetNodeId()
	e := b.byReal[key]
	if isNew = e == nil; isNew {
		e = &entry{shown: key}
		if !wide && (b.byShown[key.cut()] != nil || key.cut() == b.own) {
			b.aliases++
			e.shown.number += firstAlias + b.aliases - key.cut().number
		}
		if b.byReal[key], b.byShown[e.shown] = e, e; !wide {
			b.byShown[e.shown.cut()] = e
		}
	}
	e.Container = proto.CloneOf(container)
	container.Id.Id = new(e.shown.number)
	container.ContainerToken = b.standInOr(container.GetContainerToken(), "ContainerToken", e.GetId(), node)
	identifier := string(container.GetContainerToken().GetIdentifier())
	b.byToken[identifier], e.tokens = e, append(e.tokens, identifier)
	if !b.told[keyOfNode(node)] {
		b.told[keyOfNode(node)] = true
		nodeToken = &yarnpb.NMToken{NodeId: node, Token: b.standInOr(b.nodes[keyOfNode(node)], "NMToken", node, node)}
		b.opens[string(nodeToken.GetToken().GetIdentifier())] = node
	}
	return isNew, nodeToken
}

// liveOn returns a container's node, unless it has ended or is not known.
func (b *book) liveOn(id *yarnpb.ContainerId) *yarnpb.NodeId {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.byReal[keyOf(id)]; e != nil && !e.ended {
		return e.GetNodeId()
	}
	return nil
}

// end returns a container's node, unless it had ended before or is not known.
func (b *book) end(id *yarnpb.ContainerId) (node *yarnpb.NodeId, known bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.byReal[keyOf(id)]
	if e == nil || e.ended {
		return nil, e != nil
	}
	if e.ended, b.ended = true, append(b.ended, e); len(b.ended) > maxEnded {
		oldest := b.ended[0]
		b.ended[0], b.ended = nil, b.ended[1:]
		delete(b.byReal, keyOf(oldest.GetId()))
		delete(b.byShown, oldest.shown)
		if b.byShown[oldest.shown.cut()] == oldest {
			delete(b.byShown, oldest.shown.cut())
		}
		for _, identifier := range oldest.tokens {
			delete(b.byToken, identifier)
		}
	}
	return e.GetNodeId(), true
}

// A mention is a container that a request names.
type mention struct {
	*yarnpb.Container // nil if it is not known
	shown             int64
}

// restore puts the real ids and container tokens into a request, and returns its containers in order.
func (b *book) restore(request proto.Message) (mentions []mention) {
	b.mu.Lock()
	defer b.mu.Unlock()
	walk(request.ProtoReflect(), func(found proto.Message) {
		var e *entry
		switch found := found.(type) {
		case *yarnpb.ContainerId:
			if e = b.byShown[keyOf(found)]; e != nil {
				found.Id = e.GetId().Id
			}
		case *yarnpb.Token:
			e = b.byToken[string(found.GetIdentifier())]
			if id, err := yarn.Decode[yarnpb.ContainerId](found.GetIdentifier()); err == nil && found.GetKind() == translators.IDTokenKind {
				e = b.byShown[keyOf(id)]
			}
			if proto.Reset(found); e != nil {
				proto.Merge(found, e.GetContainerToken())
			}
		}
		if mentions = append(mentions, mention{}); e != nil {
			mentions[len(mentions)-1] = mention{e.Container, e.shown.number}
		}
	})
	return mentions
}

// show puts the ids that the AM knows into a reply.
func (b *book) show(reply proto.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	walk(reply.ProtoReflect(), func(found proto.Message) {
		if id, ok := found.(*yarnpb.ContainerId); ok && b.byReal[keyOf(id)] != nil {
			id.Id = new(b.byReal[keyOf(id)].shown.number)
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
