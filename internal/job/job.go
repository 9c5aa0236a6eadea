// Package job holds relay's domain types. It imports no other package of relay,
// so that every layer can speak in these terms.
package job

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits on what a job remembers of its attempts.
const (
	MaxAttemptsKept  = 50
	MaxResponseBytes = 4 << 10
	MaxErrorBytes    = 512
	latestResponses  = 3 // attempts that keep their response, besides the first
)

// MaxDelay is how far ahead a job may be due.
const MaxDelay = 366 * 24 * time.Hour

// Mode says through which endpoint a request came in.
type Mode string

const (
	Sync  Mode = "sync"
	Async Mode = "async"
)

// Request is what relay sends to the upstream, the same on every attempt.
type Request struct {
	Method string
	Path   string // the caller's "/rest?query" after the route's name, undecoded; may be empty
	Header Header // without relay's credentials, hop-by-hop fields and Content-Length
	Body   []byte
}

// Job is a request and what has become of it. A sync call is a Job too, one
// that reaches a Store only if its caller asks for that.
type Job struct {
	ID    ID
	Route string
	Mode  Mode
	Request
	OrderKey   string
	Dedup      Dedup
	IsCallback bool // a callback makes no callbacks
	// Callback reports the death of a job that is enqueued dead. Enqueue stores it, whatever
	// the quotas, only if it stores the job, and durably no later than the job.
	Callback *Job
	Attributes
	Progress

	// Lease identifies one claim of the job. Only the store reads it.
	Lease uint64
	// LeaseUntil is how long the lease lasts at least, without a renewal. It is the store's too.
	LeaseUntil time.Time
	// UnreadBytes is the size of a job that a claim left unread, and otherwise 0. Such a
	// job may have no more than its id, its partition and its lease.
	UnreadBytes int
}

// Attributes are the optional parts of a job. Most jobs have few or none, so
// they are stored as a list of those that are set: see codec.AppendAttributes.
type Attributes struct {
	Tenant  string // whom the job is for
	Key     string // the caller's idempotency key, or the id of a vendor's event
	TraceID string // from the caller's traceparent
	Parent  Span   // stands in for that field in a job that lacks it: a callback, or an endpoint's job

	// BoundTo names the route whose upstream may have acted on the request: see
	// MayHaveActed. Unlike the other attributes it changes, by store.Queue's Bind.
	BoundTo string

	// A job for a customer's endpoint names it by id and by serial, which tells it
	// from a later endpoint with the same id.
	Endpoint       string
	EndpointSerial uint64
	Event          string

	Priority Priority
	Cost     Cost
	Replace  Replace

	Verified  bool      // it is a vendor's event whose signature relay checked
	MessageID ID        // stands in for the job's id toward the upstream; see Job.Message
	ResendOf  ID        // the delivered job that this one is a copy of
	Subject   ID        // the job that a callback reports on
	About     Partition // where that job, or the endpoint that it reports on, belongs; for erasure

	ExpiresAt  time.Time // no attempt starts later
	Pace       Pace      // of the replay that returned the job to the queue
	DeathCause string    // why relay moved the job to the DLQ, if no attempt says it
	Replayed   Replay
}

// Replay says who last replayed a job, by the audit's name for them, and when their call began.
type Replay struct {
	By string
	At time.Time
}

// Pace spaces the first attempts of the jobs of one replay. The zero Pace does not.
type Pace struct {
	Replay   uint64 // a random number that the replay's jobs share
	Interval time.Duration
}

// Partition names a set of jobs that wait in one first-in, first-out queue. A
// route's places are shared fairly among its partitions.
type Partition struct {
	Route, Tenant, Endpoint string
	Priority                Priority
}

// Partition returns the partition that the job waits in.
func (j *Job) Partition() Partition { return Partition{j.Route, j.Tenant, j.Endpoint, j.Priority} }

// Message returns the id by which the upstream can spot a repeat: it is sent as
// webhook-id, and as Idempotency-Key if the caller gave none. A resent job has
// that of its original, and an edited one a new one.
func (j *Job) Message() ID {
	if j.MessageID.IsZero() {
		return j.ID
	}
	return j.MessageID
}

// OrderDigest identifies the jobs that must go one at a time with this one. It
// is zero for a job with no order key. Stores keep it, so it cannot change.
func (j *Job) OrderDigest() Digest {
	switch {
	case j.OrderKey == "":
		return Digest{}
	case j.Tenant == "" && j.Endpoint == "":
		return DigestOf([]byte(j.Route), []byte(j.OrderKey))
	}
	return DigestOf([]byte(j.Route), []byte(j.OrderKey), []byte(j.Tenant), []byte(j.Endpoint))
}

// HasExpired reports whether it is too late for an attempt.
func (j *Job) HasExpired(now time.Time) bool {
	return !j.ExpiresAt.IsZero() && !now.Before(j.ExpiresAt)
}

