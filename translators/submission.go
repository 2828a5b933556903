package translators

import (
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// This field of an ApplicationSubmissionContext describes the AM by resource requests.
const (
	amRequests       = "am_container_resource_request"
	amRequestsNumber = 17
)

// The fields of a Resource.
const (
	resourceMemory = 1
	resourceVCores = 2
)

// readMinimum and writeMinimum take the field in which an alpha reply has its minimum capability.
func readMinimum(number wire.Number) complete {
	return func(dst, source []byte, info *CallInfo) []byte {
		minimum := wire.Message(source, number)
		memory, _ := wire.Int(minimum, resourceMemory)
		vcores, _ := wire.Int(minimum, resourceVCores)
		info.MinimumMemory = int32(memory)
		info.MinimumVCores = int32(vcores)
		return dst
	}
}

func writeMinimum(number wire.Number) complete {
	return func(dst, _ []byte, info *CallInfo) []byte {
		minimum := wire.AppendInt(nil, resourceMemory, info.MinimumMemory)
		minimum = wire.AppendInt(minimum, resourceVCores, info.MinimumVCores)
		return wire.AppendBytes(dst, number, minimum)
	}
}

func writeUser(number wire.Number) complete {
	return func(dst, _ []byte, info *CallInfo) []byte { return wire.AppendBytes(dst, number, info.User) }
}

func takesOneAMRequest(r *schemas.Release) bool {
	field := fieldOf(r, "ApplicationSubmissionContext", amRequests)
	return field != nil && !field.IsList()
}

// editAMRequest calls edit if a submission describes its AM by resource requests, and not only by a size.
func editAMRequest(message []byte, edit func(*yarnpb.ApplicationSubmissionContext) error) ([]byte, error) {
	if wire.Bytes(message, amRequestsNumber) == nil {
		return message, nil
	}
	submission, err := yarn.Decode[yarnpb.ApplicationSubmissionContext](message)
	if err != nil {
		return nil, err
	}
	if err := edit(submission); err != nil {
		return nil, err
	}
	return yarn.Encode(submission), nil
}

// soleRequest returns the AM's one request. It refuses a request for certain hosts, which older RMs would ignore.
func soleRequest(submission *yarnpb.ApplicationSubmissionContext) (*yarnpb.ResourceRequest, error) {
	requests := submission.GetAmContainerResourceRequest()
	if len(requests) > 1 || requests[0].GetResourceName() != yarn.AnyHost {
		return nil, &UnsupportedError{Feature: "placing the AM on chosen hosts or racks (" + amRequests + ")"}
	}
	return requests[0], nil
}

// amRequestAsSize lets the request win over the plain size, as it does on an RM that reads both.
func amRequestAsSize(message []byte, _ *CallInfo) ([]byte, error) {
	return editAMRequest(message, func(submission *yarnpb.ApplicationSubmissionContext) error {
		request, err := soleRequest(submission)
		if err != nil {
			return err
		}
		if request.GetNodeLabelExpression() != "" {
			return &UnsupportedError{Feature: "ResourceRequest.node_label_expression"}
		}
		submission.Resource = request.GetCapability()
		submission.AmContainerResourceRequest = nil
		return nil
	})
}

// oneAMRequest refuses several requests for a release that has room for one, and whose parser would merge them.
func oneAMRequest(message []byte, _ *CallInfo) ([]byte, error) {
	return editAMRequest(message, func(submission *yarnpb.ApplicationSubmissionContext) error {
		_, err := soleRequest(submission)
		return err
	})
}

// amRequestOnAnyHost makes an old client's one request apply to any host, as the RMs of its release did.
// A later RM would refuse it otherwise.
func amRequestOnAnyHost(message []byte, _ *CallInfo) ([]byte, error) {
	return editAMRequest(message, func(submission *yarnpb.ApplicationSubmissionContext) error {
		if requests := submission.GetAmContainerResourceRequest(); len(requests) == 1 {
			requests[0].ResourceName = new(yarn.AnyHost)
			requests[0].RelaxLocality = new(true)
		}
		return nil
	})
}

// oldReservationID is the field of a ReservationSubmissionResponse that has the id, up to 2.7.
const oldReservationID = 1

func readReservationID(dst, source []byte, info *CallInfo) []byte {
	if id := wire.Message(source, oldReservationID); id != nil {
		info.ReservationID = id
	}
	return dst
}

func writeReservationID(dst, _ []byte, info *CallInfo) []byte {
	if info.ReservationID == nil {
		return dst
	}
	return wire.AppendBytes(dst, oldReservationID, info.ReservationID)
}
