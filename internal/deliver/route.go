package deliver

import (
	"time"

	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/routing/flow"
	"relay/scheduler"
)

// route is what the dispatcher holds for a route that has due jobs or attempts in
// flight. A route that a reload removes keeps it, so that its attempts still count
// if it comes back. Only the dispatcher's goroutine uses what is in this file.
type route struct {
	d       *Dispatcher
	name    string
	inForce *routing.Route // nil if the configuration lacks it
	wake    func()         // for its gate to call

	levels   scheduler.Levels[*partition]
	inFlight int // jobs and visitors that have a place, or are claimed ahead for one
	settling int // jobs that have left their places, and that the store has yet to settle
	bodies   int // bytes of the small jobs in flight

	ahead     []*task // claimed, and waiting for a place
	quickEnds int     // of attempts, since its latest claim

	// Endpoints whose last attempt failed may hold half of the places.
	failingInFlight int
	failingQueue    []*partition // wait for one of those

	isActive, isStarved bool // it is in the dispatcher's list of that name
}

// partition is what the dispatcher holds for a partition that has due jobs or attempts in flight.
type partition struct {
	job.Partition
	route   *route
	turn    scheduler.Turn[*partition]
	recheck *time.Timer // see recheckIn
	// The levels of one tenant and endpoint share their limits, and form a ring. Most are alone in theirs.
	sibling *partition
	visits

	hasDue      bool // as far as the store has told
	isSuspended bool // by its own limiter, or in the route's failingQueue
	works       bool // it is an endpoint whose latest attempt succeeded
	settling    int  // its part of the route's
	unread      int  // its large jobs that have a place, and wait for room in memory

	// A claim asks for at most window jobs. It grows while the store has more, so
	// a lone job costs few permits and a backlog few claims.
	window  int
	request int // its position in the dispatcher's requests, from 1; 0 if it has none
}

const firstWindow = 4

func (d *Dispatcher) route(name string) *route {
	r := d.routes[name]
	if r == nil {
		r = &route{d: d, name: name, inForce: d.Routes.Route(name)}
		r.wake = func() { d.inbox.post(r.activate) }
		d.routes[name] = r
	}
	return r
}

// activate has the next round look at the route.
func (r *route) activate() {
	if !r.isActive && !r.levels.IsEmpty() {
		r.isActive, r.d.active = true, append(r.d.active, r)
	}
}

func (r *route) markDue(name job.Partition) {
	p := r.levels.Find(name)
	if p == nil {
		p = r.join(name)
	}
	p.hasDue = true
	p.update()
	r.activate()
}

func (r *route) join(name job.Partition) *partition {
	p := &partition{Partition: name, route: r, window: firstWindow}
	p.sibling = p
	p.works = name.Endpoint != "" && r.d.Endpoints.Works(name.Route, name.Endpoint)
	for _, level := range job.Priorities {
		if other := r.levels.Of(level).Find(name); other != nil {
			p.works, p.sibling, other.sibling = other.works, other.sibling, p
			break
		}
	}
	p.turns().Join(&p.turn, name, p)
	return p
}

func (p *partition) leave() {
	before := p
	for before.sibling != p {
		before = before.sibling
	}
	before.sibling, p.sibling = p.sibling, p
	p.turns().Leave(&p.turn)
}

func (p *partition) turns() *scheduler.Turns[*partition] { return p.route.levels.Of(p.Priority) }

// allLevels yields the partition and its siblings.
func (p *partition) allLevels(yield func(*partition) bool) {
	for level := p; yield(level) && level.sibling != p; {
		level = level.sibling
	}
}

// suspend takes the partition out of the turns until resume.
func (p *partition) suspend() {
	p.isSuspended = true
	p.update()
}

// recheckOwnRate keeps an endpoint's own rate from suspending it for more than a second
// at a time, since that rate can be changed without the limiter hearing of it.
func (p *partition) recheckOwnRate() {
	if p.scope().RatePerSecond > 0 {
		p.recheckIn(time.Second)
	}
}

// recheckIn has the partition ask for a permit again, whether or not its limiter wakes it.
func (p *partition) recheckIn(wait time.Duration) {
	if p.recheck == nil {
		p.recheck = time.AfterFunc(wait, p.Wake)
	} else {
		p.recheck.Reset(wait)
	}
}

// Wake is for the partition's limiter to call, on any goroutine.
func (p *partition) Wake() { p.route.d.inbox.post(p.resume) }

// resume lets all levels take turns again at once, or a low one could take the permit that a high one waits for.
func (p *partition) resume() {
	if p.route.levels.Find(p.Partition) != p { // a limiter may call after the partition is gone
		return
	}
	for level := range p.allLevels {
		level.isSuspended = false
	}
	p.update()
	p.route.activate()
}

func (p *partition) noteRead() {
	p.unread--
	p.update()
	p.route.activate()
}

// update tells the turns whether the partition and its siblings could use a place, and
// frees it, and then its route, if there is nothing left to do.
func (p *partition) update() {
	for level := range p.allLevels {
		level.turns().SetReady(&level.turn, level.wantsPlace() && !level.isSuspended && level.hasPlace())
	}
	if p.wantsPlace() || p.turn.InFlight() > 0 || p.settling > 0 {
		return
	}
	p.leave()
	if r := p.route; r.levels.IsEmpty() {
		delete(r.d.routes, r.name)
	}
}

// hasPlace reports whether the partition's own limit allows one more attempt. An
// endpoint has one at a time until it is known to work, and more places are of no use
// while a job waits for room.
func (p *partition) hasPlace() bool {
	if p.route.inForce == nil || p.unread > 0 {
		return false
	}
	r, inFlight := p.route, 0
	for level := range p.allLevels {
		inFlight += level.turn.InFlight()
	}
	switch limit := r.inForce.PerTenant.Concurrency; {
	case p.isUnproven():
		return inFlight == 0
	case limit > 0:
		return inFlight < limit
	}
	// An endpoint that works may begin to hang at any time, so it leaves as many places free as it has.
	return p.Endpoint == "" || inFlight < max(1, r.inForce.Concurrency-r.inFlight)
}

// scope says whose per_tenant limits the partition is under.
func (p *partition) scope() flow.Scope {
	if p.Endpoint == "" {
		return flow.Scope{Name: p.Tenant}
	}
	scope := flow.Scope{Name: p.Endpoint}
	if e := p.route.d.Endpoints.Get(p.Route, p.Endpoint); e != nil {
		scope.RatePerSecond = e.RatePerSecond
	}
	return scope
}

func (p *partition) isUnproven() bool { return p.Endpoint != "" && !p.works }

func (p *partition) isFailing() bool {
	return p.Endpoint != "" && p.route.d.Endpoints.IsFailing(p.Route, p.Endpoint)
}

// place is one unit of a route's concurrency, held for one attempt.
type place struct {
	partition *partition
	permit    flow.Permit
	start     scheduler.Start
	failing   bool // it is one of the half that failing endpoints may hold
	isDetour  bool // it has no permit: the route is held, and its job is to go to a fallback
}

func (pl place) take() {
	r := pl.partition.route
	pl.partition.turns().Start(&pl.partition.turn)
	r.inFlight++
	if pl.failing {
		r.failingInFlight++
	}
}

func (pl place) free() {
	r := pl.partition.route
	pl.partition.turns().End(&pl.partition.turn)
	r.inFlight--
	if pl.failing {
		r.failingInFlight--
	}
}
