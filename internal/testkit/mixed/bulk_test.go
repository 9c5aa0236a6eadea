package mixed

import (
	"net/http"
	"slices"
)

// longLine is more jobs than a bulk action takes in one step.
const longLine = 1300

// stopWaiting is for a call that ends waiting jobs, and passes over those in flight.
func (j *job) stopWaiting(end states) {
	if j.may == waiting {
		j.expect(end)
	} else {
		j.allow(end)
	}
}

// resolveDoubts learns which unanswered submissions were stored, while their jobs can still be told by their bodies.
func (c *customer) resolveDoubts() {
	if slices.ContainsFunc(c.jobs, func(j *job) bool { return !j.settled && j.may.has(unstored) }) {
		c.settle()
	}
}

// anySelection returns the body of a bulk call, and the jobs that it picks.
func (c *customer) anySelection() (object, []*job) {
	route := pick(c, plainRoute, keptRoute, hooksRoute)
	onRoute := c.jobsWhere(func(j *job) bool { return j.route == route && j.id != "" })
	switch {
	case c.oneIn(2):
		return object{"tenant": c.tenant}, c.ownJobs()
	case c.oneIn(2) || len(onRoute) == 0:
		return object{"tenant": c.tenant, "route": route}, onRoute
	default:
		some := onRoute[c.rand.IntN(len(onRoute)):]
		return object{"ids": idsOf(some)}, some
	}
}

// ownJobs leaves out the vendor's events, which have no tenant.
func (c *customer) ownJobs() []*job {
	return c.jobsWhere(func(j *job) bool { return j.route != vendorRoute })
}

func idsOf(jobs []*job) (ids []string) {
	for _, j := range jobs {
		ids = append(ids, j.id)
	}
	return ids
}

type bulkReply struct {
	Count           int
	SkippedExpired  int `json:"skipped_expired"`
	SkippedDisabled int `json:"skipped_disabled"`
	Skipped         int
}

// end makes a bulk call that ends jobs, and checks that it counted those that it ended.
func (c *customer) end(path string, selection object, jobs []*job, state states, expect func(*job)) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.is(endedOnRequest) })
	crashes := c.settledAt
	got := c.ask(post(path, selection), http.StatusOK)
	now := c.now()
	for _, j := range jobs {
		expect(j)
		if got.repeated {
			j.mayHaveBeenFreed()
		}
		j.ended = now
	}
	c.settle()
	ended := slices.DeleteFunc(jobs, func(j *job) bool { return !j.is(state) })
	if count := decode[bulkReply](c, got).Count; count != len(ended) && !got.repeated && crashes == c.crashes.Load() {
		c.fail("%s counted %d jobs, and %d are %v", path, count, len(ended), state)
	}
}

// mayHaveBeenFreed is for a call that was cut short, perhaps just after it ended the job ahead of this one.
func (j *job) mayHaveBeenFreed() {
	if j.barred && j.notBefore.IsZero() && j.controls["X-Relay-Order-Key"] != "" && j.endpoint == nil {
		j.barred = false
		j.allow(delivered)
	}
}

func (c *customer) cancel(selection object, jobs []*job) {
	c.end("/api/v1/requests/cancel", selection, jobs, cancelled, func(j *job) { j.stopWaiting(cancelled) })
}

// cancelSome cancels what waits, and whatever it catches of a batch that is being delivered.
func (c *customer) cancelSome() {
	c.submitBatch()
	c.resolveDoubts()
	c.cancel(c.anySelection())
}

func (c *customer) cancelLongLine() {
	c.parkLine(longLine)
	c.resolveDoubts()
	c.cancel(object{"tenant": c.tenant}, c.ownJobs())
}

// cancelFirstOfLine lets the others go, in their order.
func (c *customer) cancelFirstOfLine() {
	line := c.parkLine(c.between(2, 30))
	c.settle()
	for _, j := range line[1:] {
		j.barred = false
		j.expect(delivered)
	}
	c.cancel(object{"ids": idsOf(line[:1])}, line[:1])
}

func (c *customer) discardSome() {
	c.submitBatch()
	c.resolveDoubts()
	selection, jobs := c.anySelection()
	c.end("/api/v1/dlq/discard", selection, jobs, discarded, func(j *job) {
		switch {
		case j.is(dead):
			j.expect(discarded)
		case j.may.has(dead):
			j.allow(discarded)
		}
	})
}

// revive readies the upstream and the model for a dead job's replay.
func (c *customer) revive(j *job) {
	c.upstream.mend(j)
	j.barred, j.replayed, j.seen = false, true, 0
	j.expect(delivered)
}

func (c *customer) replaySome() {
	c.settle()
	selection, jobs := c.anySelection()
	includeExpired := slices.ContainsFunc(jobs, (*job).expires) && c.oneIn(2)
	if includeExpired {
		selection["include_expired"] = true
	}
	var want bulkReply
	for _, j := range jobs {
		switch {
		case !j.is(dead):
		case j.endpoint != nil && j.endpoint.deleted:
			want.Skipped++
		case j.endpoint != nil && j.endpoint.disabled:
			want.SkippedDisabled++
		case j.expires() && !includeExpired:
			want.SkippedExpired++
		default:
			want.Count++
			c.revive(j)
		}
	}
	got := c.ask(post("/api/v1/dlq/replay", selection), http.StatusOK)
	if counts := decode[bulkReply](c, got); counts != want && !got.repeated && c.settledAt == c.crashes.Load() {
		c.fail("the replay counted %+v, want %+v", counts, want)
	}
}
