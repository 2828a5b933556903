package cluster

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// CallTimeout bounds a call on an RM that answers heartbeats but not that call. A stalled RM is given up far sooner.
const CallTimeout = 15 * time.Second

// An Answer is one cluster's part of a fan-out.
type Answer[T any] struct {
	Cluster *Cluster
	Value   T
	Err     error
}

// FanOut makes a call on several clusters at once, and yields the answers as they come. Leaving the loop abandons
// the rest. A cluster that is down or stalled answers with an error that wraps [yarn.ErrUnavailable].
func FanOut[T any](
	ctx context.Context, clusters []*Cluster, call func(context.Context, *Session) (T, error),
) iter.Seq[Answer[T]] {
	return func(yield func(Answer[T]) bool) {
		ctx, cancel := context.WithTimeout(ctx, CallTimeout)
		defer cancel()
		answers := make(chan Answer[T], len(clusters))
		for _, c := range clusters {
			go func() { answers <- callUnlessStalled(ctx, c, call) }()
		}
		for range clusters {
			if !yield(<-answers) {
				return
			}
		}
	}
}

// FanOutAll waits for every answer, and returns them in the order of the clusters.
func FanOutAll[T any](
	ctx context.Context, clusters []*Cluster, call func(context.Context, *Session) (T, error),
) []Answer[T] {
	answers := make([]Answer[T], len(clusters))
	for answer := range FanOut(ctx, clusters, call) {
		answers[slices.Index(clusters, answer.Cluster)] = answer
	}
	return answers
}

func callUnlessStalled[T any](
	ctx context.Context, c *Cluster, call func(context.Context, *Session) (T, error),
) Answer[T] {
	session, err := c.AwaitResponsive(ctx)
	if err != nil {
		return Answer[T]{Cluster: c, Err: err}
	}
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	value, err := call(ctx, session)
	return Answer[T]{Cluster: c, Value: value, Err: err}
}

// BestError chooses what to tell a client when no cluster gave a reply. An RM's own refusal comes first, then an RM's
// lack of the feature. Only if no RM said anything is the error retriable, so a dead cluster cannot stall the call.
func BestError(errs []error) error {
	var unsupported error
	for _, err := range errs {
		if yarn.IsRetriable(err) {
			continue
		}
		if !lacksFeature(err) {
			return err
		}
		unsupported = cmp.Or(unsupported, err)
	}
	return cmp.Or(unsupported, errors.Join(errs...))
}

// lacksFeature tells whether a cluster could not even consider the call.
func lacksFeature(err error) bool {
	_, unsupported := errors.AsType[*translators.UnsupportedError](err)
	return unsupported || yarn.Threw(err, yarn.FeatureNotEnabledException)
}
