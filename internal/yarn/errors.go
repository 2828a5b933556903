package yarn

import "errors"

// ErrUnavailable is part of any error after which the same call may succeed later: a cluster or the journal is away.
var ErrUnavailable = errors.New("unavailable")

// ErrDenied is wrapped by a refusal on account of who the caller is.
var ErrDenied = errors.New("access denied")
