package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// durationBuckets are in seconds.
var durationBuckets = []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

const batchSize = 64

// durations is a histogram of calls, which allocates nothing for a call.
//
// It gives the SDK its samples in batches, and the rest of them before each collection. Between two calls the SDK's
// code and data leave the processor's caches, so a lone sample costs many times what one in a batch does.
type durations struct {
	histogram metric.Float64Histogram
	peerKey   attribute.Key
	// Calls are timed from epoch, since time.Since reads one clock where time.Now reads two.
	epoch time.Time

	mu     sync.Mutex
	series map[labels]*series
	latest *series
}

type labels struct{ method, peer, errorType string }

type series struct {
	labels  labels
	options []metric.RecordOption
	batch   []time.Duration
}

func newDurations(meter metric.Meter, name, description string, peerKey attribute.Key) (*durations, error) {
	histogram, err := meter.Float64Histogram(name,
		metric.WithUnit("s"),
		metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(durationBuckets...))
	d := &durations{
		histogram: histogram,
		peerKey:   peerKey,
		epoch:     time.Now(),
		series:    map[labels]*series{},
	}
	// Only an instrument's callback is told of a collection. This one observes nothing, and so is never exported.
	_, hookErr := meter.Int64ObservableGauge(name+".flush",
		metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
			d.mu.Lock()
			defer d.mu.Unlock()
			for _, s := range d.series {
				d.flush(s)
			}
			return nil
		}))
	return d, errors.Join(err, hookErr)
}

func (d *durations) add(key labels, took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.seriesOf(key)
	if s.batch = append(s.batch, took); len(s.batch) == batchSize {
		d.flush(s)
	}
}

// addTraced records at once, so that the span in ctx can become an exemplar.
func (d *durations) addTraced(ctx context.Context, key labels, took time.Duration) {
	d.mu.Lock()
	s := d.seriesOf(key)
	d.mu.Unlock()
	d.histogram.Record(ctx, took.Seconds(), s.options...)
}

// flush and seriesOf are called with mu locked.
func (d *durations) flush(s *series) {
	for _, took := range s.batch {
		d.histogram.Record(context.Background(), took.Seconds(), s.options...)
	}
	s.batch = s.batch[:0]
}

func (d *durations) seriesOf(key labels) *series {
	if d.latest != nil && d.latest.labels == key { // most calls are polls
		return d.latest
	}
	if d.latest = d.series[key]; d.latest != nil {
		return d.latest
	}
	attributes := []attribute.KeyValue{system, methodAttribute(key.method), d.peerKey.String(key.peer)}
	if key.errorType != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(key.errorType))
	}
	options := []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attributes...))}
	d.latest = &series{labels: key, options: options}
	d.series[key] = d.latest
	return d.latest
}
