package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"relay/internal/job"
)

// submission is one Enqueue and, once its batch has committed, the database's answer.
type submission struct {
	coder *coder
	jobs  []*job.Job
	rows  []row
	quota job.Quota

	receipts []job.Receipt
	refusal  *job.Refusal
}

func (s *Store) newSubmission(jobs []*job.Job, quota job.Quota) (sub *submission, size int) {
	return s.newSubmissionSharing(jobs, quota, job.ID{})
}

// newSubmissionSharing leaves the bodies out, unless bodyOf is zero: they are all that job's.
func (s *Store) newSubmissionSharing(jobs []*job.Job, quota job.Quota, bodyOf job.ID) (sub *submission, size int) {
	sub = &submission{coder: &s.coder, jobs: jobs, rows: make([]row, len(jobs)), quota: quota, receipts: make([]job.Receipt, len(jobs))}
	for i, j := range jobs {
		at := placement{status: statusOnEntry(j), size: sizeOf(j), bodyOf: bodyOf}
		sub.rows[i], sub.receipts[i] = s.jobRow(j, at), job.Receipt{ID: j.ID, Status: at.status}
		size += at.size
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
	enqueue := s.enqueueWithOthers
	if job.IsLargeFanOut(jobs) {
		enqueue = s.enqueueFanOut
	}
	sub, err := enqueue(ctx, jobs, quota)
	if err != nil {
		return nil, err
	}
	if sub.refusal == nil {
		return sub.receipts, nil
	}
	if exceeded, ok := errors.AsType[*job.QuotaError](sub.refusal); ok {
		if err := s.explain(ctx, exceeded); err != nil {
			return nil, err
		}
	}
	return nil, sub.refusal
}

func (s *Store) enqueueWithOthers(ctx context.Context, jobs []*job.Job, quota job.Quota) (*submission, error) {
	sub, size := s.newSubmission(jobs, quota)
	return sub, s.intake.do(ctx, sub, size)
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
	"max_bytes": job.TotalBytes, "max_route_bytes": job.RouteBytes, "max_tenant_bytes": job.TenantBytes,
	"last_tenth": job.LastTenth, "max_keys": job.DedupKeys,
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
			holder := job.Holder{Route: sub.jobs[i].Route, Tenant: sub.jobs[i].Tenant}
			sub.refusal = &job.Refusal{Index: i, Err: &job.QuotaError{Quota: sub.quota, Limit: limits[v.Verdict], Holder: holder}}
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
		in.keys.coder = *sub.coder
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
			var keyAt, content, plainContent, routeAt, tenantAt any
			if !j.Dedup.IsZero() {
				keyAt = in.keys.holds[plainKey(j.Dedup)].place
				content, plainContent = uuid(sub.coder.digest(j.Dedup.Content)), sub.coder.formerDigest(j.Dedup.Content)
			}
			if q.RouteBytes > 0 {
				routeAt = in.placeOf(scope{route: j.Route})
			}
			if q.TenantBytes > 0 || q.TotalBytes > 0 {
				tenantAt = in.placeOf(scope{j.Route, j.Tenant, true})
			}
			in.sources = append(in.sources, source{sub, i})
			in.arrivals = append(in.arrivals, row{
				int32(call + 1), int64(sizeOf(j)), orderDigestOf(j), keyAt, content, plainContent, timeOrNull(j.Dedup.Until), j.Dedup.Inbound,
				routeAt, tenantAt, numberOrNull(q.TotalBytes), numberOrNull(q.RouteBytes), numberOrNull(q.TenantBytes), numberOrNull(int64(q.MaxKeys())),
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
