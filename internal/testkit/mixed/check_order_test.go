package mixed

import (
	"fmt"
	"math"
	"slices"
)

// areStragglers reports whether each sending after a job's end can have been under way
// before it. No clock can tell that, so it goes by who sent it: a process has at most
// one attempt of a job under way. On the local store that attempt holds the job, so it is
// that of a process which was killed, unless the job or its endpoint was taken from under it.
func (c *customer) areStragglers(j *job, sendings []sending, end moment) bool {
	latest := end.process - 1
	switch {
	case c.db != nil:
		latest = math.MaxInt
	case j.may == erased || j.endpoint != nil && j.endpoint.deleted:
		latest = end.process
	}
	var senders []int
	for _, s := range sendings {
		if s.sendings <= end.sendings {
			continue
		}
		if s.process > latest || slices.Contains(senders, s.process) {
			return false
		}
		senders = append(senders, s.process)
	}
	return true
}

// checkOrder holds each job of an order key to be over when the next is first sent.
// A replayed job has left its place.
func (c *customer) checkOrder() (faults []string) {
	type line struct {
		route, key string
		endpoint   *endpoint
	}
	last := map[line]*job{}
	for _, j := range c.jobs {
		l := line{j.route, j.controls["X-Relay-Order-Key"], j.endpoint}
		if l.key == "" || j.replayed {
			continue
		}
		sendings := c.upstream.sendingsOf(j)
		if len(sendings) == 0 {
			continue
		}
		if ahead := last[l]; ahead != nil && !c.wasOver(ahead, sendings[0].moment) {
			faults = append(faults, fmt.Sprintf("%v\n    sendings: %v\n  overtook %v\n    sendings: %v", j, sendings, ahead, c.upstream.sendingsOf(ahead)))
		}
		last[l] = j
	}
	return faults
}

func (c *customer) wasOver(j *job, then moment) bool {
	sendings := c.upstream.sendingsOf(j)
	taken := slices.ContainsFunc(sendings, func(s sending) bool { return s.succeeded() && s.sendings < then.sendings })
	return (taken || !j.is(delivered)) && c.areStragglers(j, sendings, then)
}
