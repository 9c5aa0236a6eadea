package postgres

import (
	"sync"
	"sync/atomic"
	"time"

	"relay/internal/job"
)

// lease is one claim of one job.
type lease struct {
	id    string
	token int64
}

func leaseOf(j *job.Job) lease { return lease{j.ID.String(), int64(j.Lease)} }

// claimGroup is the jobs that one call of Claim leased.
type claimGroup struct {
	claimedAt  time.Time
	attempting atomic.Int32 // how many have yet to reach Settle
}

// leases are the claims that this relay renews: those not yet settled.
type leases struct {
	mu   sync.Mutex
	held map[lease]*claimGroup
}

func (l *leases) add(claim lease, c *claimGroup) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[claim] = c
	c.attempting.Add(1)
}

// groupOf returns nil if the lease is not held.
func (l *leases) groupOf(claim lease) *claimGroup {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[claim]
}

func (l *leases) remove(claim lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, claim)
}

func (l *leases) list() (ids []string, tokens []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for claim := range l.held {
		ids, tokens = append(ids, claim.id), append(tokens, claim.token)
	}
	return ids, tokens
}
