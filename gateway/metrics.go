package gateway

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
)

// observe registers the metrics that are read from the server's memory when they are collected.
func (s *server) observe() (err error) {
	var all []metric.Observable
	keep := func(instrument metric.Float64Observable, fault error) metric.Float64Observable {
		all, err = append(all, instrument), errors.Join(err, fault)
		return instrument
	}
	gauge := func(name, unit, description string) metric.Float64Observable {
		return keep(s.telemetry.Meter.Float64ObservableGauge("yarngate."+name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	counter := func(name, description string) metric.Float64Observable {
		return keep(s.telemetry.Meter.Float64ObservableCounter("yarngate."+name, metric.WithDescription(description)))
	}
	var (
		jobs       = gauge("queue.jobs", "", "Jobs that no RM has saved yet")
		limit      = gauge("queue.limit", "", "The most jobs that the queue takes")
		size       = gauge("queue.size", "By", "The size of their submissions")
		age        = gauge("queue.age", "s", "How long the oldest unsent job has waited")
		parked     = gauge("queue.parked", "", "Submit calls that wait for room")
		up         = gauge("cluster.up", "", "1 if the cluster's RM answers")
		state      = gauge("cluster.state", "", "1 for the state that the cluster is in")
		unfinished = gauge("cluster.jobs", "", "The cluster's unfinished jobs")
		snapshot   = gauge("snapshot.age", "s", "The age of the scheduler's settings")
		reloaded   = gauge("config.valid", "", "0 if the last reload was refused")
		hits       = counter("cache.hits", "Reads that a shared reply answered")
		misses     = counter("cache.misses", "Reads that found no shared reply")
		limited    = counter("calls.limited", "Calls that the rate limit delayed or refused")
	)
	_, fault := s.telemetry.Meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		g, load := s.now(), s.queue.Load()
		hit, missed := s.replies.Counts()
		fault := s.readiness.reloadFault.Load()
		for instrument, value := range map[metric.Float64Observable]float64{
			jobs: float64(load.Jobs), limit: float64(g.config.Queue.MaxJobs), size: float64(load.Bytes), age: load.Oldest.Seconds(), parked: float64(load.Parked),
			hits: float64(hit), misses: float64(missed), limited: float64(s.rates.limited.Load()), reloaded: oneIf(fault == nil || *fault == nil),
		} {
			o.ObserveFloat64(instrument, value)
		}
		for _, c := range g.clusters {
			name := metric.WithAttributes(telemetry.Cluster.String(c.Name))
			count, _, _ := s.queue.Jobs(c.Name)
			o.ObserveFloat64(up, oneIf(c.ResponsiveOrNil() != nil), name)
			o.ObserveFloat64(unfinished, float64(count), name)
			for _, each := range []place.State{place.Active, place.Drained, place.Paused} {
				o.ObserveFloat64(state, oneIf(s.states.of(c.Name) == each), name, metric.WithAttributes(attribute.String("state", string(each))))
			}
			if known := g.keepers[c.Name].latest.Load().Snapshot; known != nil {
				o.ObserveFloat64(snapshot, time.Since(known.Taken).Seconds(), name)
			}
		}
		return nil
	}, all...)
	return errors.Join(err, fault)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
