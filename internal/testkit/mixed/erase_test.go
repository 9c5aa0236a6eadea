package mixed

import (
	"net/http"
	"slices"
	"time"
)

// erase makes the call on every relay, since each has a request log of its own.
func (c *customer) erase(selection object, jobs []*job) {
	stored := len(slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.isStored() }))
	for i, r := range c.relays {
		req := post("/api/v1/erase", selection)
		req.to = r
		got := c.ask(req, http.StatusOK)
		if i > 0 {
			continue
		}
		if count := decode[bulkReply](c, got).Count; count < stored && !got.repeated && c.settledAt == c.crashes.Load() {
			c.fail("the erasure counted %d requests, and %d jobs were stored", count, stored)
		}
		now := c.now()
		for _, j := range jobs {
			if got.repeated {
				j.mayHaveBeenFreed()
			}
			if !j.settled {
				c.countRest(j, j.may, atMostOne)
			}
			if !j.is(endedOnRequest) {
				j.ended = now
			}
			j.expect(erased)
		}
	}
}

// eraseTenant is the customer's last operation.
func (c *customer) eraseTenant() {
	c.windUp()
	c.erase(object{pick(c, "tenant", "text"): c.tenant}, c.ownJobs())
	c.left, c.gone = true, []string{c.tenant}
	c.settle()
}

// windUp removes what names the customer but is not its tenant's request: its endpoints, and the vendor's events.
func (c *customer) windUp() {
	for len(c.endpoints) > 0 {
		c.remove(c.endpoints[0])
	}
	if events := c.jobsWhere(func(j *job) bool { return j.route == vendorRoute && j.may != erased }); len(events) > 0 {
		c.erase(object{"ids": idsOf(events)}, events)
	}
}

func (c *customer) eraseLongLine() {
	c.parkLine(longLine)
	c.eraseTenant()
}

// setMoving submits jobs that move to the DLQ and to the kept jobs, not in the order stored.
func (c *customer) setMoving(n int) {
	jobs := c.keyedJobs(importRoute, n, func(j *job) {
		if c.oneIn(2) {
			j.refuse(statusRefused)
		}
		j.delay(time.Duration(c.between(2, 100)) * time.Millisecond)
	})
	c.acknowledge(c.ask(batchOf(jobs), http.StatusAccepted), jobs)
}

func (c *customer) eraseMovingJobs() {
	c.windUp() // now, so that nothing comes between the next two
	c.setMoving(1000)
	c.eraseTenant()
}

// countMovingJobs makes dry runs, which give an erasure's search many more chances to miss a job.
func (c *customer) countMovingJobs() {
	const want = 300
	since := time.Now().Add(2 * time.Millisecond).Truncate(time.Millisecond) // of no earlier job
	time.Sleep(time.Until(since))
	c.setMoving(want)
	dryRun := post("/api/v1/erase", object{"tenant": c.tenant, "route": importRoute, "since": since, "dry_run": true})
	for tries := 0; tries < 100 && c.pendingOn(importRoute) > 0; tries++ {
		if got := decode[bulkReply](c, c.ask(dryRun, http.StatusOK)).Count; got != want {
			c.fail("an erasure would take %d of %d moving jobs", got, want)
		}
	}
}

// eraseByText erases one job by what its body says, and must leave the others.
func (c *customer) eraseByText() {
	c.submitBatch()
	c.settle()
	found := c.jobsWhere(func(j *job) bool {
		return j.isStored() && !j.is(waiting) && j.endpoint == nil && j.route != vendorRoute
	})
	if len(found) == 0 {
		return
	}
	j := pick(c, found...)
	c.erase(object{"tenant": c.tenant, "text": j.Mark}, []*job{j})
	c.gone = append(c.gone, j.Mark)
	c.settle()
}
