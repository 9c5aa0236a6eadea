package endpoint

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// An endpoint that starts or stops failing is saved soon, though no more often
	// than minSaveInterval. A further success is saved within maxSaveInterval.
	minSaveInterval = 200 * time.Millisecond
	maxSaveInterval = time.Minute
	lastSaveTimeout = time.Second
	parallelSaves   = 32 // enough for their writes to share syncs

	// minFailures keeps an endpoint that is seldom tried from being disabled by a mishap or two.
	minFailures = 10
)

// outcomes is what is stored of an endpoint's attempts. Its times, like those of an
// observation, are Unix microseconds, or 0 for never.
type outcomes struct {
	lastSuccess  int64
	enabledAt    int64        // failures before this no longer count
	failingSince int64        // the first failure after both
	statusCode   int          // of a recent failure
	failures     failureTimes // since failingSince
}

// failureTimes are the latest failures, newest first, and then zeros. Unlike a count, they
// can be merged any number of times, and with those of other relays.
type failureTimes [minFailures]int64

func (f *failureTimes) count() int {
	if n := slices.Index(f[:], 0); n >= 0 {
		return n
	}
	return len(f)
}

// mergeFailures returns the latest of both lists that came after a time.
func mergeFailures(a, b failureTimes, after int64) (merged failureTimes) {
	for n, i, j := 0, 0, 0; n < len(merged) && max(a[i], b[j]) > after; n++ {
		merged[n] = max(a[i], b[j])
		if a[i] == merged[n] {
			i++
		}
		if b[j] == merged[n] {
			j++
		}
	}
	return merged
}

// nextTime is the present, unless a clock that stepped, or another relay's, would
// put that before what is known to have happened.
func (o outcomes) nextTime() int64 {
	return max(time.Now().UnixMicro(), o.lastSuccess+1, o.enabledAt+1, o.failingSince+1, o.failures[0]+1)
}

// observation is what this relay's attempts have shown of an endpoint. It is kept
// only until it has been saved. The zero value has seen nothing.
type observation struct {
	outcomes        // but for enabledAt
	disable  Reason // why the endpoint should be disabled, if it should
	revision uint32 // under which that was found
}

// mergeInto adds the observation to what is stored, which other relays add to as well.
func (s observation) mergeInto(o outcomes) outcomes {
	o.lastSuccess = max(o.lastSuccess, s.lastSuccess)
	healthyAt, since := max(o.lastSuccess, o.enabledAt), int64(0)
	for _, failure := range [...]int64{o.failingSince, s.failingSince, s.failures[0]} {
		if failure > healthyAt && (since == 0 || failure < since) {
			since = failure
		}
	}
	o.failingSince, o.failures = since, mergeFailures(o.failures, s.failures, healthyAt)
	if since == 0 {
		o.statusCode = 0
	} else if s.failures[0] > healthyAt {
		o.statusCode = s.statusCode
	}
	return o
}

// disables returns why e, which is stored as enabled, should not be; or "".
func (s observation) disables(e *Endpoint) Reason {
	if e.Disabled || s.revision != e.revision {
		return ""
	}
	return s.disable
}

func (s observation) applyTo(e *Endpoint, rec *record) {
	rec.outcomes = s.mergeInto(rec.outcomes)
	if reason := s.disables(e); reason != "" {
		rec.disable(reason)
	}
	if rec.disabled != "" && rec.disabledAt == 0 {
		rec.disabledAt = time.Now().UnixMicro()
	}
}

// isUrgent reports whether the observation changes whether e is failing, or how near it is to being disabled.
func (s observation) isUrgent(e *Endpoint) bool {
	merged := s.mergeInto(e.outcomes)
	return s.disables(e) != "" || merged.failingSince != e.outcomes.failingSince || merged.failures.count() != e.outcomes.failures.count()
}

// observationOf returns what is observed of e.
func (r *Registry) observationOf(e *Endpoint) observation {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.observed[e.name()]
}

