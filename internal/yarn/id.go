package yarn

import (
	"cmp"
	"fmt"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// An AppID names an application.
type AppID struct {
	Timestamp int64
	Number    int32
}

// IDOf converts a typed id.
func IDOf(id *yarnpb.ApplicationId) AppID { return AppID{id.GetClusterTimestamp(), id.GetId()} }

// ReadID reads the ApplicationId at a path of fields in message.
func ReadID(message []byte, path ...wire.Number) (id AppID, found bool) {
	encoded := wire.Message(message, path...)
	number, _ := wire.Int(encoded, 1)
	timestamp, _ := wire.Int(encoded, 2)
	return AppID{int64(timestamp), int32(number)}, encoded != nil
}

// Proto converts to a typed id.
func (id AppID) Proto() *yarnpb.ApplicationId {
	return &yarnpb.ApplicationId{Id: &id.Number, ClusterTimestamp: &id.Timestamp}
}

func (id AppID) String() string { return fmt.Sprintf("application_%d_%04d", id.Timestamp, id.Number) }

// Compare orders ids as YARN does.
func (id AppID) Compare(other AppID) int {
	return cmp.Or(cmp.Compare(id.Timestamp, other.Timestamp), cmp.Compare(id.Number, other.Number))
}

// Ended tells whether an application in this state will never run again.
func Ended(state yarnpb.YarnApplicationState) bool {
	return state == yarnpb.YarnApplicationState_FINISHED ||
		state == yarnpb.YarnApplicationState_FAILED ||
		state == yarnpb.YarnApplicationState_KILLED
}
