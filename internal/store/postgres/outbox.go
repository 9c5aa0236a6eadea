package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
)

// Acceptor is the part of intake.Acceptor that takes what apps write with relay.send.
type Acceptor interface {
	// Build completes a job that has its ID, Route, Method, Path and Body, and reports
	// whether this relay has the route. It cannot refuse: it marks a bad job as dead.
	// After an error the row is to be tried again.
	Build(ctx context.Context, j *job.Job, headers map[string]string) (hasRoute bool, err error)
	// CallbackOnEntry returns the callback to store with a job, or nil.
	CallbackOnEntry(j *job.Job) *job.Job
	// Count is told of each new job once it is stored.
	Count(j *job.Job)
}

const (
	// unknownRouteWait is how long a relay leaves the rows of a route that it lacks to any
	// relay that has it, since only that one knows how to dedup them.
	unknownRouteWait = pollEvery + 100*time.Millisecond

	keyReusedCause = "its idempotency key was used for another method, path or body"

	outboxQuery = `
		SELECT seq, id, route, method, path, headers, body FROM (
			SELECT *, sum(length(body)) OVER (ROWS UNBOUNDED PRECEDING) - length(body) AS ahead FROM (
				SELECT * FROM outbox WHERE route <> ALL ($1) ORDER BY seq LIMIT $2) first) weighed
		WHERE ahead < $3`
)

// StartOutbox begins to drain the outbox, until Close. Call it once.
func (s *Store) StartOutbox(acceptor Acceptor) {
	s.running.Go(func() {
		d := drainer{Store: s, acceptor: acceptor, unknownRoutes: map[string]time.Time{}}
		for s.receive(s.outboxWanted) {
			for d.takeBatch() {
			}
		}
	})
}

type drainer struct {
	*Store
	acceptor      Acceptor
	unknownRoutes map[string]time.Time // when each route that this relay lacks was first met, since the outbox was last empty
}

// outboxRow is a row of the outbox.
type outboxRow struct {
	seq      int64
	job      job.Job
	headers  map[string]string
	callback *job.Job
}

func scanOutboxRow(r pgx.CollectableRow) (*outboxRow, error) {
	var row outboxRow
	var id string
	err := r.Scan(&row.seq, &id, &row.job.Route, &row.job.Method, &row.job.Path, &row.headers, &row.job.Body)
	if err == nil {
		row.job.ID, err = job.ParseID(id)
	}
	return &row, err
}

// takeBatch turns the first rows into jobs, and reports whether to go on at once. A
// transaction's rows appear together and are read in order, so its jobs keep their order.
func (d *drainer) takeBatch() bool {
	left := []string{} // routes
	for route, met := range d.unknownRoutes {
		if time.Since(met) < unknownRouteWait {
			left = append(left, route)
		}
	}
	rows, err := collect(d.life, d.Store, d.work, "read the outbox", scanOutboxRow, outboxQuery, left, maxBatch, maxBatchBytes)
	if err != nil || len(rows) == 0 {
		if len(left) == 0 {
			clear(d.unknownRoutes)
		}
		return false
	}
	var ready []*outboxRow
	for _, row := range rows {
		route := row.job.Route
		hasRoute, err := d.acceptor.Build(d.life, &row.job, row.headers)
		if err != nil {
			return false // the rows stay, in order, for the next poll
		}
		if !hasRoute && d.unknownRoutes[route].IsZero() {
			d.unknownRoutes[route], left = time.Now(), append(left, route)
		}
		if !slices.Contains(left, route) {
			ready = append(ready, row)
		}
	}
	for len(ready) > 0 && err == nil {
		ready, err = d.accept(ready)
	}
	return err == nil
}

// accept stores the jobs with their callbacks and deletes their rows, in one transaction. It
// returns those whose key was used for another request, marked as dead, to be stored next.
func (d *drainer) accept(rows []*outboxRow) (reused []*outboxRow, err error) {
	batch, seqs := make([]*submission, len(rows)), make([]int64, len(rows))
	callbacks, subjects := []jobRow{}, []int{}
	for i, row := range rows {
		batch[i] = d.newSubmission([]*job.Job{&row.job}, job.Quota{}, job.ID{})
		seqs[i] = row.seq
		row.callback = d.acceptor.CallbackOnEntry(&row.job)
		if row.callback != nil {
			callbacks, subjects = append(callbacks, d.encodeJob(row.callback)), append(subjects, i+1)
		}
	}
	in := d.newAcceptArgs(batch...)
	unstored, err := collect(d.life, d.Store, d.work, "drain the outbox", pgx.RowToStructByPos[unstoredJob],
		`SELECT * FROM accept_outbox($1, $2, $3, $4, $5, $6)`, in.jobs, in.arrivals, in.keys, seqs, callbacks, subjects)
	if err != nil || len(unstored) > 0 && unstored[0].Reason == "taken" {
		return nil, err
	}
	if err := d.answer(in, unstored); err != nil {
		return nil, err
	}
	for i, row := range rows {
		switch j := &row.job; {
		case batch[i].refusal != nil:
			j.Dedup, j.Due, j.DeadAt, j.DeathCause = job.Dedup{}, time.Time{}, time.Now(), keyReusedCause
			reused = append(reused, row)
		case !batch[i].receipts[0].Duplicate:
			d.acceptor.Count(j)
			if row.callback != nil {
				d.acceptor.Count(row.callback)
				d.due.announceJob(row.callback)
			}
		}
	}
	return reused, nil
}
