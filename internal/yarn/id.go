package yarn

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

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

// ParseID reads an id as YARN prints it.
func ParseID(text string) (AppID, error) {
	if parts := strings.Split(strings.TrimSpace(text), "_"); len(parts) == 3 && parts[0] == "application" {
		timestamp, badTimestamp := strconv.ParseInt(parts[1], 10, 64)
		number, badNumber := strconv.ParseInt(parts[2], 10, 32)
		if badTimestamp == nil && badNumber == nil {
			return AppID{timestamp, int32(number)}, nil
		}
	}
	return AppID{}, fmt.Errorf("%.100q is not an application id such as application_1700000000000_0001", text)
}

// ReservationName spells a reservation's id as YARN prints it.
func ReservationName(id *yarnpb.ReservationId) string {
	return fmt.Sprintf("reservation_%d_%04d", id.GetClusterTimestamp(), id.GetId())
}
