package postgres

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"relay/internal/job"
)

// submission is one Enqueue and, once its batch has committed, the database's answer.
type submission struct {
	jobs  []*job.Job
	rows  []row
	quota job.Quota

	receipts []job.Receipt
	refusal  *job.Refusal
}

func (s *Store) newSubmission(jobs []*job.Job, quota job.Quota) (sub *submission, size int) {
	sub = &submission{jobs: jobs, rows: make([]row, len(jobs)), quota: quota, receipts: make([]job.Receipt, len(jobs))}
	for i, j := range jobs {
		sub.rows[i], sub.receipts[i] = s.newJobRow(j), job.Receipt{ID: j.ID, Status: statusOnEntry(j)}
		size += sizeOf(j)
	}
	return sub, size
}

// Enqueue implements store.Queue. After ErrUnavailable the jobs may yet have been
// stored, if it was the answer to the commit that got lost.
func (s *Store) Enqueue(ctx context.Context, jobs []*job.Job, quota job.Quota) ([]job.Receipt, error) {
	if outage := s.outage.Load(); outage != nil {
		return nil, *outage
	}
	if len(jobs) == 0 {
		return nil, nil
	}
	sub, size := s.newSubmission(jobs, quota)
	if err := s.intake.do(ctx, sub, size); err != nil {
		return nil, err
	}
	if sub.refusal != nil {
		return nil, sub.refusal
	}
	return sub.receipts, nil
}

func (s *Store) enqueueAll(batch []*submission) error {
	in := newIntake(batch)
	verdicts, err := collect(s.life, s, s.work, "enqueue", pgx.RowToStructByPos[verdict],
		`SELECT * FROM accept($1, $2, $3, $4)`, in.jobs, in.arrivals, in.keys.rows, in.scopes)
	if s.refusing.Store(err != nil); err != nil {
		return err
	}
	return s.answer(in, verdicts)
}

// verdict is the database's word on a job that it did not store.
type verdict struct {
	Place                int // in the batch, from 1
	Verdict              string
	Holder, HolderStatus pgtype.Text
}

var limits = map[string]job.Limit{
	"max_bytes": job.TotalBytes, "max_route_bytes": job.RouteBytes, "max_tenant_bytes": job.TenantBytes, "max_keys": job.DedupKeys,
}

// answer gives each submission its receipts or its refusal, and announces the new jobs.
func (s *Store) answer(in *intake, verdicts []verdict) error {
	for _, v := range verdicts {
		from := in.sources[v.Place-1]
		sub, i := from.submission, from.index
		switch v.Verdict {
		case "duplicate":
			id, err := job.ParseID(v.Holder.String)
			if err != nil {
				return unavailable(err)
			}
			sub.receipts[i] = job.Receipt{ID: id, Status: job.Status(v.HolderStatus.String), Duplicate: true}
		case "key_reused":
			sub.refusal = &job.Refusal{Index: i, Err: job.ErrKeyReused}
		default:
			sub.refusal = &job.Refusal{Index: i, Err: sub.quota.Exceeded(limits[v.Verdict], sub.jobs[i].Route)}
		}
	}
	for _, from := range in.sources {
		if from.refusal == nil && !from.receipts[from.index].Duplicate {
			s.due.announceJob(from.jobs[from.index])
		}
	}
	return nil
}

// intake holds the arguments of the function accept.
type intake struct {
	jobs, arrivals, scopes []row
	keys                   keySet
	sources                []source // of each job
	scopePlaces            map[scope]int32
}

type source struct {
	*submission
	index int
}

// scope is what a quota is counted over.
type scope struct {
	route, tenant string
	isTenant      bool
}

func newIntake(batch []*submission) *intake {
	in, n := &intake{scopes: []row{}, scopePlaces: map[scope]int32{}}, 0
	for _, sub := range batch {
		n += len(sub.jobs)
		for _, j := range sub.jobs {
			in.keys.add(j.ID, j.Dedup)
		}
	}
	in.keys.sort()
	in.jobs, in.arrivals, in.sources = make([]row, 0, n), make([]row, 0, n), make([]source, 0, n)
	for call, sub := range batch {
		q := sub.quota
		in.jobs = append(in.jobs, sub.rows...)
		for i, j := range sub.jobs {
			var keyAt, content, routeAt, tenantAt any
			if !j.Dedup.IsZero() {
				keyAt, content = in.keys.holds[storedKey(j.Dedup)].place, uuid(j.Dedup.Content)
			}
			if q.RouteBytes > 0 {
				routeAt = in.placeOf(scope{route: j.Route})
			}
			if q.TenantBytes > 0 {
				tenantAt = in.placeOf(scope{j.Route, j.Tenant, true})
			}
			in.sources = append(in.sources, source{sub, i})
			in.arrivals = append(in.arrivals, row{
				int32(call + 1), int64(sizeOf(j)), orderDigestOf(j), keyAt, content, timeOrNull(j.Dedup.Until), j.Dedup.Inbound,
				routeAt, tenantAt, numberOrNull(q.TotalBytes), numberOrNull(q.RouteBytes), numberOrNull(q.TenantBytes), numberOrNull(int64(q.DedupKeys)),
			})
		}
	}
	return in
}

func (in *intake) placeOf(sc scope) int32 {
	if in.scopePlaces[sc] == 0 {
		var tenant any
		if sc.isTenant {
			tenant = []byte(sc.tenant)
		}
		in.scopes = append(in.scopes, row{asText(sc.route), tenant})
		in.scopePlaces[sc] = int32(len(in.scopes))
	}
	return in.scopePlaces[sc]
}

// keySet makes the argument of take_keys: each dedup key once, with the first job that has it.
type keySet struct {
	holds map[job.Digest]*hold
	rows  []row // set by sort
}

type hold struct {
	job.Dedup
	holder job.ID
	place  int32 // in rows, from 1
}

func (k *keySet) add(holder job.ID, d job.Dedup) {
	if d.IsZero() {
		return
	}
	if k.holds == nil {
		k.holds = map[job.Digest]*hold{}
	}
	if d.Key = storedKey(d); k.holds[d.Key] == nil {
		k.holds[d.Key] = &hold{Dedup: d, holder: holder}
	}
}

// sort puts the keys in the order of their locks: the app's, and then the inbound ones.
func (k *keySet) sort() {
	sorted := slices.SortedFunc(maps.Values(k.holds), func(a, b *hold) int {
		switch {
		case a.Inbound == b.Inbound:
			return bytes.Compare(a.Key[:], b.Key[:])
		case a.Inbound:
			return 1
		}
		return -1
	})
	k.rows = make([]row, len(sorted))
	for i, h := range sorted {
		k.rows[i], h.place = row{uuid(h.Key), uuid(h.Content), h.Until, h.holder.String(), h.Inbound}, int32(i+1)
	}
}
