package local

import (
	"errors"

	"relay/internal/job"
)

// usedBytes returns what counts toward storage.max_bytes. It requires mu, as do
// checkQuota and exceeded.
func (s *Store) usedBytes() int64 {
	jobs, _, _ := s.sched.Bytes("", "")
	return jobs + s.endpointBytes
}

// checkQuota says why job i cannot be stored, with newKeys more dedup keys than now. It
// then takes back the jobs before it.
func (a *admission) checkQuota(i, newKeys int) error {
	if err := a.folder.Shortage(); err != nil {
		a.removeEntered()
		return unavailable(err)
	}
	j, q := &a.jobs[i], &a.quota
	total, ofRoute, ofTenant := a.sched.Bytes(j.Route, j.Tenant)
	total, ofRoute, ofTenant = total+a.endpointBytes+j.Size, ofRoute+j.Size, ofTenant+j.Size
	var limit job.Limit
	switch {
	case q.TotalBytes > 0 && total > q.TotalBytes:
		limit = job.TotalBytes
	case q.RouteBytes > 0 && ofRoute > q.RouteBytes:
		limit = job.RouteBytes
	case q.TenantBytes > 0 && ofTenant > q.TenantBytes:
		limit = job.TenantBytes
	case q.TotalBytes > 0 && total > q.TotalBytes-q.TotalBytes/10 && ofTenant >= q.TotalBytes/100:
		limit = job.LastTenth
	case q.DedupKeys > 0 && newKeys > 0 && a.heldKeys(&a.appKeys)+newKeys > q.MaxKeys():
		limit = job.DedupKeys
	default:
		return nil
	}
	a.removeEntered() // so that the error counts only what is stored
	return &job.Refusal{Index: i, Err: a.exceeded(*q, limit, job.Holder{Route: j.Route, Tenant: j.Tenant})}
}

func (s *Store) exceeded(q job.Quota, limit job.Limit, h job.Holder) error {
	usage := s.sched.Usage(h)
	usage.Endpoints = s.endpointBytes
	return &job.QuotaError{Quota: q, Limit: limit, Holder: h, Usage: usage}
}

// reportQuota logs err if it is a quota's.
func (s *Store) reportQuota(err error) {
	if exceeded, ok := errors.AsType[*job.QuotaError](err); ok {
		s.quotaLog.Report(s.Logger, exceeded, func(route string) (job.Holder, job.Holding) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.sched.LargestHolder(route)
		})
	}
}
