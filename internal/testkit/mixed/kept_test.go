package mixed

import "net/http"

// keptJob returns a delivered job that relay still has whole, or nil.
func (c *customer) keptJob() *job {
	c.settle()
	kept := c.jobsWhere(func(j *job) bool { return j.is(delivered) && keeps(j.route) })
	if len(kept) == 0 {
		return nil
	}
	return pick(c, kept...)
}

func (c *customer) fetchResponse() {
	if j := c.keptJob(); j != nil {
		c.checkResponse(nil, j)
	}
}

func (c *customer) checkResponse(from *relay, j *job) {
	got := c.ask(request{method: http.MethodGet, path: "/api/v1/jobs/" + j.id + "/response", to: from}, http.StatusOK)
	if string(got.body) != j.response() {
		c.fail("the kept response of %v is %q", j, got.body)
	}
}

// resend makes a new job of a kept one. It has a body of its own, by which the upstream tells them apart.
func (c *customer) resend() {
	original := c.keptJob()
	if original == nil {
		return
	}
	j := c.newJob(original.route)
	req := post("/api/v1/requests/"+original.id+"/replay", object{"resend": true, "body": j.body()})
	got, answered := c.try(req)
	if !answered {
		mayBeUnstored(j)
		return
	}
	c.want(req, got, http.StatusOK)
	type resent struct {
		ID string `json:"request_id"`
	}
	c.accept(j, decode[resent](c, got).ID)
}
