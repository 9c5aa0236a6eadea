package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"relay/internal/job"
)

// client calls relay as an app would.
type client struct {
	base string
	http *http.Client
}

// call makes a sync call and returns its id.
func (c *client) call(ctx context.Context, route, idempotencyKey, body string) (string, error) {
	header, err := c.do(ctx, http.MethodPost, "/api/v1/relay/"+route, idempotencyKey, body, new(struct{}))
	return header.Get("X-Relay-Request-Id"), err
}

// submit hands relay a job and returns its id. target is a route, with or without a path.
func (c *client) submit(ctx context.Context, target, body string) (string, error) {
	var receipt struct {
		JobID string `json:"job_id"`
	}
	_, err := c.do(ctx, http.MethodPost, "/api/v1/jobs/"+target, "", body, &receipt)
	return receipt.JobID, err
}

// await returns the request's record once it is finished or dead.
func (c *client) await(ctx context.Context, id string) (job.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for {
		var record job.Record
		_, err := c.do(ctx, http.MethodGet, "/api/v1/requests/"+id, "", "", &record)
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

func (c *client) do(ctx context.Context, method, path, idempotencyKey, body string, reply any) (http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "relay-demo")
	request.Header.Set("Authorization", "Bearer demo-upstream-token") // to show that it is masked
	if idempotencyKey != "" {
		request.Header.Set(job.IdempotencyKey, idempotencyKey)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, content)
	}
	return response.Header, json.Unmarshal(content, reply)
}
