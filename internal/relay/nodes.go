package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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

// nodeDialTimeout is how long an NM may take to accept a connection.
const nodeDialTimeout = 20 * time.Second

// decodeAs parses a message of the newest schema into its generated type.
func decodeAs(declared protoreflect.MessageDescriptor, data []byte) (proto.Message, error) {
	name := yarnpb.File_yarngate_yarn_proto.Package().Append(protoreflect.Name(schemas.ShortName(declared)))
	kind, err := protoregistry.GlobalTypes.FindMessageByName(name)
	if err != nil {
		return nil, err
	}
	message := kind.New().Interface()
	return message, proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: yarn.MaxDepth}.Unmarshal(data, message)
}

// callNode makes a call on an NM. The containers that the call names say which NM that is, and so which token it takes.
func (r *relay) callNode(ctx context.Context, to destination, method string, body []byte) ([]byte, error) {
	declared := schemas.Newest().ContainerService().Methods().ByName(protoreflect.Name(method))
	if declared == nil {
		return nil, r.refusal(fmt.Errorf("%s is not a call for a NodeManager", method))
	}
	request, err := decodeAs(declared.Input(), body)
	if err != nil {
		return nil, r.refusal(err)
	}
	containers := r.containers.toCluster(request)
	if len(containers) == 0 {
		return nil, nil
	}
	node := containers[0].GetNodeId()
	if slices.ContainsFunc(containers, func(ref containerRef) bool { return ref.Container == nil }) {
		// The AM may ask about any container of its job, such as its own. If the AM's token says which NM is meant,
		// that NM decides whether to answer.
		if to.node == nil || !r.release.BatchesContainers() || method == yarn.StartContainers {
			err := errors.New("the call names a container that this AM was not given, or that ended long ago")
			return nil, r.refusal(err)
		}
		node = to.node
	}
	if err := r.prepareWorkers(request, containers); err != nil {
		return nil, r.refusal(err)
	}

	dialling, cancel := context.WithTimeout(ctx, nodeDialTimeout)
	defer cancel()
	client, err := r.dial(dialling, to.address, r.release.ContainerService(), r.containers.nodeToken(node))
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
	r.containers.toAM(reply)
	return yarn.Encode(reply), nil
}

// oneByOne serves a batch on an NM that takes one container a call. The replies are concatenated, which in protobuf
// merges them.
func (r *relay) oneByOne(
	ctx context.Context, client *hrpc.Client, method string, batch []byte, containers []containerRef,
) (replies []byte, err error) {
	for i, item := range wire.Repeated(batch, 1) {
		info := &translators.CallInfo{
			User:          r.user,
			ContainerID:   yarn.Encode(containers[i].GetId()),
			ContainerSize: yarn.Encode(containers[i].GetResource()),
		}
		reply, err := r.exchange(ctx, client, method, wire.AppendBytes(nil, 1, item), info)
		if thrown, ok := errors.AsType[*hrpc.Error](err); ok && !thrown.Fatal {
			reply = translators.FailedItem(method, containers[i].GetId(), thrown.Text())
		} else if err != nil {
			return nil, err
		}
		replies = append(replies, reply...)
	}
	return replies, nil
}
