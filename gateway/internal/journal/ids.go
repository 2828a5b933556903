package journal

import (
	"context"
	"math/rand/v2"

	"github.com/yarngate/yarngate/internal/yarn"
)

// NewID mints an id. Its cluster timestamp moves forward, to the clock at least, whenever a gateway starts
// or reconnects to its database. So ids stay unique even after an old copy of the state is restored.
func (j *Journal) NewID(ctx context.Context) (yarn.AppID, error) { return j.store.newID(ctx) }

// firstNumber is where a count of ids begins. The alpha CapacityScheduler tells applications apart by number
// alone, and never runs the second of two live ones that share it. So the count starts above the numbers
// that RMs give, and at random, away from those of earlier runs.
func firstNumber() int32 { return 1_000_000 + rand.Int32N(8_000_000) } //nolint:gosec // not a secret

// Minted tells whether ids are being minted under this timestamp.
func (j *Journal) Minted(timestamp int64) bool { return j.store.minted(timestamp) }
