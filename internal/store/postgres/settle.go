package postgres

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"relay/internal/job"
)

const (
	settleRetryEvery = 100 * time.Millisecond

	// A batch of fewer outcomes than this may wait for more, until maxLinger after their claim.
	fullEnough = 16
	maxLinger  = 3 * time.Millisecond
)

// settlement is one Settle and, once its batch has committed, the database's answer.
type settlement struct {
	job.Settlement
	lease
	cohort *cohort
	job    *job.Job
	status any // the job's next; nil for a release
	size   any // what it then counts against the quotas; nil if that stays

	progress, callback, response row
	isRecorded                   bool
}

// Settle implements store.Queue. It returns once the outcome is committed, or
// ErrLeaseLost if the job may have gone to another relay.
func (s *Store) Settle(ctx context.Context, j *job.Job, how job.Settlement) error {
	held := leaseOf(j)
	cohort := s.leases.cohortOf(held)
	if cohort == nil {
		return job.ErrLeaseLost
	}
	defer s.leases.remove(held)
	st, bytes := s.newSettlement(held, j, how)
	st.cohort = cohort
	cohort.attempting.Add(-1)
	for {
		err := s.outcomes.do(ctx, st, bytes)
		switch {
		case err == nil && st.isRecorded:
			return nil
		case err == nil:
			return job.ErrLeaseLost
		}
		select {
		case <-time.After(settleRetryEvery):
		case <-ctx.Done():
			return err
		case <-s.life.Done():
			return err
		}
	}
}

var nextStatus = map[job.Outcome]any{job.Succeed: string(job.Delivered), job.Retry: string(job.Retrying), job.Die: string(job.Dead)}

// newSettlement also returns about how many bytes the settlement adds to a batch.
func (s *Store) newSettlement(held lease, j *job.Job, how job.Settlement) (st *settlement, bytes int) {
	st = &settlement{Settlement: how, lease: held, job: j, status: nextStatus[how.Outcome], progress: s.appendProgress(nil, held.id, j)}
	if how.Outcome == job.Retry && j.AttemptCount == 0 { // none of its attempts has counted
		st.status = string(job.Queued)
	}
	if how.Outcome != job.Succeed {
		st.Keep = 0
	}
	switch {
	case how.Outcome == job.Succeed && how.Keep <= 0:
		st.size, st.Keep = int64(0), 0
	case how.Outcome != job.Release && how.Response != nil:
		st.response, bytes = s.responseRow(held.id, how.Response)
		st.size = int64(sizeOf(j) + bytes)
	}
	if how.Callback != nil && st.endsJob() {
		st.callback, bytes = s.newJobRow(how.Callback), bytes+sizeOf(how.Callback)
	}
	return st, bytes
}

func (st *settlement) endsJob() bool { return st.Outcome == job.Succeed || st.Outcome == job.Die }

// lingerForCohort returns how long a batch of outcomes may wait for those of the jobs that
// were claimed with its first or its last. A fast upstream answers them all within moments,
// and a call to the database costs about as much as ten more jobs in it. So the first
// outcome should not take a commit for itself, and make the others wait for the next.
// The wait counts from the claim, so an outcome from a slow upstream starts none.
func lingerForCohort(batch []*settlement) time.Duration {
	first, last := batch[0].cohort, batch[len(batch)-1].cohort
	if len(batch) >= fullEnough || first.attempting.Load() <= 0 && last.attempting.Load() <= 0 {
		return 0
	}
	return maxLinger - time.Since(last.claimedAt)
}

func (s *Store) settleAll(batch []*settlement) error {
	// The jobs are locked in this order.
	slices.SortFunc(batch, func(a, b *settlement) int { return strings.Compare(a.id, b.id) })
	outcomes, lanes, callbacks, responses := make([]row, len(batch)), []pgtype.UUID{}, []row{}, []row{}
	placeIn := func(rows *[]row, r row) any {
		if r == nil {
			return nil
		}
		*rows = append(*rows, r)
		return int32(len(*rows))
	}
	for i, st := range batch {
		j := st.job
		outcomes[i] = append(row{
			st.id, st.token, st.status, st.Wait, numberOrNull(st.Keep), timeOrNull(j.DeadAt), st.size,
			placeIn(&callbacks, st.callback), placeIn(&responses, st.response),
		}, st.progress...)
		if lanes = appendLane(lanes, j); st.callback != nil {
			lanes = appendLane(lanes, st.Callback)
		}
	}
	recorded, err := collect(s.life, s, s.work, "settle", pgx.RowTo[int],
		`SELECT unnest(settle_jobs($1, $2, $3, $4, $5))`, outcomes, lanes, callbacks, responses, s.keepsHistory())
	for _, place := range recorded {
		st := batch[place-1]
		if st.isRecorded = true; st.endsJob() {
			s.ended(st.job)
		} else {
			s.due.announce(st.job.Partition(), st.Wait)
		}
		if st.callback != nil {
			s.due.announceJob(st.Callback)
		}
	}
	return err
}

// appendLane adds the digest of the job's order key, if it has one.
func appendLane(lanes []pgtype.UUID, j *job.Job) []pgtype.UUID {
	if j.OrderKey == "" {
		return lanes
	}
	return append(lanes, uuid(j.OrderDigest()))
}

// ended wakes those who await the job, and the next job of its order key.
func (s *Store) ended(j *job.Job) {
	s.waiters.check(j.ID)
	if j.OrderKey != "" {
		s.due.announce(j.Partition(), 0)
	}
}
