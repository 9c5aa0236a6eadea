package job

import "fmt"

// Quota bounds what a store accepts for one route. A zero field is no bound.
type Quota struct {
	TotalBytes  int64 // storage.max_bytes
	RouteBytes  int64 // the route's max_bytes
	TenantBytes int64 // the route's per_tenant.max_bytes
	DedupKeys   int   // storage.max_dedup_keys

	// IsBatch keeps the jobs out of the last tenth of DedupKeys, so that an import
	// leaves room for single jobs.
	IsBatch bool
}

// MaxKeys returns how many dedup keys may be in their window once the jobs are stored.
func (q Quota) MaxKeys() int {
	if q.IsBatch {
		return q.DedupKeys - q.DedupKeys/10
	}
	return q.DedupKeys
}

// KeysSetting is in the message of a refusal for want of dedup keys, and of no other
// quota's. That room comes back by itself, so a client may wait for it.
const KeysSetting = "storage.max_dedup_keys"

// MaxCopyBytes bounds the copies of a shared body that a store holds in memory for one
// call, however many jobs share it. A larger body is copied once.
const MaxCopyBytes = 4 << 20

// Limit names one of a Quota's bounds.
type Limit uint8

const (
	TotalBytes Limit = iota
	RouteBytes
	TenantBytes
	DedupKeys
)

// Exceeded returns the error for a job of the route that would pass a limit.
func (q Quota) Exceeded(limit Limit, route string) error {
	const remedy = "let jobs drain, discard dead ones, or raise the limit"
	switch limit {
	case RouteBytes:
		return fmt.Errorf("%w: waiting and dead jobs would pass routes.%s.max_bytes (%d); %s", ErrQuota, route, q.RouteBytes, remedy)
	case TenantBytes:
		return fmt.Errorf("%w: the tenant's waiting and dead jobs would pass routes.%s.per_tenant.max_bytes (%d); %s", ErrQuota, route, q.TenantBytes, remedy)
	case DedupKeys:
		return fmt.Errorf("%w: storage.max_dedup_keys (%d) idempotency keys are in their window; shorten dedup_window_ms or raise the limit", ErrQuota, q.DedupKeys)
	default:
		return fmt.Errorf("%w: waiting and dead jobs would pass storage.max_bytes (%d); %s", ErrQuota, q.TotalBytes, remedy)
	}
}

// Receipt is a store's answer for one job that it was given.
type Receipt struct {
	ID        ID
	Status    Status
	Duplicate bool // ID and Status are those of the job that holds the key
}

// Refusal says which of several jobs a store refused, and so stored none of them.
type Refusal struct {
	Index int
	Err   error // wraps ErrKeyReused or ErrQuota
}

func (r *Refusal) Error() string { return r.Err.Error() }

func (r *Refusal) Unwrap() error { return r.Err }
