package deliver

import (
	"slices"
	"time"

	"relay/internal/job"
	"relay/internal/routing/flow"
)

// A job that goes to a fallback keeps the place that its own route gave it, and needs one of
// the fallback's too. Its worker waits for that as a visitor, in the fallback's partition
// of the same tenant and priority. So all of the fallback's limits and turns hold for it,
// and a route takes no more jobs than its fallback can absorb.
//
// Only the dispatcher's goroutine runs what is in this file.

// visitor is a worker that waits for a place of another route.
type visitor struct {
	partition *partition
	given     chan place // has room for the one
}

// visits is a partition's visitors.
type visits struct {
	visitors []*visitor
	wentLast bool // one of them had the partition's latest place
}

// admitVisitor puts v in line at the named partition.
func (d *Dispatcher) admitVisitor(v *visitor, name job.Partition) {
	r := d.route(name.Route)
	v.partition = r.levels.Find(name)
	if v.partition == nil {
		v.partition = r.join(name)
	}
	v.partition.visitors = append(v.partition.visitors, v)
	v.partition.update()
	r.activate()
}

// endVisit takes v out of the line, or frees the place that it was given.
func (v *visitor) endVisit() {
	p := v.partition
	if i := slices.Index(p.visitors, v); i >= 0 {
		p.visitors = slices.Delete(p.visitors, i, i+1)
	} else {
		place{partition: p}.free()
		p.route.startAhead()
	}
	if len(v.given) > 0 { // it had stopped waiting
		(<-v.given).permit.Return()
	}
	p.update()
	p.route.activate()
}

func (p *partition) wantsPlace() bool { return p.hasDue || len(p.visitors) > 0 }

// isVisitorsTurn has visitors and the partition's own jobs alternate.
func (p *partition) isVisitorsTurn() bool { return len(p.visitors) > 0 && (!p.hasDue || !p.wentLast) }

// tryPlace asks the route's gate for the permit of the partition's next place. While
// a breaker or a cooldown holds the route and not a fallback, a place needs none.
func (p *partition) tryPlace() (place, flow.Obstacle) {
	r := p.route
	mayMove := r.inForce.HasFallback() && !p.isVisitorsTurn()
	if mayMove {
		if wait := r.inForce.Gate.YieldsFor(); wait > 0 {
			p.recheckIn(wait)
			return place{}, flow.TenantLimits // another partition may have visitors
		}
	}
	permit, obstacle := r.inForce.Gate.TryJob(p.scope(), r.wake, p)
	if obstacle == flow.NoObstacle || !mayMove {
		return place{partition: p, permit: permit}, obstacle
	}
	isOpen, wait := r.inForce.Detour(p.Tenant)
	if isOpen {
		return place{partition: p, isDetour: true}, flow.NoObstacle
	}
	// No gate tells of a hold that begins, of the end of a fallback's, or of a pause.
	if wait == 0 {
		p.recheckIn(time.Second)
		return place{}, obstacle
	}
	p.recheckIn(min(wait, time.Second))
	return place{}, flow.TenantLimits // another tenant may find a fallback open
}

// give hands a place to a visitor, if it is their turn, or else has a job claimed for it.
func (d *Dispatcher) give(pl place) {
	p := pl.partition
	p.wentLast = p.isVisitorsTurn()
	if !p.wentLast {
		d.request(pl)
		return
	}
	p.route.levels.Count(p.Priority)
	p.visitors[0].given <- pl
	p.visitors = slices.Delete(p.visitors, 0, 1)
	pl.take()
	p.update()
}