// Report notes how an attempt to e ended. It never waits for the store.
func (r *Registry) Report(e *Endpoint, succeeded bool, statusCode int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	present := r.find(e.name())
	if present == nil || present.deleted || present.Serial != e.Serial {
		return
	}
	s := r.observed[present.name()]
	now := s.mergeInto(present.outcomes).nextTime()
	if succeeded {
		s.lastSuccess, s.failingSince, s.failures = now, 0, failureTimes{}
	} else {
		if s.failingSince == 0 {
			s.failingSince = now
		}
		s.failures, s.statusCode = mergeFailures(s.failures, failureTimes{now}, 0), statusCode
		if reason := r.reasonToDisable(e.Route, s.mergeInto(present.outcomes)); reason != "" && e.revision == present.revision {
			s.disable, s.revision = reason, e.revision
		}
	}
	r.observed[present.name()] = s
	if s.isUrgent(present) {
		signal(r.saveSoon)
	}
}

// reasonToDisable judges outcomes whose latest is a failure.
func (r *Registry) reasonToDisable(route string, o outcomes) Reason {
	if o.statusCode == http.StatusGone {
		return Gone
	}
	if cfg := r.opts.Routes.Route(route); cfg != nil && cfg.Endpoints != nil {
		failingFor := time.Duration(o.failures[0]-o.failingSince) * time.Microsecond
		if limit := cfg.Endpoints.DisableAfter; limit > 0 && failingFor >= limit && o.failures.count() == minFailures {
			return Failing
		}
	}
	return ""
}

// IsFailing reports whether the endpoint's last attempt failed.
func (r *Registry) IsFailing(route, id string) bool {
	return r.outcomesOf(name{route, id}).failingSince != 0
}

// Works reports whether the endpoint has had an attempt that succeeded, and none has failed since.
func (r *Registry) Works(route, id string) bool {
	known := r.outcomesOf(name{route, id})
	return known.lastSuccess > known.enabledAt && known.failingSince == 0
}

// outcomesOf returns all that is known of an endpoint's attempts.
func (r *Registry) outcomesOf(n name) (known outcomes) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if e := r.find(n); e != nil {
		known = r.observed[n].mergeInto(e.outcomes)
	}
	return known
}

// keepSaving saves observations until ctx ends.
func (r *Registry) keepSaving(ctx context.Context) {
	tick := time.NewTicker(maxSaveInterval)
	defer tick.Stop()
	for {
		all := false
		select {
		case <-r.saveSoon:
		case <-tick.C:
			all = true
		case <-ctx.Done():
			return
		}
		pause := minSaveInterval
		if err := r.saveObservations(ctx, all); err != nil && ctx.Err() == nil {
			r.opts.Logger.Warn("cannot save the state of endpoints; trying again", "error", err)
			pause = retryInterval
			signal(r.saveSoon)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// saveObservations saves the urgent observations, or all. It stops at the first error.
func (r *Registry) saveObservations(ctx context.Context, all bool) error {
	var urgent, others []name
	r.mu.RLock()
	for n, s := range r.observed {
		if s.isUrgent(r.find(n)) {
			urgent = append(urgent, n)
		} else if all {
			others = append(others, n)
		}
	}
	r.mu.RUnlock()

	saves, ctx := errgroup.WithContext(ctx)
	saves.SetLimit(parallelSaves)
	for _, n := range append(urgent, others...) {
		saves.Go(func() error { return r.saveObservation(ctx, n) })
	}
	return saves.Wait()
}

func (r *Registry) saveObservation(ctx context.Context, n name) error {
	var saved observation
	e, err := r.update(ctx, n, func(e *Endpoint, rec *record) error {
		saved = r.observationOf(e)
		saved.applyTo(e, rec)
		return nil
	})
	if errors.Is(err, ErrUnknown) {
		return nil
	} else if err != nil {
		return err
	}
	if e.unswept {
		signal(r.sweepSoon)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s, isObserved := r.observed[n]; s == saved {
		delete(r.observed, n)
	} else if isObserved && s.isUrgent(r.find(n)) {
		signal(r.saveSoon) // a Report came during the write, and compared itself with the row before it
	}
	return nil
}
