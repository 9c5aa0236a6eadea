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
	// AcceptBy accepts the jobs, which write stores.
	AcceptBy(jobs []*job.Job, write func() ([]job.Receipt, error)) ([]job.Receipt, error)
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
		for s.wait(s.outboxWanted, nil) {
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
	seq     int64
	job     job.Job
	headers map[string]string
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

// accept returns the rows whose key was used for another request, marked as dead, to be accepted next.
func (d *drainer) accept(rows []*outboxRow) (reused []*outboxRow, err error) {
	jobs, seqs := make([]*job.Job, len(rows)), make([]int64, len(rows))
	for i, row := range rows {
		jobs[i], seqs[i] = &row.job, row.seq
	}
	receipts, err := d.acceptor.AcceptBy(jobs, func() ([]job.Receipt, error) { return d.move(jobs, seqs) })
	for i, receipt := range receipts {
		if j := jobs[i]; receipt.ID.IsZero() {
			j.Dedup, j.Due, j.DeadAt, j.DeathCause = job.Dedup{}, time.Time{}, time.Now(), keyReusedCause
			reused = append(reused, rows[i])
		}
	}
	return reused, err
}

// move stores the jobs and deletes their rows, in one transaction. A job that is refused keeps
// its row, and has a zero receipt. There are no receipts if another relay has taken any of the rows.
func (d *drainer) move(jobs []*job.Job, seqs []int64) ([]job.Receipt, error) {
	batch := make([]*submission, len(jobs))
	for i := range jobs {
		batch[i] = d.newSubmission(jobs[i:i+1], job.Quota{}, job.ID{})
	}
	in := d.newAcceptArgs(batch...)
	unstored, err := collect(d.life, d.Store, d.work, "drain the outbox", pgx.RowToStructByPos[unstoredJob],
		`SELECT * FROM accept_outbox($1, $2, $3, $4, $5)`, in.jobs, in.arrivals, in.keys, in.callbacks, seqs)
	if err != nil || len(unstored) > 0 && unstored[0].Reason == "taken" {
		return nil, err
	}
	if err := d.answer(in, unstored); err != nil {
		return nil, err
	}
	receipts := make([]job.Receipt, len(jobs))
	for i, sub := range batch {
		if sub.refusal == nil {
			receipts[i] = sub.receipts[0]
		}
	}
	return receipts, nil
}
