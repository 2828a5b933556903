//go:build !linux

package e2e

import (
	"errors"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func inOwnNetwork(t *testing.T) bool {
	need(t, errors.New("this needs a network namespace, and so Linux"))
	return false
}

func setUpOwnNetwork() error { return errors.ErrUnsupported }
