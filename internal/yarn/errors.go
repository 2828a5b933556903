package yarn

import (
	"errors"
	"fmt"

	"github.com/yarngate/yarngate/internal/hrpc"
)

// ErrUnavailable is wrapped by any error after which the same call may succeed later, as when a cluster or the
// journal is down.
var ErrUnavailable = errors.New("unavailable")

// ErrDenied is wrapped by a refusal on account of who the caller is.
var ErrDenied = errors.New("access denied")

// ErrOverRate is wrapped by the error of a call that the rate limit has refused.
var ErrOverRate = errors.New("over the rate limit")

// Throw returns an exception of a Java class, which a client gets as it is.
func Throw(class, format string, args ...any) error {
	return &hrpc.Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// Threw tells whether err is an exception of this class.
func Threw(err error, class string) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && thrown.Class == class
}

// NotFound is the newest release's answer about an application that it does not know.
func NotFound(id AppID) error {
	return Throw(ApplicationNotFoundException, "Application with id '%s' doesn't exist in RM.", id)
}

// IsNotFound tells whether an RM has said that it does not know an application. An RM that is down never says so.
func IsNotFound(err error) bool { return Threw(err, ApplicationNotFoundException) }

// IsRetriable tells whether the same call could succeed later.
func IsRetriable(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, hrpc.ErrBusy)
}

// AsNonRetriable makes a lost reply a final error, for a call that may do its work twice if it is sent twice.
// A call that is known not to have been sent stays retriable.
func AsNonRetriable(err error) error {
	if IsRetriable(err) && !errors.Is(err, hrpc.ErrNotSent) {
		return fmt.Errorf("the call may or may not have taken effect: %s", err.Error())
	}
	return err
}
