package yarn

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Message is the pointer type of a generated message T.
type Message[T any] interface {
	*T
	proto.Message
}

// MaxDepth is how deeply messages may nest. It is the limit of Java's own parser.
const MaxDepth = 100

// Decode parses a message. A missing required field is left for the receiving release to judge.
func Decode[T any, M Message[T]](data []byte) (M, error) {
	message := M(new(T))
	options := proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: MaxDepth}
	if err := options.Unmarshal(data, message); err != nil {
		return nil, fmt.Errorf("malformed %s: %w", message.ProtoReflect().Descriptor().Name(), err)
	}
	return message, nil
}

// Encode serializes a message.
func Encode(message proto.Message) []byte {
	// A partial proto2 message has no way to fail: strings are not checked, and nothing is required.
	data, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(message)
	return data
}

// AllQueuesRequest asks for the whole tree of queues, without their applications.
func AllQueuesRequest() *yarnpb.GetQueueInfoRequest {
	return &yarnpb.GetQueueInfoRequest{
		QueueName:           new("root"),
		IncludeApplications: new(false),
		IncludeChildQueues:  new(true),
		Recursive:           new(true),
	}
}
