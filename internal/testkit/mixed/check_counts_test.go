package mixed

import (
	"fmt"
	"strings"
)

const (
	acceptedTotal  = "relay_jobs_accepted_total"
	deliveredTotal = "relay_jobs_delivered_total"
	deadTotal      = "relay_jobs_dead_total"
)

type counter struct{ route, metric string }

// span is the values that a counter may have. It is wider than one only for jobs that were erased on their way.
type span struct{ least, most int }

var (
	exactlyOne = span{1, 1}
	atMostOne  = span{0, 1}
)

func (r *run) count(route, metric string, by span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counters == nil {
		r.counters = map[counter]span{}
	}
	sum := r.counters[counter{route, metric}]
	r.counters[counter{route, metric}] = span{sum.least + by.least, sum.most + by.most}
}

// countRest counts a job's coming to rest in a state.
func (r *run) countRest(j *job, state states, by span) {
	if state == discarded && j.seen != dead { // it died unseen
		state = dead
	}
	if state.has(delivered) {
		r.count(j.route, deliveredTotal, by)
	}
	if state.has(dead) {
		r.count(j.route, deadTotal, by)
	}
	if state.has(delivered|dead) && j.route == keptRoute {
		r.count(callbackRoute, acceptedTotal, by)
	}
}

// checkCounters compares the sum of the relays' counters with the model. It waits, since
// a counter moves just after what it counts.
func (c *customer) checkCounters() {
	c.await("the counters to add up", func() (string, bool) {
		var wrong []string
		for _, route := range routes {
			for _, metric := range []string{acceptedTotal, deliveredTotal, deadTotal} {
				if route == callbackRoute && metric == deliveredTotal { // an erasure takes callbacks that the model does not follow
					continue
				}
				got, want := 0, c.counters[counter{route, metric}]
				for _, r := range c.relays {
					got += r.metric(metric, route)
				}
				if got < want.least || got > want.most {
					wrong = append(wrong, fmt.Sprintf("%s of %s is %d, want %d to %d", metric, route, got, want.least, want.most))
				}
			}
		}
		return strings.Join(wrong, "; "), wrong == nil
	})
}

func (r *relay) metric(name, route string) int { return int(r.Metric(name, `route="`+route+`"`)) }

// routeStatus is an item of GET /api/v1/routes.
type routeStatus struct {
	Name         string
	Pending, DLQ int
	KeepMs       int `json:"keep_ms"`
}

func (c *customer) routesOn(from *relay) map[string]routeStatus {
	byName := map[string]routeStatus{}
	for _, route := range get[struct{ Items []routeStatus }](c, from, "/api/v1/routes").Items {
		byName[route.Name] = route
	}
	return byName
}

// checkBacklogs holds each route's counts, its gauges and the totals of its lists to the model.
func (c *customer) checkBacklogs() {
	type backlog struct{ Pending, Dead int }
	model := map[string]backlog{}
	for _, other := range c.customers {
		for _, j := range other.jobs {
			b := model[j.route]
			switch j.may {
			case waiting:
				b.Pending++
			case dead:
				b.Dead++
			}
			model[j.route] = b
		}
	}
	from := c.anyRelay()
	counts := c.routesOn(from)
	for _, route := range routes {
		total := func(status string) int {
			return get[struct{ Total int }](c, from, "/api/v1/requests?limit=1&route="+route+"&status="+status).Total
		}
		for source, got := range map[string]backlog{
			"counts": {counts[route].Pending, counts[route].DLQ},
			"gauges": {from.metric("relay_jobs_pending", route), from.metric("relay_dlq_jobs", route)},
			"lists":  {total("queued"), total("dlq")},
		} {
			if got != model[route] {
				c.fail("the %s of %s say %+v, want %+v", source, route, got, model[route])
			}
		}
	}
}
