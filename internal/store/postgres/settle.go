package postgres

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"relay/internal/job"
)

const (
	settleRetryEvery = 100 * time.Millisecond

	// A batch of fewer outcomes than this may wait for more, until maxSettleDelay after their claim.
	fullEnough     = 32
	maxSettleDelay = 3 * time.Millisecond
)

// settlement is one Settle and, once its batch has committed, the database's answer.
type settlement struct {
	job.Settlement
	job   *job.Job
	group *claimGroup

	outcome    outcomeRow
	callback   *jobRow
	response   *responseRow
	isRecorded bool
	isReplaced bool // the job was cancelled instead
}

// Settle implements store.Queue. It returns once the outcome is committed, or
// ErrLeaseLost if the job has since been claimed again, or has left the queue.
func (s *Store) Settle(ctx context.Context, j *job.Job, how job.Settlement) error {
	held := leaseOf(j)
	group := s.leases.groupOf(held)
	if group == nil {
		return job.ErrLeaseLost
	}
	defer s.leases.remove(held)
	st, bytes := s.newSettlement(held, j, how)
	st.group = group
	group.attempting.Add(-1)
	for {
		err := s.outcomes.do(ctx, st, bytes)
		switch {
		case err == nil && st.isReplaced:
			return job.ErrReplaced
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

var nextStatus = map[job.Outcome]job.Status{job.Succeed: job.Delivered, job.Retry: job.Retrying, job.Die: job.Dead}

// newSettlement also returns about how many bytes the settlement adds to a batch.
func (s *Store) newSettlement(held lease, j *job.Job, how job.Settlement) (st *settlement, bytes int) {
	o := outcomeRow{
		ID: held.id, Lease: held.token, Wait: how.Wait, DeadAt: zeronull.Timestamptz(j.DeadAt),
		Status:       pgtype.Text{String: string(nextStatus[how.Outcome]), Valid: how.Outcome != job.Release},
		Keep:         pgtype.Interval{Microseconds: how.Keep.Microseconds(), Valid: how.Outcome == job.Succeed && how.Keep > 0},
		AttemptCount: int64(j.AttemptCount), StatusCode: int32(j.LastAttempt().StatusCode), OutcomeUnknown: j.OutcomeUnknown,
	}
	o.Attempts, o.SealedAttempts, o.HadFailure = s.encodeAttempts(held.id, j)
	o.DeathCause, o.FoldedError = s.encodeError(held.id, j)
	if how.Outcome == job.Retry && j.AttemptCount == 0 { // none of its attempts has counted
		o.Status.String = string(job.Queued)
	}
	st = &settlement{Settlement: how, job: j, outcome: o}
	switch {
	case how.Outcome == job.Succeed && (how.Keep <= 0 || how.IsRecent):
		st.outcome.Size = pgtype.Int8{Int64: 0, Valid: true}
	case how.Outcome != job.Release && how.Response != nil:
		response, size := s.encodeResponse(held.id, how.Response)
		st.response, bytes = &response, size
		st.outcome.Size = pgtype.Int8{Int64: int64(sizeOf(j) + size), Valid: true}
	}
	if how.Callback != nil && st.endsJob() {
		st.callback, bytes = new(s.encodeJob(how.Callback)), bytes+sizeOf(how.Callback)
	}
	return st, bytes
}

func (st *settlement) endsJob() bool { return st.Outcome == job.Succeed || st.Outcome == job.Die }

// settleDelay returns how long a batch of outcomes may wait for those of the jobs that
// were claimed with its first or its last. A fast upstream answers them all within moments,
// and a call to the database costs about as much as ten more jobs in it. So the first
// outcome should not take a commit for itself, and make the others wait for the next.
// The wait counts from the claim, so an outcome from a slow upstream starts none.
func settleDelay(batch []*settlement) time.Duration {
	first, last := batch[0].group, batch[len(batch)-1].group
	if len(batch) >= fullEnough || first.attempting.Load() <= 0 && last.attempting.Load() <= 0 {
		return 0
	}
	return maxSettleDelay - time.Since(last.claimedAt)
}

func (s *Store) settleAll(batch []*settlement) error {
	// The jobs are locked in this order.
	slices.SortFunc(batch, func(a, b *settlement) int { return strings.Compare(a.outcome.ID, b.outcome.ID) })
	outcomes, orderDigests, callbacks, responses := make([]pgtype.CompositeFields, len(batch)), [][16]byte{}, []jobRow{}, []responseRow{}
	for i, st := range batch {
		outcome := st.outcome
		if st.job.OrderKey != "" {
			orderDigests = append(orderDigests, st.job.OrderDigest())
		}
		if st.callback != nil {
			callbacks = append(callbacks, *st.callback)
			outcome.CallbackOrdinal = zeronull.Int4(len(callbacks))
		}
		if st.response != nil {
			responses = append(responses, *st.response)
			outcome.ResponseOrdinal = zeronull.Int4(len(responses))
		}
		outcomes[i] = fieldsOf(outcome)
	}
	recorded, err := collect(s.life, s, s.reserved, "settle", pgx.RowTo[int],
		`SELECT unnest(settle_jobs($1, $2, $3, $4, $5))`, outcomes, orderDigests, callbacks, responses, s.keepsHistory())
	for _, ordinal := range recorded {
		if ordinal < 0 {
			batch[-ordinal-1].isReplaced = true
			s.ended(batch[-ordinal-1].job)
			continue
		}
		st := batch[ordinal-1]
		st.isRecorded = true
		if st.endsJob() {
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

// ended wakes those who await the job, and the next job of its order key.
func (s *Store) ended(j *job.Job) {
	s.waiters.check(j.ID)
	if j.OrderKey != "" {
		s.due.announceSuccessor(j.Partition())
	}
}
