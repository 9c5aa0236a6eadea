package job

import (
	"context"
	"errors"
	"time"
)

// Store keeps jobs from their acceptance to their end, and decides which are
// due. All methods are safe for concurrent use. A method that changes a job for
// a caller or an operator returns only once the change is on stable storage.
//
// A Store may forget a finished job, having passed it to the request log.
type Store interface {
	// Enqueue accepts j, into the DLQ if j.DeadAt is set. It keeps no reference
	// to j or its bytes. If j's dedup key is held, it stores nothing and
	// answers for the holder, once that one is durable.
	Enqueue(ctx context.Context, j *Job, quota Quota) (Receipt, error)

	// Await blocks until Claim is likely to find a job on the route, or ctx ends.
	// One goroutine at a time may await a route.
	Await(ctx context.Context, route string) error
	// Claim leases up to n of the route's due jobs without waiting for any.
	// Neither fresh jobs nor retries and replays can starve the other kind.
	Claim(ctx context.Context, route string, n int) ([]*Job, error)
	// Settle ends the lease on j, whose Progress holds the attempt just made.
	// While storage fails it may keep trying until ctx ends.
	Settle(ctx context.Context, j *Job, s Settlement) error

	// Get returns a job's whole record.
	Get(ctx context.Context, id ID) (Record, error)
	// List returns one page of the jobs that f picks.
	List(ctx context.Context, f Filter, p Page) (Listing, error)
	// Stats describes each route that has waiting or dead jobs, or is paused.
	Stats(ctx context.Context) (map[string]RouteStats, error)

	// Summarize groups the selected dead jobs, largest group first.
	Summarize(ctx context.Context, s Selection) ([]Group, error)
	// Export yields the whole record of each dead job that f picks, oldest first.
	Export(ctx context.Context, f Filter, yield func(Record) error) error
	// Replay requeues the selected jobs that were dead when it began, oldest
	// first, and counts them. With an error, the count says how far it got.
	Replay(ctx context.Context, s Selection, r Replay) (int, error)
	// Discard deletes the selected dead jobs and counts them, as Replay does.
	Discard(ctx context.Context, s Selection) (int, error)
	// Cancel deletes a waiting job.
	Cancel(ctx context.Context, id ID) error
	// SetPaused stops or resumes the route's deliveries.
	SetPaused(ctx context.Context, route string, paused bool) error

	Close() error
}

// A Store's errors wrap one of these, and their text is fit for the caller.
var (
	ErrNotFound    = errors.New("no such job")
	ErrNotWaiting  = errors.New("the job is not waiting")
	ErrKeyReused   = errors.New("the idempotency key was used for another method, path or body")
	ErrQuota       = errors.New("quota reached")
	ErrUnavailable = errors.New("storage is unavailable")
	ErrLeaseLost   = errors.New("the lease has expired")
)

// Quota bounds what Enqueue accepts. A zero field is no bound.
type Quota struct {
	TotalBytes int64 // storage.max_bytes
	RouteBytes int64 // the route's max_bytes
	DedupKeys  int   // storage.max_dedup_keys
}

// Receipt is Enqueue's answer.
type Receipt struct {
	ID        ID
	Status    Status
	Duplicate bool
}

// Outcome is what becomes of a claimed job.
type Outcome uint8

const (
	Release Outcome = iota // the attempt was cut short: forget it, the job is due again
	Succeed
	Retry
	Die
)

// Settlement tells a Store what to do with a claimed job.
type Settlement struct {
	Outcome Outcome
	// Wait is the pause before a Retry. It is a duration, so that no step of
	// the wall clock can stretch it.
	Wait time.Duration
	// Callback is a job to enqueue with a Succeed or a Die, whatever the
	// quotas. It is durable no later than the outcome.
	Callback *Job
}

// Replay says how dead jobs return to the queue.
type Replay struct {
	Edit
	RatePerSecond float64 // staggers their due times; 0 makes all due at once
}

// Delay returns how long after the replay began its nth job, from 0, is due.
func (r Replay) Delay(n int) time.Duration {
	if r.RatePerSecond <= 0 {
		return 0
	}
	return time.Duration(min(float64(n)/r.RatePerSecond, MaxDelay.Seconds()) * float64(time.Second))
}

// MaxDelay is how far ahead a job may be due.
const MaxDelay = 366 * 24 * time.Hour

// RouteStats counts one route's jobs.
type RouteStats struct {
	Paused        bool
	Due           int // waiting, though the Store would hand them out unless Paused
	Delayed       int
	BackingOff    int
	Blocked       int // behind an earlier job of their order key
	Delivering    int
	Dead          int
	OldestPending time.Time // created_at of the oldest job that is not dead
}

// Pending counts the jobs that are queued, delivering or retrying.
func (s RouteStats) Pending() int {
	return s.Due + s.Delayed + s.BackingOff + s.Blocked + s.Delivering
}

// Transfer is one step in moving a Store's contents to another.
type Transfer struct {
	Jobs      []*Job // waiting jobs in the order accepted, or dead ones
	Delivered []DeliveredKey
	Paused    []string
}

// DeliveredKey is a dedup key still held by a job that has been delivered.
type DeliveredKey struct {
	ID    ID
	Dedup Dedup
}
