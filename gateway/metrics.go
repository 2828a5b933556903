package gateway

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
)

// registerMetrics adds the metrics that are read from the server's memory when they are collected.
func (s *server) registerMetrics() error {
	meter := s.telemetry.Meter
	var all []metric.Observable
	var errs []error
	keep := func(instrument metric.Float64Observable, err error) metric.Float64Observable {
		all = append(all, instrument)
		errs = append(errs, err)
		return instrument
	}
	gauge := func(name, unit, description string) metric.Float64Observable {
		return keep(meter.Float64ObservableGauge("yarngate."+name,
			metric.WithUnit(unit), metric.WithDescription(description)))
	}
	counter := func(name, description string) metric.Float64Observable {
		return keep(meter.Float64ObservableCounter("yarngate."+name, metric.WithDescription(description)))
	}
	var (
		jobs        = gauge("queue.jobs", "", "Jobs that no RM has saved yet")
		limit       = gauge("queue.limit", "", "The most jobs that the queue takes")
		size        = gauge("queue.size", "By", "The size of their submissions")
		age         = gauge("queue.age", "s", "How long the oldest unsent job has waited")
		parked      = gauge("queue.parked", "", "Submit calls that wait for room")
		memory      = gauge("memory.used", "By", "What calls have taken of max_memory")
		up          = gauge("cluster.up", "", "1 if the cluster's RM answers, and its rules can be read")
		state       = gauge("cluster.state", "", "1 for the state that the cluster is in")
		unfinished  = gauge("cluster.jobs", "", "The cluster's unfinished jobs")
		snapshotAge = gauge("snapshot.age", "s", "The age of the scheduler's settings")
		valid       = gauge("config.valid", "", "0 if the last reload was refused")
		hits        = counter("cache.hits", "Reads that a shared reply answered")
		misses      = counter("cache.misses", "Reads that found no shared reply")
		limited     = counter("calls.limited", "Calls that the rate limit delayed or refused")
		share       = gauge("migration.share", "%", "The share of the recurring jobs that a migration moves")
		stage       = gauge("migration.state", "", "1 for the state that the migration is in")
		pinned      = gauge("migration.pinned_back", "", "The recurring jobs that the gateway has pinned back")
		decisions   = counter("migration.decisions", "A migration's decisions, by kind")
	)
	observeMigration := func(o metric.Observer, m *migration.Chooser) {
		names := metric.WithAttributes(attribute.String("from", m.From), attribute.String("to", m.To))
		o.ObserveFloat64(share, float64(m.Percent), names)
		o.ObserveFloat64(pinned, float64(m.PinnedBack()), names)
		for _, each := range migration.States {
			label := metric.WithAttributes(attribute.String("state", string(each)))
			o.ObserveFloat64(stage, oneIf(m.State == each), names, label)
		}
		for _, kind := range migration.Kinds {
			label := metric.WithAttributes(attribute.String("kind", kind))
			o.ObserveFloat64(decisions, float64(m.Decided[kind]), names, label)
		}
	}
	observeMember := func(o metric.Observer, m *fleet.Member) {
		name := metric.WithAttributes(telemetry.Cluster.String(m.Name))
		count, _ := s.queue.Jobs(m.Name)
		o.ObserveFloat64(up, oneIf(m.ResponsiveOrNil() != nil && m.Rules().Err() == nil), name)
		o.ObserveFloat64(unfinished, float64(count), name)
		for _, each := range []place.State{place.Active, place.Drained, place.Paused} {
			label := metric.WithAttributes(attribute.String("state", string(each)))
			o.ObserveFloat64(state, oneIf(m.State() == each), name, label)
		}
		if snapshot := m.Snapshot(); snapshot != nil {
			o.ObserveFloat64(snapshotAge, time.Since(snapshot.Taken).Seconds(), name)
		}
	}
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		g := s.current()
		load := s.queue.Load()
		hitCount, missCount := s.replies.Counts()
		o.ObserveFloat64(jobs, float64(load.Jobs))
		o.ObserveFloat64(limit, float64(g.config.Queue.MaxJobs))
		o.ObserveFloat64(size, float64(load.Bytes))
		o.ObserveFloat64(age, load.Oldest.Seconds())
		o.ObserveFloat64(parked, float64(load.Parked))
		o.ObserveFloat64(memory, float64(s.memory.Used()))
		o.ObserveFloat64(hits, float64(hitCount))
		o.ObserveFloat64(misses, float64(missCount))
		o.ObserveFloat64(limited, float64(s.rates.limited.Load()))
		o.ObserveFloat64(valid, oneIf(!s.health.ReloadFailed.Load()))
		for _, m := range g.members.All() {
			observeMember(o, m)
		}
		for _, m := range s.migrations.Current() {
			observeMigration(o, m)
		}
		return nil
	}, all...)
	return errors.Join(append(errs, err)...)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
