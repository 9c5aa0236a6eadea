package deliver

import (
	"slices"
	"time"

	"relay/internal/routing/flow"
	"relay/internal/store"
)

// maxClaim is how many jobs of one route a claim asks for.
const maxClaim = 256

// request is the places that one partition has been given in this round.
type request struct {
	partition *partition
	places    []place
}

// dispatch is one round: it gives out the free places of the active routes, claims
// a job for each, and starts the attempts. Permits are taken only once there is a
// place and a due job, so an idle route holds no token and not the breaker's probe.
// The claim comes last, so a job that gets no permit still shows as waiting.
func (d *Dispatcher) dispatch() error {
	limit, given, served := d.Governor.Attempts(), 0, 0
	for ; served < len(d.active) && given < limit; served++ { // the others go first next time
		r := d.active[served]
		r.isActive = false
		given += r.givePlaces(min(maxClaim, limit-given))
	}
	d.active = slices.Delete(d.active, 0, served)
	requests := d.requests
	if len(requests) == 0 {
		return nil
	}

	wants := make([]store.Want, len(requests))
	for i, req := range requests {
		wants[i] = store.Want{
			Partition: req.partition.Partition, N: len(req.places), Newest: req.places[0].permit.IsProbe(),
			MaxBytes: largestSmallJob(req.partition.route.inForce.Concurrency),
		}
	}
	// Not under dispatching: a claim cut short could strand its leases.
	claims, err := d.Store.Claim(d.attempting, wants)
	if err != nil {
		claims = slices.Repeat([]store.Claimed{{More: true}}, len(wants))
	}
	// A claim stops at its bound in bytes. Routes that it did not reach go first next time.
	for i, req := range requests {
		if len(claims[i].Jobs) == 0 {
			req.partition.route.activate()
		}
	}
	started := 0
	for i, req := range requests {
		d.start(req, claims[i])
		started += len(claims[i].Jobs)
		if r := req.partition.route; i == len(requests)-1 || requests[i+1].partition.route != r {
			r.followClaim()
		}
		clear(req.places)
		requests[i] = request{places: req.places[:0]} // the next round reuses the memory
	}
	d.requests = requests[:0]
	d.Governor.Started(started)
	return err
}

// givePlaces adds a request for each partition whose turn comes before the route
// runs out of places, permits or memory. It returns how many places it gave.
func (r *route) givePlaces(limit int) (given int) {
	d := r.d
	if r.inForce == nil {
		return given
	}
	if r.bodies >= maxSmallJobBytes-d.bodies {
		if !r.isStarved {
			r.isStarved, d.starved = true, append(d.starved, r)
		}
		return given
	}
	maxFailing := max(1, r.inForce.Concurrency/2)
	r.resumeFailing(maxFailing - r.failingInFlight)

	for given < limit && r.mayClaim() {
		p, ok := r.levels.Next()
		if !ok && len(r.failingQueue) > 0 && r.failingInFlight < maxFailing {
			r.resumeFailing(1) // one that was resumed is stopped by its own limits, and left its place unused
			continue
		}
		if !ok || p.request > 0 && len(d.requests[p.request-1].places) == p.window {
			return given
		}
		if p.isVisitorsTurn() && r.inFlight >= r.inForce.Concurrency { // a visitor starts at once
			return given
		}
		if !p.hasPlace() { // others have taken the free places that it was ready for
			p.update()
			continue
		}
		failing := p.isFailing()
		if failing && r.failingInFlight >= maxFailing {
			r.failingQueue = append(r.failingQueue, p)
			p.suspend()
			continue
		}
		switch pl, obstacle := p.tryPlace(); obstacle {
		case flow.RouteLimits:
			return given
		case flow.TenantLimits:
			p.suspend()
			p.recheckOwnRate()
		case flow.NoObstacle:
			pl.failing = failing
			d.give(pl)
			given++
		}
	}
	return given
}

// resumeFailing lets the first n of the failing endpoints that wait take turns again.
func (r *route) resumeFailing(n int) {
	for ; n > 0 && len(r.failingQueue) > 0; r.failingQueue = r.failingQueue[1:] {
		if p := r.failingQueue[0]; r.levels.Find(p.Partition) == p {
			p.isSuspended = false
			p.update()
			n--
		}
	}
}

func (d *Dispatcher) request(pl place) {
	p := pl.partition
	if p.request == 0 {
		p.request = len(d.requests) + 1
		d.requests = slices.Grow(d.requests, 1)[:p.request]
		d.requests[p.request-1].partition = p
	}
	req := &d.requests[p.request-1]
	pl.start = p.route.levels.Count(p.Priority)
	req.places = append(req.places, pl)
	pl.take()
	p.update()
}

// start makes a task of each job that a request got, and gives back the other places.
func (d *Dispatcher) start(req request, claimed store.Claimed) {
	p, now := req.partition, time.Now()
	for i, pl := range req.places {
		if i >= len(claimed.Jobs) {
			p.route.levels.Uncount(pl.start)
			pl.permit.Return()
			pl.free()
			continue
		}
		t := &task{place: pl, job: claimed.Jobs[i], inForce: p.route.inForce, bytes: len(claimed.Jobs[i].Body), claimedAt: now}
		p.route.bodies += t.bytes
		d.bodies += t.bytes
		if t.job.UnreadBytes > 0 {
			p.unread++
			t.isUnproven = p.isUnproven()
		}
		p.route.ahead = append(p.route.ahead, t)
	}
	if len(claimed.Jobs) == p.window {
		p.window = min(maxClaim, 4*p.window)
	}
	p.request, p.hasDue = 0, claimed.More
	p.update()
	p.route.activate()
}

// leavePlace follows a task's attempts. A worker posts it.
func (t *task) leavePlace() {
	p := t.partition
	t.free()
	p.settling++
	p.route.settling++
	if t.wasQuick {
		p.route.quickEnds++
	}
	if t.isConclusive {
		for level := range p.allLevels {
			level.works = t.succeeded
		}
	}
	p.route.releaseAhead(maxAheadWait) // a claim may have kept the dispatcher from it
	p.route.startAhead()
	p.update()
	p.route.activate()
}

// finish frees what a task held until it was settled. A worker posts it.
func (d *Dispatcher) finish(t *task) {
	if !d.IsRemote {
		t.leavePlace()
	}
	p := t.partition
	p.settling--
	p.route.settling--
	p.route.bodies -= t.bytes
	d.bodies -= t.bytes
	p.update()
	p.route.activate()
	for _, r := range d.starved {
		r.isStarved = false
		r.activate()
	}
	d.starved = nil
}
