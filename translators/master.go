package translators

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// writeAttempt names the AM's attempt in a request to an alpha RM. Later RMs take it from the AM's token.
func writeAttempt(dst, _ []byte, info *CallInfo) []byte {
	const attemptID = 1
	return wire.AppendBytes(dst, attemptID, info.AttemptID)
}

// fillResourceTypes gives an AM from 3.x the two built-in types, without which it cannot index a Resource.
func fillResourceTypes(dst, source []byte, _ *CallInfo) []byte {
	const resourceTypes = 9
	if wire.Bytes(source, resourceTypes) != nil {
		return dst
	}
	return append(dst, yarn.Encode(&yarnpb.RegisterApplicationMasterResponse{ResourceTypes: yarn.BuiltInTypes()})...)
}

// An AllocateResponse has a command for the AM. The alphas have a reboot flag instead, in a nested message.
// It stands for both of the later commands, and their AMs take it as the order to end.
const (
	amCommand       = 1
	alphaAMResponse = 1
	alphaReboot     = 1
)

func readReboot(dst, source []byte, _ *CallInfo) []byte {
	if reboot, _ := wire.Int(wire.Message(source, alphaAMResponse), alphaReboot); reboot != 0 {
		return wire.AppendInt(dst, amCommand, yarnpb.AMCommand_AM_SHUTDOWN)
	}
	return dst
}

func writeReboot(dst, source []byte, _ *CallInfo) []byte {
	command, _ := wire.Int(source, amCommand)
	response := wire.AppendInt(nil, alphaReboot, protowire.EncodeBool(command != 0))
	return wire.AppendBytes(dst, alphaAMResponse, response)
}

// fillUnregistered says that the AM is unregistered. A later AM would call again until it is told so.
func fillUnregistered(dst, _ []byte, _ *CallInfo) []byte {
	const isUnregistered = 1
	return wire.AppendInt(dst, isUnregistered, 1)
}

// writeContainerState gives what an alpha RM says of every container that it has just allocated.
func writeContainerState(dst, source []byte, _ *CallInfo) []byte {
	const id, alphaState, alphaStatus = 1, 6, 8 // of a Container
	const statusID, statusState = 1, 2          // of a ContainerStatus
	status := wire.AppendBytes(nil, statusID, wire.Message(source, id))
	status = wire.AppendInt(status, statusState, yarnpb.ContainerState_C_NEW)
	dst = wire.AppendInt(dst, alphaState, yarnpb.ContainerState_C_NEW)
	return wire.AppendBytes(dst, alphaStatus, status)
}

// An alpha ContainerLaunchContext names its container and that container's size.
const (
	alphaContainerID   = 1
	alphaContainerSize = 3
)

func writeContainer(dst, _ []byte, info *CallInfo) []byte {
	if info.ContainerID == nil { // the context is that of a submission
		return dst
	}
	dst = wire.AppendBytes(dst, alphaContainerID, info.ContainerID)
	return wire.AppendBytes(dst, alphaContainerSize, info.ContainerSize)
}

// fillSucceeded lists the call's one container in the given field. An alpha NM would have thrown if it had failed.
func fillSucceeded(number wire.Number) complete {
	return func(dst, _ []byte, info *CallInfo) []byte { return wire.AppendBytes(dst, number, info.ContainerID) }
}

// IDTokenKind marks a container token whose identifier is only a serialized ContainerId. Later releases name
// the container to start by its token alone, so an alpha's request is given such a token.
const IDTokenKind = "yarngate.ContainerId"

// batchItems is the field in which each request to an NM lists its containers.
const batchItems = 1

// batchOfStart makes a batch of one from an alpha's request to start a container. item is that request's translation.
func batchOfStart(item, original []byte) []byte {
	const launchContext, containerToken = 1, 2 // of a StartContainerRequest
	id := wire.Message(original, launchContext, alphaContainerID)
	// All four fields are required, so none may be nil.
	token := &yarnpb.Token{
		Identifier: append([]byte{}, id...),
		Password:   []byte{},
		Kind:       new(IDTokenKind),
		Service:    new(""),
	}
	item = wire.AppendBytes(slices.Clip(item), containerToken, yarn.Encode(token))
	return wire.AppendBytes(nil, batchItems, item)
}

// soleItem checks that a batch has one item, and returns the message that corresponds to an alpha's request.
func soleItem(method string, batch []byte) ([]byte, error) {
	items := wire.Repeated(batch, batchItems)
	if len(items) != 1 {
		return nil, &UnsupportedError{Feature: fmt.Sprintf("%d containers in one call of %s", len(items), method)}
	}
	if method == yarn.StartContainers {
		return items[0], nil
	}
	return batch, nil // a list of one id is encoded as a single id is
}

// A ContainerError is what a NodeManager said of one container in a batch.
type ContainerError struct{ Class, Message string }

func (e *ContainerError) Error() string { return e.Message }

// failedField returns the number of failed_requests in a method's reply.
func failedField(method string) wire.Number {
	if method == yarn.StartContainers {
		return 3
	}
	return 2
}

// FailedItem returns the reply to a batch of one whose container failed. An alpha NM throws instead.
func FailedItem(method string, id *yarnpb.ContainerId, message string) []byte {
	failure := &yarnpb.ContainerExceptionMap{
		ContainerId: id,
		Exception:   &yarnpb.SerializedException{ClassName: new(yarn.Exception), Message: &message},
	}
	return wire.AppendBytes(nil, failedField(method), yarn.Encode(failure))
}

// soleFailure returns the failure that the reply to a batch of one lists, or nil.
func soleFailure(method string, reply []byte) error {
	const exception = 2             // of a ContainerExceptionMap
	const message, className = 1, 3 // of a SerializedException
	failed := failedField(method)
	if wire.Bytes(reply, failed) == nil {
		return nil
	}
	thrown := wire.Message(reply, failed, exception)
	return &ContainerError{Class: string(wire.Bytes(thrown, className)), Message: string(wire.Bytes(thrown, message))}
}
