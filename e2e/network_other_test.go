//go:build !linux

package e2e

import (
	"errors"
	"testing"
)

func inOwnNetwork(t *testing.T) bool {
	need(t, errors.New("this needs a network namespace, and so Linux"))
	return false
}

func setUpOwnNetwork() error { return errors.ErrUnsupported }