// DiedOfExpiry reports whether relay moved the job to the DLQ because it was too late for an attempt.
func (j *Job) DiedOfExpiry() bool { return j.DeathCause != "" && j.HasExpired(j.DeadAt) }

// LastError says why the job last failed, if it did.
func (j *Job) LastError() string { return cmp.Or(j.DeathCause, j.LastAttempt().Error) }

// Response is an upstream's whole answer, as a route with keep_ms stores it.
type Response struct {
	Status    int
	Header    Header
	Body      []byte
	Truncated bool // the body was cut at max_response_bytes
}

// Progress is the part of a job that changes.
type Progress struct {
	AttemptCount   int       // since it was accepted or last replayed
	Attempts       []Attempt // the latest MaxAttemptsKept, oldest first, across replays
	OutcomeUnknown bool      // some attempt was sent and got no response
	Due            time.Time // no attempt before this; zero means now
	DeadAt         time.Time // zero unless the job is in the DLQ
}

// Attempt is one try against the upstream. Its text holds no secrets.
type Attempt struct {
	Number       int       `json:"number"`
	StartedAt    time.Time `json:"started_at"`
	DurationMs   int64     `json:"duration_ms"`
	StatusCode   int       `json:"status_code"` // 0 if no response came
	Error        string    `json:"error"`
	ResponseBody string    `json:"response_body,omitempty"`
	Uncounted    Uncounted `json:"counted,omitempty"`

	// The response had more than ResponseBody holds, which may be none of it.
	ResponseTruncated bool `json:"response_truncated,omitempty"`

	// Only of an attempt that went to a fallback: which, and why.
	Route          string `json:"route,omitempty"`
	FallbackReason Reason `json:"fallback_reason,omitempty"`
}

// EndedAt returns when the attempt ended.
func (a Attempt) EndedAt() time.Time {
	return a.StartedAt.Add(time.Duration(a.DurationMs) * time.Millisecond)
}

// KeepResponse makes the first limit bytes of body the attempt's, and notes if there were more.
func (a *Attempt) KeepResponse(body string, limit int) {
	a.ResponseBody = Clip(body, limit)
	a.ResponseTruncated = a.ResponseTruncated || len(body) > limit
}

// Uncounted marks an attempt that does not count toward max_attempts. JSON
// shows it the other way round, as "counted":false.
type Uncounted bool

// MarshalJSON implements json.Marshaler.
func (u Uncounted) MarshalJSON() ([]byte, error) { return strconv.AppendBool(nil, !bool(u)), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (u *Uncounted) UnmarshalJSON(counted []byte) error {
	*u = string(counted) == "false"
	return nil
}

// AddAttempt numbers a and appends it. Only the first attempt and the latest few
// keep their response bodies. sent says whether the upstream may have seen the request.
func (p *Progress) AddAttempt(a Attempt, sent bool) {
	p.AttemptCount++
	p.OutcomeUnknown = p.OutcomeUnknown || sent && a.StatusCode == 0
	a.Number = p.AttemptCount
	a.StartedAt = a.StartedAt.UTC().Truncate(time.Millisecond)
	a.Error = Clip(a.Error, MaxErrorBytes)
	a.KeepResponse(a.ResponseBody, MaxResponseBytes)
	n := len(p.Attempts)
	if n > latestResponses {
		older := &p.Attempts[n-latestResponses]
		older.KeepResponse(older.ResponseBody, 0)
	}
	p.Attempts = append(slices.Delete(p.Attempts, 0, max(0, n+1-MaxAttemptsKept)), a)
}

// UncountAttempt leaves the latest attempt in the history, but gives it back to the job.
func (p *Progress) UncountAttempt() {
	p.AttemptCount--
	p.Attempts[len(p.Attempts)-1].Uncounted = true
}

// HadFailure reports whether any attempt that the job remembers went wrong.
func (p *Progress) HadFailure() bool {
	return slices.ContainsFunc(p.Attempts, func(a Attempt) bool { return a.Error != "" })
}

// LastAttempt returns the latest attempt, or the zero Attempt.
func (p *Progress) LastAttempt() Attempt {
	if len(p.Attempts) == 0 {
		return Attempt{}
	}
	return p.Attempts[len(p.Attempts)-1]
}

// Revive turns a dead job into a waiting one, with all its attempts to spend and no expiry. It replaces nothing.
func (j *Job) Revive(due time.Time, pace Pace) {
	j.AttemptCount, j.Due, j.DeadAt = 0, due, time.Time{}
	j.ExpiresAt, j.Pace, j.DeathCause, j.Replace = time.Time{}, pace, "", NoReplace
}

// DescribeCode returns an HTTP status code, followed by its name if it has one.
func DescribeCode(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}

// Clip returns the first limit bytes of s as text that JSON and SQL can hold.
func Clip(s string, limit int) string {
	s = strings.ToValidUTF8(s[:min(len(s), limit)], "\uFFFD")
	return strings.ReplaceAll(s, "\x00", "\uFFFD")
}
