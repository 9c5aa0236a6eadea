// Package job holds relay's domain types and the Store interface. It imports
// no other package of relay, so that every layer can speak in these terms.
package job

import (
	"slices"
	"strings"
	"time"
)

// Limits on what a job remembers of its attempts.
const (
	MaxAttemptsKept  = 50
	MaxResponseBytes = 4 << 10
	MaxErrorBytes    = 512
)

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
	Progress

	// Lease identifies one claim of the job. Only the Store reads it.
	Lease uint64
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
}

// AddAttempt numbers a and appends it. Only the latest attempt keeps its
// response body. sent says whether the upstream may have seen the request.
func (p *Progress) AddAttempt(a Attempt, sent bool) {
	p.AttemptCount++
	p.OutcomeUnknown = p.OutcomeUnknown || sent && a.StatusCode == 0
	a.Number = p.AttemptCount
	a.StartedAt = a.StartedAt.UTC().Truncate(time.Millisecond)
	a.Error = clip(a.Error, MaxErrorBytes)
	a.ResponseBody = clip(a.ResponseBody, MaxResponseBytes)
	if n := len(p.Attempts); n > 0 {
		p.Attempts[n-1].ResponseBody = ""
		p.Attempts = slices.Delete(p.Attempts, 0, max(0, n+1-MaxAttemptsKept))
	}
	p.Attempts = append(p.Attempts, a)
}

// LastAttempt returns the latest attempt, or the zero Attempt.
func (p *Progress) LastAttempt() Attempt {
	if len(p.Attempts) == 0 {
		return Attempt{}
	}
	return p.Attempts[len(p.Attempts)-1]
}

// Revive turns a dead job into a waiting one with all its attempts to spend.
func (j *Job) Revive(edit Edit, due time.Time) {
	edit.apply(&j.Request)
	j.AttemptCount, j.Due, j.DeadAt = 0, due, time.Time{}
}

// clip returns the first limit bytes of s as text that JSON and SQL can hold.
func clip(s string, limit int) string {
	s = strings.ToValidUTF8(s[:min(len(s), limit)], "\uFFFD")
	return strings.ReplaceAll(s, "\x00", "\uFFFD")
}
