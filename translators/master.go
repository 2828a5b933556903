package translators

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func writeAttempt(dst, _ []byte, facts *CallInfo) []byte {
	return wire.AppendBytes(dst, 1, facts.AttemptID)
}

// fillResourceTypes gives an AM from 3.x the two types, without which it cannot index a Resource.
func fillResourceTypes(dst, source []byte, _ *CallInfo) []byte {
	if wire.Bytes(source, 9) != nil {
		return dst
	}
	return append(dst, yarn.Encode(&yarnpb.RegisterApplicationMasterResponse{ResourceTypes: yarn.BuiltInTypes()})...)
}

// An alpha RM has one flag, inside field 1, for both of the later commands. Its AMs take it as the order to end.
func readReboot(dst, source []byte, _ *CallInfo) []byte {
	if reboot, _ := wire.Int(wire.Message(source, 1), 1); reboot != 0 {
		return wire.AppendInt(dst, 1, yarnpb.AMCommand_AM_SHUTDOWN)
	}
	return dst
}

func writeReboot(dst, source []byte, _ *CallInfo) []byte {
	command, _ := wire.Int(source, 1)
	return wire.AppendBytes(dst, 1, wire.AppendInt(nil, 1, min(command, 1)))
}

func fillUnregistered(dst, _ []byte, _ *CallInfo) []byte { return wire.AppendInt(dst, 1, 1) }

// writeContainerState gives what an alpha RM says of every container that it has just allocated.
func writeContainerState(dst, source []byte, _ *CallInfo) []byte {
	status := wire.AppendInt(wire.AppendBytes(nil, 1, wire.Message(source, 1)), 2, yarnpb.ContainerState_C_NEW)
	return wire.AppendBytes(wire.AppendInt(dst, 6, yarnpb.ContainerState_C_NEW), 8, status)
}

func writeContainer(dst, _ []byte, facts *CallInfo) []byte {
	if facts.ContainerID == nil {
		return dst
	}
	return wire.AppendBytes(wire.AppendBytes(dst, 1, facts.ContainerID), 3, facts.ContainerSize)
}

func fillSucceeded(number wire.Number) complete {
	return func(dst, _ []byte, facts *CallInfo) []byte { return wire.AppendBytes(dst, number, facts.ContainerID) }
}

// IDTokenKind marks a container token whose identifier is only a serialized ContainerId. Later releases name
// the container to start by its token alone, so an alpha's request is given such a one.
const IDTokenKind = "yarngate.ContainerId"

func batchOfStart(item, original []byte) []byte {
	token := &yarnpb.Token{Identifier: append([]byte{}, wire.Message(original, 1, 1)...), Password: []byte{}, Kind: new(IDTokenKind), Service: new("")}
	return wire.AppendBytes(nil, 1, wire.AppendBytes(slices.Clip(item), 2, yarn.Encode(token)))
}

// soleItem returns what is to be translated of a batch of one.
func soleItem(method string, batch []byte) ([]byte, error) {
	items := wire.Repeated(batch, 1)
	if len(items) != 1 {
		return nil, &UnsupportedError{Feature: fmt.Sprintf("%d containers in one call of %s", len(items), method)}
	} else if method == yarn.StartContainers {
		return items[0], nil
	}
	return batch, nil
}

// A ContainerError is what a NodeManager said of one container in a batch.
type ContainerError struct{ Class, Message string }

func (e *ContainerError) Error() string { return e.Message }

func failedField(method string) wire.Number {
	if method == yarn.StartContainers {
		return 3
	}
	return 2
}

// FailedItem is the reply to a batch of one, for an NM that has thrown in its place.
func FailedItem(method string, id *yarnpb.ContainerId, message string) []byte {
	thrown := &yarnpb.SerializedException{ClassName: new(yarn.Exception), Message: &message}
	return wire.AppendBytes(nil, failedField(method), yarn.Encode(&yarnpb.ContainerExceptionMap{ContainerId: id, Exception: thrown}))
}

func soleFailure(method string, reply []byte) error {
	failed := failedField(method)
	if thrown := wire.Message(reply, failed, 2); wire.Bytes(reply, failed) != nil {
		return &ContainerError{Class: string(wire.Bytes(thrown, 3)), Message: string(wire.Bytes(thrown, 1))}
	}
	return nil
}
