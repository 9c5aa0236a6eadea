package store

import (
	"context"
	"io"
	"slices"
	"time"

	"relay/internal/job"
)

// Catalog finds, counts and changes the jobs that a store holds: waiting, dead and
// kept ones. A store may hold other finished jobs too, without their requests, or
// may have passed them to the request log.
type Catalog interface {
	// Get returns a job, or job.ErrNotFound.
	Get(ctx context.Context, id job.ID) (*Stored, error)
	// Peek is Get in little memory. A job whose body has more than SmallBodyBytes may
	// come without its header and body, and with its path masked.
	Peek(ctx context.Context, id job.ID) (j *Stored, bodyBytes int, err error)
	// Await blocks until the job has finished or died, or ctx ends. It returns nil at
	// once for a job that has, or that the store does not hold.
	Await(ctx context.Context, id job.ID) error
	// Response opens the response that is kept with a job, or returns job.ErrNotKept.
	Response(ctx context.Context, id job.ID) (*ResponseStream, error)

	// List returns one page of the jobs that f picks. Each is shortened.
	List(ctx context.Context, f job.Filter, p job.Page) (Listing, error)
	// Scan yields an entry for each selected job, in any order, without holding up
	// other calls. With a Limit it may yield more, so long as the oldest are among them.
	// A job that is selected throughout is yielded once, however its status changes.
	Scan(ctx context.Context, s job.Selection, yield func(Entry)) error
	// HoldBack keeps every relay from claiming the jobs until release is called, or
	// this relay dies. Other jobs go past them, but for those of their order keys. One
	// that was due meanwhile may wait for a second more.
	HoldBack(ctx context.Context, entries []Entry) (release func(), err error)
	// Load reads whole jobs, in the order given.
	//
	// Load and the next four take one batch of entries, and pass over a job that
	// has left the queue or the DLQ since it was found, even if it is back.
	Load(ctx context.Context, entries []Entry) ([]*Stored, error)
	// Revive moves dead jobs that Load returned, and job.Job.Revive then changed, to
	// the back of the queue, whatever the quotas, and counts them. edited says that
	// their headers or bodies were changed too. A Due is at most as far off after a
	// restart or a step of the clock as it is now.
	Revive(ctx context.Context, jobs []*Stored, edited bool) (int, error)
	// MakeDue ends the delay or the backoff of waiting jobs, passing over those in flight,
	// and counts them. One that is due already keeps its turn, and order keys hold.
	MakeDue(ctx context.Context, entries []Entry) (int, error)

	// Kill moves waiting jobs to the DLQ, passing over those in flight, and counts them.
	Kill(ctx context.Context, deaths []Death) (int, error)
	// Drop ends waiting jobs as job.Cancelled, passing over those in flight, or dead
	// ones as job.Discarded. It frees their dedup keys, and counts them.
	Drop(ctx context.Context, entries []Entry, as job.Status) (int, error)

	// Stats describes each route that has waiting or dead jobs, or is paused.
	Stats(ctx context.Context) (map[string]RouteStats, error)
	// Backlogs describes each of the route's partitions that has waiting or dead
	// jobs. Unless endpoints is nil, it keeps to the partitions of those.
	Backlogs(ctx context.Context, route string, endpoints []string) ([]Backlog, error)
}

// These say how much memory a reader of a store needs.
const (
	// PreviewBytes is how much of a body a list shows.
	PreviewBytes = 120
	// SmallBodyBytes is the largest body that Catalog.Peek returns whole.
	SmallBodyBytes = 32 << 10
	// ResponsePieceBytes is the most of its body that a ResponseStream holds.
	ResponsePieceBytes = 256 << 10
)

// Entry is what an index knows of a job. Its fields are narrow, since a bulk action holds one for each job.
type Entry struct {
	ID job.ID
	// Version changes whenever the job enters the queue or the DLQ.
	Version        uint64
	Route          string
	Size           uint32 // about what loading the job takes
	StatusCode     uint16 // of its last attempt
	OutcomeUnknown bool
	DiedOfExpiry   bool
}

// IDs returns the entries' ids.
func IDs(entries []Entry) []job.ID {
	ids := make([]job.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return ids
}

// Stored is a job and where it stands.
type Stored struct {
	job.Job
	Status      job.Status
	WaitingFor  job.Reason // job.ForOrder, job.ForDelay, job.ForBackoff or none
	Version     uint64     // as in Entry
	KeptUntil   time.Time  // zero unless it is delivered and still whole
	HasResponse bool
}

// Record returns the job's record as it is fetched by id.
func (s *Stored) Record() job.Record {
	r := s.Job.Record(s.Status)
	if !s.KeptUntil.IsZero() {
		r.ShowRequest(&s.Job)
	}
	return s.annotate(r)
}

// Brief returns the job's record as a list shows it.
func (s *Stored) Brief() job.Record {
	r := s.Job.Brief(s.Status)
	r.BodyPreview = job.Clip(string(s.preview()), PreviewBytes)
	return s.annotate(r)
}

// preview returns what a list shows of the body: nothing of one that a person could not read undecoded.
func (s *Stored) preview() []byte {
	if s.Header.IsEncoded() {
		return nil
	}
	return s.Body[:min(len(s.Body), PreviewBytes)]
}

func (s *Stored) annotate(r job.Record) job.Record {
	r.WaitingFor, r.ResponseKept = s.WaitingFor, s.HasResponse
	if !s.KeptUntil.IsZero() {
		r.KeptUntil = new(s.KeptUntil.UTC().Truncate(time.Millisecond))
	}
	return r
}

// Listing is one page of jobs, newest first.
type Listing struct {
	Jobs  []*Stored
	Total int  // all that the filter picks, on any page
	More  bool // there is a later page
}

// Death is a waiting job that Load returned, with its DeadAt and DeathCause set since.
type Death struct {
	Job      *Stored
	Callback *job.Job // as in job.Settlement
}

// ResponseStream is a kept response whose body is read piece by piece. A read fails
// rather than give altered bytes, or end early.
type ResponseStream struct {
	Status    int
	Header    job.Header
	Truncated bool
	Size      int64
	Body      io.ReadCloser
}

// RouteStats counts one route's jobs.
type RouteStats struct {
	Paused        bool
	Due           int // waiting, though the store would hand them out unless Paused
	Delayed       int
	BackingOff    int
	Blocked       int // behind an earlier job of their order key
	Delivering    int
	Dead          int
	OldestPending time.Time // created_at of the oldest job that is not dead
	OldestDue     time.Time // since when the longest waiting of Due has been due
}

// Pending counts the jobs that are queued, delivering or retrying.
func (s RouteStats) Pending() int {
	return s.Due + s.Delayed + s.BackingOff + s.Blocked + s.Delivering
}

// Backlog counts one partition's jobs.
type Backlog struct {
	job.Partition
	Pending    int // includes Delivering
	Delivering int
	Dead       int
}

// Shorten drops all that Brief does not show, so that a page holds little of its jobs.
func (s *Stored) Shorten() {
	s.Header, s.Body = nil, slices.Clone(s.preview())
	if len(s.Attempts) > 0 {
		last := s.LastAttempt()
		last.ResponseBody = ""
		s.Attempts = []job.Attempt{last}
	}
}
