package gateway

import (
	"errors"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// exception chooses the class of an error, which decides what the client does next.
func (s *server) exception(dialect hrpc.Dialect, err error) *hrpc.Error {
	failure := hrpc.Error{Class: yarn.Exception, Message: yarn.DiagnosticsPrefix + err.Error()}
	thrown, isException := errors.AsType[*hrpc.Error](err)
	switch {
	case yarn.IsRetriable(err):
		failure.Class = yarn.RetryException
	case isException && thrown.Class == hrpc.ServerException && thrown.Fatal:
		// A refused frame. Under its own class, an IOException, clients would send it again for 15 minutes.
		failure.Message, failure.Code = yarn.DiagnosticsPrefix+thrown.Message, thrown.Code
	case isException:
		failure = *thrown
	}
	failure.Class, failure.Message = s.now().clients[dialect]().WriteException(failure.Class, failure.Message)
	return &failure
}
