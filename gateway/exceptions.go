package gateway

import (
	"errors"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// mayPass tells whether the same call could succeed later.
func mayPass(err error) bool {
	return errors.Is(err, yarn.ErrUnavailable) || errors.Is(err, hrpc.ErrBusy)
}

// notRepeated makes a lost reply final, for a call that may do its work twice if it is sent twice.
func notRepeated(err error) error {
	if mayPass(err) && !errors.Is(err, hrpc.ErrNotSent) {
		return fmt.Errorf("the call may or may not have taken effect: %s", err.Error())
	}
	return err
}

func notFound(err error) bool { return cluster.Threw(err, yarn.ApplicationNotFoundException) }

// lacksFeature tells whether a cluster could not even consider the call.
func lacksFeature(err error) bool {
	_, unsupported := errors.AsType[*translators.UnsupportedError](err)
	return unsupported || cluster.Threw(err, yarn.FeatureNotEnabledException)
}

// exception chooses the class of an error, which decides what the client does next.
func (s *server) exception(dialect hrpc.Dialect, err error) *hrpc.Error {
	failure := hrpc.Error{Class: yarn.Exception, Message: "yarngate: " + err.Error()}
	thrown, isException := errors.AsType[*hrpc.Error](err)
	switch {
	case mayPass(err):
		failure.Class = yarn.RetryException
	case isException && thrown.Class == hrpc.ServerException && thrown.Fatal:
		// A refused frame. Under its own class, an IOException, clients would send it again for 15 minutes.
		failure.Message, failure.Code = "yarngate: "+thrown.Message, thrown.Code
	case isException:
		failure = *thrown
	}
	failure.Class, failure.Message = s.now().clients[dialect]().WriteException(failure.Class, failure.Message)
	return &failure
}

func throw(class, format string, args ...any) error {
	return &hrpc.Error{Class: class, Message: fmt.Sprintf(format, args...)}
}
