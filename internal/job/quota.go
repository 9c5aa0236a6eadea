package job

import (
	"fmt"
	"strings"
)

// Quota bounds what a store accepts for one route. A zero field is no bound.
type Quota struct {
	TotalBytes  int64 // storage.max_bytes
	RouteBytes  int64 // the route's max_bytes
	TenantBytes int64 // the route's per_tenant.max_bytes
	DedupKeys   int   // storage.max_dedup_keys

	// IsBatch keeps the jobs out of the last tenth of DedupKeys, so that an import
	// leaves room for single jobs.
	IsBatch bool

	// Access says which other routes a refusal may name. If it is nil, none is named.
	Access interface{ IsOpenToAll(route string) bool }
}

// MaxKeys returns how many dedup keys may be in their window once the jobs are stored.
func (q *Quota) MaxKeys() int {
	if q.IsBatch {
		return q.DedupKeys - q.DedupKeys/10
	}
	return q.DedupKeys
}

// Bytes returns the size at which a limit other than DedupKeys is reached.
func (q *Quota) Bytes(limit Limit) int64 {
	return [Limits]int64{TotalBytes: q.TotalBytes, RouteBytes: q.RouteBytes, TenantBytes: q.TenantBytes, LastTenth: q.TotalBytes - q.TotalBytes/10}[limit]
}

// IsLargeTenant reports whether a tenant that would hold so many bytes is kept out of the LastTenth.
func (q *Quota) IsLargeTenant(bytes int64) bool { return bytes >= q.TotalBytes/100 }

// Limit names one of a Quota's bounds.
type Limit uint8

const (
	TotalBytes Limit = iota
	RouteBytes
	TenantBytes
	// LastTenth is the last tenth of TotalBytes. It is for tenants that would hold under
	// a hundredth, so that no one tenant can fill the store for all.
	LastTenth
	DedupKeys
	Limits // how many there are
)

// KeysSetting is in the message of a refusal for want of dedup keys, and of no other
// quota's. That room comes back by itself, so a client may wait for it.
const KeysSetting = "storage.max_dedup_keys"

// Footprint is the bytes that some jobs take, by what has become of them.
type Footprint struct{ Waiting, Dead, Kept int64 }

// Bytes returns the sum.
func (h Footprint) Bytes() int64 { return h.Waiting + h.Dead + h.Kept }

// RouteTenant is a tenant of one route.
type RouteTenant struct{ Route, Tenant string }

// Usage says what takes a store's room, as one RouteTenant sees it.
type Usage struct {
	All, OfRoute, OfTenant Footprint
	Endpoints              int64  // the bytes of all routes' endpoints
	LargestRoute           string // the one that holds the most
}

// QuotaError says which limit a request would pass, and who holds the room. Its text
// is for the caller, who may pass it on to a customer, so it names no other tenant.
type QuotaError struct {
	Quota Quota
	Limit Limit
	For   RouteTenant // whose request it is; zero if that is for an endpoint's row
	Usage Usage
	// RequestBytes is about how much room the whole request needs.
	RequestBytes int64
}

func (e *QuotaError) Unwrap() error { return ErrQuota }

func (e *QuotaError) Error() string {
	q, u := &e.Quota, &e.Usage
	var bound string
	held, endpoints := u.All, u.Endpoints
	switch e.Limit {
	case DedupKeys:
		return e.keysText()
	case RouteBytes:
		bound = fmt.Sprintf("it would pass routes.%s.max_bytes (%d)", e.For.Route, q.RouteBytes)
		held, endpoints = u.OfRoute, 0
	case TenantBytes:
		bound = fmt.Sprintf("it would pass routes.%s.per_tenant.max_bytes (%d)", e.For.Route, q.TenantBytes)
		held, endpoints = u.OfTenant, 0
	case LastTenth:
		bound = fmt.Sprintf("the last tenth of storage.max_bytes (%d) is for tenants that would hold under a hundredth of it", q.TotalBytes)
	default:
		bound = fmt.Sprintf("it would pass storage.max_bytes (%d)", q.TotalBytes)
	}
	kinds, remedy := describe(held, endpoints)
	if e.RequestBytes > 0 {
		bound += fmt.Sprintf("; the request needs %d bytes", e.RequestBytes)
	}
	if kinds == "" || e.RequestBytes > q.Bytes(e.Limit) {
		return fmt.Sprintf("%v: %s; the request is too large by itself, so send less or raise the limit", ErrQuota, bound)
	}
	return fmt.Sprintf("%v: %s; the room holds %s%s; %s, or raise the limit", ErrQuota, bound, kinds, e.holders(), remedy)
}

func (e *QuotaError) keysText() string {
	const remedy = "wait for some windows to end, shorten dedup_window_ms or raise the limit"
	if e.Quota.IsBatch {
		return fmt.Sprintf("%v: the batch's idempotency keys would reach the last tenth of %s (%d), which is for single jobs; %s",
			ErrQuota, KeysSetting, e.Quota.DedupKeys, remedy)
	}
	return fmt.Sprintf("%v: the idempotency keys in their window would pass %s (%d); %s", ErrQuota, KeysSetting, e.Quota.DedupKeys, remedy)
}

// describe lists what holds any room, and returns the remedy for what holds the most.
func describe(h Footprint, endpoints int64) (kinds, remedy string) {
	var list []string
	var most int64
	for _, kind := range []struct {
		bytes        int64
		name, remedy string
	}{
		{h.Waiting, "waiting jobs", "let jobs drain"},
		{h.Dead, "dead jobs", "replay or discard dead jobs"},
		{h.Kept, "kept jobs", "wait for kept jobs to end, shorten keep_ms"},
		{endpoints, "endpoints", "delete endpoints"},
	} {
		if kind.bytes > 0 {
			list = append(list, fmt.Sprintf("%d bytes of %s", kind.bytes, kind.name))
		}
		if kind.bytes > most {
			most, remedy = kind.bytes, kind.remedy
		}
	}
	return strings.Join(list, ", "), remedy
}

// holders divides the jobs that count toward the limit among the caller and the others.
func (e *QuotaError) holders() string {
	h, u := e.For, &e.Usage
	if h.Route == "" {
		return ""
	}
	own := fmt.Sprintf("tenant %q", h.Tenant)
	if h.Tenant == "" {
		own = "the empty tenant"
	}
	text := fmt.Sprintf("; %s of route %s holds %d", own, h.Route, u.OfTenant.Bytes())
	if n := u.OfRoute.Bytes() - u.OfTenant.Bytes(); n > 0 && e.Limit != TenantBytes {
		text += fmt.Sprintf(", other tenants of the route %d", n)
	}
	if n := u.All.Bytes() - u.OfRoute.Bytes(); n > 0 && e.Limit != TenantBytes && e.Limit != RouteBytes {
		text += fmt.Sprintf(", other routes %d", n)
		if u.LargestRoute != h.Route && e.Quota.Access != nil && e.Quota.Access.IsOpenToAll(u.LargestRoute) {
			text += " (most of all " + u.LargestRoute + ")"
		}
	}
	return text
}
