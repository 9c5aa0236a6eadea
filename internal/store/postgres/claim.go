package postgres

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
	"relay/internal/store"
)

const claimQuery = `SELECT ` + jobColumns + `, path, header, body, false, want, was_again, front
	FROM (SELECT want, was_again, front, (job).*, (payload).path, (payload).header, (payload).body
	      FROM claim_due($1, $2, $3, $4, $5, $6)) claimed`

// claimedJob is a job, the want that it answers, and where its partition's next claim may begin.
type claimedJob struct {
	*storedJob
	want  int // from 1
	again bool
	front time.Time
}

// Claim implements store.Queue. It outlasts ctx, because a claim that committed
// unheard would keep its jobs from everyone for a whole lease.
func (s *Store) Claim(_ context.Context, wants []store.Want) ([]store.Claimed, error) {
	token := rand.Int64()
	jobs, err := collect(s.life, s, s.work, "claim", func(r pgx.CollectableRow) (c claimedJob, err error) {
		c.storedJob, err = s.scanJob(r, &c.want, &c.again, &c.front)
		return c, err
	}, claimQuery, s.fronts.wantRows(wants), s.keyIDs(), store.MaxClaimBytes, token, s.opts.Lease, commitSlack)
	if err != nil {
		return nil, err
	}
	s.fronts.advance(wants, jobs)

	together := &cohort{claimedAt: time.Now()}
	claims, bytes := make([]store.Claimed, len(wants)), 0
	for _, j := range jobs {
		claim := &claims[j.want-1]
		bytes += wants[j.want-1].Charge(j.size)
		if j.fault != nil {
			s.opts.Logger.Error("cannot read a job; it waits again when its lease ends", "error", j.fault)
			claim.More = true
			continue
		}
		j.Lease = uint64(token)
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
	found, err := collect(ctx, s, s.work, "read a claimed job", s.rowToJob,
		wholeJobs+` WHERE id = $1 AND (lease = $2 AND lease_until > now()) IS TRUE`, held.id, held.token)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, job.ErrLeaseLost
	case found[0].fault != nil:
		return nil, found[0].fault
	}
	found[0].Lease = claimed.Lease
	return &found[0].Job, nil
}

// fronts remembers how far into the index the claims of each busy partition have come.
// Until a vacuum, the index holds an entry for every job that has been delivered, and
// a claim that started at the partition's beginning would walk over them all.
//
// A job can be left behind a front, if it commits late or was locked when a claim passed.
// So each poll forgets the fronts, and has Due name their partitions, whose next claims
// then start at the beginning.
type fronts struct {
	mu sync.Mutex
	of map[job.Partition]*front
}

type front struct {
	claimed      int       // jobs, since the last reset
	first, again time.Time // for first attempts and for later ones
}

// isUsed spares a quiet partition, which has few dead entries, the extra claim after a reset.
func (f *front) isUsed() bool { return f != nil && f.claimed >= 32 }

func (fs *fronts) wantRows(wants []store.Want) []row {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	rows := make([]row, len(wants))
	for i, w := range wants {
		var from front
		if f := fs.of[w.Partition]; f.isUsed() {
			from = *f
		}
		n := int32(max(w.N, 0))
		retries := (n + rand.Int32N(2)) / 2 // a coin says which kind gets the odd job
		rows[i] = row{asText(w.Route), []byte(w.Tenant), asText(w.Endpoint), n, retries, w.Newest, from.first, from.again, numberOrNull(int64(w.MaxBytes))}
	}
	return rows
}

func (fs *fronts) advance(wants []store.Want, jobs []claimedJob) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.of == nil {
		fs.of = map[job.Partition]*front{}
	}
	for _, j := range jobs {
		w := wants[j.want-1]
		f := fs.of[w.Partition]
		if f == nil {
			f = new(front)
			fs.of[w.Partition] = f
		}
		switch f.claimed++; {
		case j.again:
			f.again = j.front
		case !w.Newest:
			f.first = j.front
		}
	}
}

// reset forgets the fronts, and returns the partitions whose claims used one.
func (fs *fronts) reset() (used []job.Partition) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for p, f := range fs.of {
		if f.isUsed() {
			used = append(used, p)
		}
	}
	fs.of = nil
	return used
}
