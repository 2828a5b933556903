package translators

import (
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const amRequests = "am_container_resource_request"

// readMinimum and writeMinimum take the field in which an alpha reply has its minimum capability.
func readMinimum(number wire.Number) complete {
	return func(dst, source []byte, facts *CallInfo) []byte {
		minimum := wire.Message(source, number)
		memory, _ := wire.Int(minimum, 1)
		vcores, _ := wire.Int(minimum, 2)
		facts.MinimumMemory, facts.MinimumVCores = int32(memory), int32(vcores)
		return dst
	}
}

func writeMinimum(number wire.Number) complete {
	return func(dst, _ []byte, facts *CallInfo) []byte {
		return wire.AppendBytes(dst, number, wire.AppendInt(wire.AppendInt(nil, 1, facts.MinimumMemory), 2, facts.MinimumVCores))
	}
}

func writeUser(number wire.Number) complete {
	return func(dst, _ []byte, facts *CallInfo) []byte { return wire.AppendBytes(dst, number, facts.User) }
}

func takesOneAMRequest(r *schemas.Release) bool {
	field := fieldOf(r, "ApplicationSubmissionContext", amRequests)
	return field != nil && !field.IsList()
}

// editAMRequest calls edit if a submission describes its AM by resource requests, and not only by a size.
func editAMRequest(message []byte, edit func(*yarnpb.ApplicationSubmissionContext) error) ([]byte, error) {
	if wire.Bytes(message, 17) == nil {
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

// soleRequest refuses a wish for certain hosts, which older RMs accept and ignore.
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
		submission.Resource, submission.AmContainerResourceRequest = request.GetCapability(), nil
		return nil
	})
}

// oneAMRequest guards the releases that would merge several requests into one.
func oneAMRequest(message []byte, _ *CallInfo) ([]byte, error) {
	return editAMRequest(message, func(submission *yarnpb.ApplicationSubmissionContext) error {
		_, err := soleRequest(submission)
		return err
	})
}

// amRequestOnAnyHost does what the RMs of those releases did to the one request. Later ones refuse it otherwise.
func amRequestOnAnyHost(message []byte, _ *CallInfo) ([]byte, error) {
	return editAMRequest(message, func(submission *yarnpb.ApplicationSubmissionContext) error {
		if requests := submission.GetAmContainerResourceRequest(); len(requests) == 1 {
			requests[0].ResourceName, requests[0].RelaxLocality = new(yarn.AnyHost), new(true)
		}
		return nil
	})
}

func readReservationID(dst, source []byte, facts *CallInfo) []byte {
	if id := wire.Message(source, 1); id != nil {
		facts.ReservationID = id
	}
	return dst
}

func writeReservationID(dst, _ []byte, facts *CallInfo) []byte {
	if facts.ReservationID == nil {
		return dst
	}
	return wire.AppendBytes(dst, 1, facts.ReservationID)
}
