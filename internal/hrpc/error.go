package hrpc

import (
	"errors"
	"fmt"
	"strings"
)

// An Error is a Java exception as it travels in a reply. Clients decide by its class whether to retry.
type Error struct {
	Class   string
	Message string // from a real server, a stack trace follows the text
	Code    Code   // IPC 9 only; zero is sent as codeApplication
	Fatal   bool   // the server closes the connection after it
}

// Code is Hadoop's RpcErrorCodeProto.
type Code int32

// The codes that are in use. Callers send or look for the exported ones.
const (
	codeApplication     Code = 1
	CodeNoSuchMethod    Code = 2
	CodeNoSuchProtocol  Code = 3
	CodeProtocolVersion Code = 6
	CodeInvalidHeader   Code = 12
	CodeUnauthorized    Code = 15

	codeFatalUnknown  Code = 10
	codeSerialization Code = 11
	codeIPCVersion    Code = 14
)

// Exception classes of the RPC layer.
const (
	ServerException         = "org.apache.hadoop.ipc.RpcServerException"
	VersionMismatch         = "org.apache.hadoop.ipc.RPC$VersionMismatch"
	NoSuchMethodException   = "org.apache.hadoop.ipc.RpcNoSuchMethodException"
	NoSuchProtocolException = "org.apache.hadoop.ipc.RpcNoSuchProtocolException"
	// RetriableException is the answer of a server whose call queue is full. The call has then not run.
	RetriableException     = "org.apache.hadoop.ipc.RetriableException"
	saslException          = "javax.security.sasl.SaslException"
	AccessControlException = "org.apache.hadoop.security.AccessControlException"
	AuthorizationException = "org.apache.hadoop.security.authorize.AuthorizationException"
	InvalidTokenException  = "org.apache.hadoop.security.token.SecretManager$InvalidToken" //nolint:gosec // a class
	StandbyException       = "org.apache.hadoop.ipc.StandbyException"
)

// ErrNotSent is part of a call's error when the server cannot have received the call.
var ErrNotSent = errors.New("the call was not sent")

// ErrBusy is the cause of a refusal that a client may try again.
var ErrBusy = errors.New("the server is busy")

// ErrNotHadoop is part of a call's error when the peer answered in some other protocol.
var ErrNotHadoop = errors.New("not Hadoop RPC")

// Error gives the short class name and the text, without a stack trace.
func (e *Error) Error() string {
	return e.Class[strings.LastIndexByte(e.Class, '.')+1:] + ": " + e.Text()
}

// Text is the message without a stack trace.
func (e *Error) Text() string {
	text, _, _ := strings.Cut(e.Message, "\n\tat ")
	return strings.TrimSpace(text)
}

// BacksOff tells whether the server has turned the call away, without running it, because its call queue is full.
// One that wants its clients to fail over says so as a standby would, and only the text tells the two apart.
func (e *Error) BacksOff() bool {
	wantsFailover := e.Class == StandbyException && strings.HasPrefix(e.Message, "Server too busy")
	return e.Class == RetriableException || wantsFailover
}

// refusal is an error in what a peer sent, after which the connection cannot go on.
func refusal(code Code, format string, args ...any) *Error {
	return &Error{Class: ServerException, Message: fmt.Sprintf(format, args...), Code: code, Fatal: true}
}

// accessDenied refuses a peer's way of authenticating, or the name that it claims.
func accessDenied(format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	return &Error{Class: AccessControlException, Message: message, Code: CodeUnauthorized, Fatal: true}
}
