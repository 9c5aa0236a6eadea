package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"relay/internal/job"
	"relay/internal/webhook/signature"
)

// client calls relay as an app would, and as Stripe would.
type client struct {
	base, inbound string // the URLs of the two ports
	http          *http.Client
}

// call makes a sync call and returns its id.
func (c *client) call(ctx context.Context, route, idempotencyKey, body string) (string, error) {
	header, err := c.do(ctx, http.MethodPost, "/api/v1/relay/"+route, body, new(struct{}), job.IdempotencyKey, idempotencyKey)
	return header.Get("X-Relay-Request-Id"), err
}

// submit hands relay a job and returns its id. target is a route, with or without a path.
func (c *client) submit(ctx context.Context, target, body string) (string, error) {
	var r receipt
	_, err := c.do(ctx, http.MethodPost, "/api/v1/jobs/"+target, body, &r)
	return r.JobID, err
}

type receipt struct {
	JobID    string `json:"job_id"`
	Endpoint string `json:"endpoint"`
}

// addCustomer gives the customer of this name an endpoint at the upstream.
func (c *client) addCustomer(ctx context.Context, name, upstreamURL string) error {
	spec := fmt.Sprintf(`{"url":%q,"secret":%q}`, upstreamURL+"/customers/"+name, customerSecret)
	_, err := c.do(ctx, http.MethodPut, "/api/v1/endpoints/customer-hooks/"+name, spec, new(struct{}))
	return err
}

// publish sends an event to the customers, and returns a receipt for each.
func (c *client) publish(ctx context.Context, event string) ([]receipt, error) {
	var reply struct{ Jobs []receipt }
	_, err := c.do(ctx, http.MethodPost, "/api/v1/events/customer-hooks", sampleEvent(event), &reply, "X-Relay-Event", event)
	return reply.Jobs, err
}

// sendAsStripe posts a signed event to the inbound port, and returns the id of its job.
func (c *client) sendAsStripe(ctx context.Context, event string) (string, error) {
	j := job.Job{Request: job.Request{Body: []byte(sampleEvent(event))}}
	header := http.Header{"User-Agent": {"relay-demo as Stripe"}}
	for name, value := range verifier(signature.Stripe{}, stripeSecret).Sign(&j, time.Now()).All() {
		header.Set(string(name), string(value))
	}
	var r receipt
	_, err := c.send(ctx, http.MethodPost, c.inbound+"/api/v1/webhook/stripe-inbound", header, string(j.Body), &r)
	return r.JobID, err
}

// await returns the request's record once it is finished or dead.
func (c *client) await(ctx context.Context, id string) (job.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for {
		var record job.Record
		_, err := c.do(ctx, http.MethodGet, "/api/v1/requests/"+id, "", &record)
		if err == nil && (record.Status.IsFinished() || record.Status == job.Dead) {
			return record, nil
		}
		// An error may pass: a sync call is logged a moment after its reply.
		select {
		case <-poll.C:
		case <-ctx.Done():
			return record, fmt.Errorf("wait for the end of request %s: %w", id, cmp.Or(err, ctx.Err()))
		}
	}
}

// do makes one of the app's calls. fields are further headers: a name, its value, and so on.
func (c *client) do(ctx context.Context, method, path, body string, reply any, fields ...string) (http.Header, error) {
	header := http.Header{"User-Agent": {"relay-demo"}}
	header.Set("Authorization", "Bearer demo-upstream-token") // to show that it is masked
	for field := range slices.Chunk(fields, 2) {
		header.Set(field[0], field[1])
	}
	return c.send(ctx, method, c.base+path, header, body, reply)
}

func (c *client) send(ctx context.Context, method, url string, header http.Header, body string, reply any) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, url, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, response.Status, content)
	}
	return response.Header, json.Unmarshal(content, reply)
}
