package gateway

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/yarn"
)

// mergeDeadline is for an RM that answers heartbeats but not this call. One that stalls is left out far sooner.
const mergeDeadline = 15 * time.Second

type answer[T any] struct {
	value T
	err   error
}

// askEach asks clusters at once, and yields each one's index and answer as it comes.
// Leaving the loop abandons the rest.
func askEach[T any](ctx context.Context, clusters []*cluster.Cluster, ask func(context.Context, *cluster.Session) (T, error)) iter.Seq2[int, answer[T]] {
	return func(yield func(int, answer[T]) bool) {
		ctx, cancel := context.WithTimeout(ctx, mergeDeadline)
		defer cancel()
		answers, arrived := make([]answer[T], len(clusters)), make(chan int, len(clusters))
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

func askUnlessStalled[T any](ctx context.Context, c *cluster.Cluster, ask func(context.Context, *cluster.Session) (T, error)) answer[T] {
	session, err := c.AwaitResponsive(ctx)
	if err != nil {
		return answer[T]{err: err}
	}
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	value, err := ask(ctx, session)
	return answer[T]{value, err}
}

// askAll returns every cluster's answer, in the order of the clusters.
func askAll[T any](ctx context.Context, clusters []*cluster.Cluster, ask func(context.Context, *cluster.Session) (T, error)) []answer[T] {
	answers := make([]answer[T], len(clusters))
	for i, a := range askEach(ctx, clusters, ask) {
		answers[i] = a
	}
	return answers
}

// gather returns the replies of those clusters that gave one. It fails only if none did.
func gather[T any, M yarn.Message[T]](ctx context.Context, g *gateway, c *call) ([]M, error) {
	var replies []M
	var failures []error
	for _, a := range askAll(ctx, g.clusters, decoded[T, M](c)) {
		if a.err == nil {
			replies = append(replies, a.value)
		} else {
			failures = append(failures, a.err)
		}
	}
	if len(replies) == 0 {
		return nil, mostTelling(failures)
	}
	return replies, nil
}

func decoded[T any, M yarn.Message[T]](c *call) func(context.Context, *cluster.Session) (M, error) {
	return func(ctx context.Context, s *cluster.Session) (M, error) {
		reply, err := ask(ctx, s, c.user, c.method, c.request)
		if err != nil {
			return nil, err
		}
		return yarn.Decode[T, M](reply)
	}
}

// mostTelling prefers what some RM said to the silence of another: a dead cluster must not stall the call.
func mostTelling(failures []error) error {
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

// merged makes the handler of a method whose replies are joined, one after another, into the first.
func merged[T any, M yarn.Message[T]](join func(union, reply M)) handler {
	return func(g *gateway, ctx context.Context, c *call) ([]byte, error) {
		replies, err := gather[T, M](ctx, g, c)
		if err != nil {
			return nil, err
		}
		for _, reply := range replies[1:] {
			join(replies[0], reply)
		}
		return yarn.Encode(replies[0]), nil
	}
}
