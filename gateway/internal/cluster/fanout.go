package cluster

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// CallTimeout is for an RM that answers heartbeats but not this call. One that stalls is left out far sooner.
const CallTimeout = 15 * time.Second

type Answer[T any] struct {
	Value T
	Err   error
}

// FanOut asks clusters at once, and yields each one's index and answer as it comes.
// Leaving the loop abandons the rest.
func FanOut[T any](ctx context.Context, clusters []*Cluster, ask func(context.Context, *Session) (T, error)) iter.Seq2[int, Answer[T]] {
	return func(yield func(int, Answer[T]) bool) {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		answers, arrived := make([]Answer[T], len(clusters)), make(chan int, len(clusters))
		for i, c := range clusters {
			go func() {
				answers[i] = askUnlessStalled(ctx, c, ask)
				arrived <- i
			}()
		}
		for range clusters {
			if i := <-arrived; !yield(i, answers[i]) {
				return
			}
		}
	}
}

func askUnlessStalled[T any](ctx context.Context, c *Cluster, ask func(context.Context, *Session) (T, error)) Answer[T] {
	session, err := c.AwaitResponsive(ctx)
	if err != nil {
		return Answer[T]{Err: err}
	}
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	value, err := ask(ctx, session)
	return Answer[T]{value, err}
}

// FanOutAll returns every cluster's answer, in the order of the clusters.
func FanOutAll[T any](ctx context.Context, clusters []*Cluster, ask func(context.Context, *Session) (T, error)) []Answer[T] {
	answers := make([]Answer[T], len(clusters))
	for i, a := range FanOut(ctx, clusters, ask) {
		answers[i] = a
	}
	return answers
}

// BestError prefers what some RM said to the silence of another: a dead cluster must not stall the call.
func BestError(failures []error) error {
	var told error
	for _, err := range failures {
		if !yarn.IsRetriable(err) && (told == nil || lacksFeature(told) && !lacksFeature(err)) {
			told = err
		}
	}
	if told != nil {
		return told
	}
	return errors.Join(failures...)
}

// lacksFeature tells whether a cluster could not even consider the call.
func lacksFeature(err error) bool {
	_, unsupported := errors.AsType[*translators.UnsupportedError](err)
	return unsupported || yarn.Threw(err, yarn.FeatureNotEnabledException)
}
