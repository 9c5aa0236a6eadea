package local

import (
	"errors"

	"relay/internal/job"
)

// usedBytes returns what counts toward storage.max_bytes. It requires mu, as do
// checkQuota and withUsage.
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
	case q.TotalBytes > 0 && total > q.Bytes(job.LastTenth) && q.IsLargeTenant(ofTenant):
		limit = job.LastTenth
	case q.DedupKeys > 0 && newKeys > 0 && a.countKeys(&a.appKeys)+newKeys > q.MaxKeys():
		limit = job.DedupKeys
	default:
		return nil
	}
	a.removeEntered() // so that the error counts only what is stored
	exceeded := &job.QuotaError{Quota: *q, Limit: limit, For: job.RouteTenant{Route: j.Route, Tenant: j.Tenant}}
	for k := range a.jobs {
		if !a.receipts[k].Duplicate {
			exceeded.RequestBytes += a.jobs[k].Size
		}
	}
	return &job.Refusal{Index: i, Err: a.withUsage(exceeded)}
}

func (s *Store) withUsage(e *job.QuotaError) error {
	e.Usage = s.sched.Usage(e.For)
	e.Usage.Endpoints = s.endpointBytes
	return e
}

// reportQuota logs err if it is a quota's.
func (s *Store) reportQuota(err error) {
	if exceeded, ok := errors.AsType[*job.QuotaError](err); ok {
		s.quotaLog.Report(s.Logger, exceeded, func(route string) (job.RouteTenant, job.Footprint) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.sched.LargestTenant(route)
		})
	}
}
