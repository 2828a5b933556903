package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// decodeAs parses a message of the newest schema into its generated type.
func decodeAs(declared protoreflect.MessageDescriptor, data []byte) (proto.Message, error) {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(yarnpb.File_yarngate_yarn_proto.Package().Append(protoreflect.Name(schemas.ShortName(declared))))
	if err != nil {
		return nil, err
	}
	message := kind.New().Interface()
	return message, proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: yarn.MaxDepth}.Unmarshal(data, message)
}

// callNode makes a call on an NM. The containers that it names say which NM that is, and so which token opens it.
func (r *relay) callNode(ctx context.Context, to destination, method string, body []byte) ([]byte, error) {
	declared := schemas.Newest().ContainerService().Methods().ByName(protoreflect.Name(method))
	if declared == nil {
		return nil, r.refusal(fmt.Errorf("%s is not a call for a NodeManager", method))
	}
	request, err := decodeAs(declared.Input(), body)
	if err != nil {
		return nil, r.refusal(err)
	}
	containers := r.book.restore(request)
	if len(containers) == 0 {
		return nil, nil
	}
	node := containers[0].GetNodeId()
	if slices.ContainsFunc(containers, func(m mention) bool { return m.Container == nil }) {
		// The AM may ask about any container of its job, such as its own. The NM judges that, if we know which NM it is.
		if to.node == nil || !r.release.BatchesContainers() || method == yarn.StartContainers {
			return nil, r.refusal(errors.New("the call names a container that this AM was not given, or that ended long ago"))
		}
		node = to.node
	}
	if err := r.fitWorkers(request, containers); err != nil {
		return nil, r.refusal(err)
	}

	dialling, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	client, err := r.dial(dialling, to.address, r.release.ContainerService(), r.book.nodeToken(node))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if !r.release.BatchesContainers() && r.cluster().HasMethod(method) {
		body, err = r.oneByOne(ctx, client, method, yarn.Encode(request), containers)
	} else {
		body, err = r.exchange(ctx, client, method, yarn.Encode(request), nil)
	}
	if err != nil {
		return nil, err
	}
	reply, err := decodeAs(declared.Output(), body)
	if err != nil {
		return nil, r.refusal(err)
	}
	r.book.show(reply)
	return yarn.Encode(reply), nil
}

// oneByOne serves a batch on an NM that has none. Replies are joined as they are, since protobuf merges what is concatenated.
func (r *relay) oneByOne(ctx context.Context, client *hrpc.Client, method string, batch []byte, containers []mention) (replies []byte, err error) {
	for i, item := range wire.Repeated(batch, 1) {
		facts := &translators.CallInfo{User: r.user, ContainerID: yarn.Encode(containers[i].GetId()), ContainerSize: yarn.Encode(containers[i].GetResource())}
		reply, err := r.exchange(ctx, client, method, wire.AppendBytes(nil, 1, item), facts)
		if thrown, ok := errors.AsType[*hrpc.Error](err); ok && !thrown.Fatal {
			reply = translators.FailedItem(method, containers[i].GetId(), thrown.Text())
		} else if err != nil {
			return nil, err
		}
		replies = append(replies, reply...)
	}
	return replies, nil
}
