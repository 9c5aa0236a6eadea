package postgres

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/store"
)

const claimQuery = `SELECT ` + jobColumns + `, path, header, body, false, want, was_retry, resume_at
	FROM claim_due($1, $2, $3, $4, $5, $6)`

// claimedJob is a job, the want that it answers, and where its partition's next claim may begin.
type claimedJob struct {
	*storedJob
	want     int // its ordinal
	wasRetry bool
	resumeAt time.Time
}

// Claim implements store.Queue. It outlasts ctx, because a claim that committed
// unheard would keep its jobs from everyone for a whole lease.
func (s *Store) Claim(_ context.Context, wants []store.Want) ([]store.Claimed, error) {
	token, leaseUntil := rand.Int64(), time.Now().Add(s.opts.Lease) // the database counts from later
	jobs, err := collect(s.life, s, s.work, "claim", func(r pgx.CollectableRow) (c claimedJob, err error) {
		c.storedJob, err = s.scanJob(r, &c.want, &c.wasRetry, &c.resumeAt)
		return c, err
	}, claimQuery, s.cursors.wantRows(wants), s.keyIDs(), store.MaxClaimBytes, token, s.opts.Lease, commitSlack)
	if err != nil {
		return nil, err
	}
	s.cursors.advance(wants, jobs)

	together := &claimGroup{claimedAt: time.Now()}
	claims, bytes := make([]store.Claimed, len(wants)), 0
	for _, j := range jobs {
		claim := &claims[j.want-1]
		bytes += wants[j.want-1].Charge(j.size)
		if j.fault != nil {
			s.opts.Logger.Error("cannot read a job; it waits again when its lease ends", "error", j.fault)
			claim.More = true
			continue
		}
		j.Lease, j.LeaseUntil = uint64(token), leaseUntil
		if wants[j.want-1].LeavesUnread(j.size) {
			j.UnreadBytes = j.size
		}
		s.leases.add(leaseOf(&j.Job), together)
		claim.Jobs = append(claim.Jobs, &j.Job)
	}
	for i, want := range wants {
		wasCut := bytes > store.MaxClaimBytes && i+1 >= jobs[len(jobs)-1].want
		claims[i].More = claims[i].More || wasCut || len(claims[i].Jobs) >= want.N
	}
	return claims, nil
}

// Read implements store.Queue.
func (s *Store) Read(ctx context.Context, claimed *job.Job) (*job.Job, error) {
	held := leaseOf(claimed)
	var isWithheld bool
	found, err := collect(ctx, s, s.work, "read a claimed job",
		func(r pgx.CollectableRow) (*storedJob, error) { return s.scanJob(r, &isWithheld) },
		`SELECT job.*, is_held_back(id) OR route IN (SELECT route FROM paused_routes)
		FROM (`+wholeJobs+` WHERE id = $1 AND (lease = $2 AND lease_until > now()) IS TRUE) job`, held.id, held.token)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, job.ErrLeaseLost
	case isWithheld && claimed.UnreadBytes > 0:
		return nil, job.ErrWithheld
	case found[0].fault != nil:
		return nil, found[0].fault
	}
	found[0].Lease, found[0].LeaseUntil = claimed.Lease, claimed.LeaseUntil
	return &found[0].Job, nil
}
