package reading

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/observe/history"
	"relay/internal/store"
)

// Record is a request's record. If its body is large, that and its headers are left in the
// store until the record is sent, so that a look at its status or route costs little.
type Record struct {
	job.Record

	from      history.Requests
	version   uint64
	bodyBytes int // 0 unless the body is left in the store
}

// Find returns a request's record, or the store's error.
func Find(ctx context.Context, from history.Requests, id job.ID) (*Record, error) {
	j, bodyBytes, err := from.Store.Peek(ctx, id)
	if err != nil {
		if finished, ok := from.Log.Get(id); ok {
			return &Record{Record: finished}, nil
		}
		return nil, err
	}
	if bodyBytes <= store.SmallBodyBytes || !showsRequest(j) {
		return &Record{Record: j.Record()}, nil
	}
	return &Record{Record: j.Record(), from: from, version: j.Version, bodyBytes: bodyBytes}, nil
}

func showsRequest(j *store.Stored) bool { return !j.Status.IsFinished() || !j.KeptUntil.IsZero() }

// Send replies with a whole record.
func (r Reader) Send(ctx context.Context, record *Record) error {
	if record.bodyBytes == 0 {
		httpd.JSON(r.Call, fasthttp.StatusOK, record.Record)
		return r.CountReply()
	}
	j, giveBack, err := r.borrow(ctx, record)
	if errors.Is(err, job.ErrNotFound) { // it has moved on since it was found
		if record, err = Find(ctx, record.from, record.ID); err == nil {
			return r.Send(ctx, record)
		}
	}
	if err != nil {
		return err
	}
	r.Call.SetContentType("application/json")
	r.Call.Response.Header.Set("X-Content-Type-Options", "nosniff")
	r.Call.SetBodyStream(&recordBody{record.Record, &j.Job, sync.OnceFunc(giveBack)}, -1)
	return nil
}

// recordBody is a reply's body. fasthttp sends it by WriteTo, and closes it however the reply ends.
type recordBody struct {
	record   job.Record
	job      *job.Job
	giveBack func()
}

func (*recordBody) SupportsBodyWriteTo() bool { return true }
func (*recordBody) Read([]byte) (int, error)  { return 0, errors.ErrUnsupported }

// WriteTo gives no count, since the reply's chunks need none.
func (b *recordBody) WriteTo(w io.Writer) (int64, error) {
	encoding <- struct{}{}
	defer func() { <-encoding }()
	return 0, b.record.WriteWithRequest(betweenTurns{w}, b.job)
}

// encoding has a token while a piece of a large record is being encoded. Hundreds of them
// at once would leave intake and the store's calls waiting seconds for a processor.
var encoding = make(chan struct{}, 1)

// betweenTurns gives up the turn to encode for as long as a write takes.
type betweenTurns struct{ io.Writer }

func (w betweenTurns) Write(piece []byte) (int, error) {
	<-encoding
	defer func() { encoding <- struct{}{} }()
	return w.Writer.Write(piece)
}

func (b *recordBody) Close() error {
	b.giveBack()
	return nil
}

// A loan is one copy of a large job, for all the calls of a reader that are being sent it.
type loan struct {
	calls int // under loans.mu

	once    sync.Once // sets the rest
	release func()
	job     *store.Stored
	err     error
}

type loanKey struct {
	actor   string
	id      job.ID
	version uint64 // only a replay can edit a job, and it changes this
}

var loans = struct {
	mu sync.Mutex
	of map[loanKey]*loan
}{of: map[loanKey]*loan{}}

// borrow returns the record's job, or job.ErrNotFound if that is no longer as it was found.
func (r Reader) borrow(ctx context.Context, record *Record) (_ *store.Stored, giveBack func(), _ error) {
	key := loanKey{r.Actor, record.ID, record.version}
	loans.mu.Lock()
	l := loans.of[key]
	if l == nil {
		l = new(loan)
		loans.of[key] = l
	}
	l.calls++
	loans.mu.Unlock()

	giveBack = func() {
		loans.mu.Lock()
		defer loans.mu.Unlock()
		l.calls--
		if l.calls == 0 {
			delete(loans.of, key)
			if l.release != nil {
				l.release()
			}
		}
	}
	l.once.Do(func() {
		l.release, l.err = r.ReserveReply(record.bodyBytes)
		if l.err == nil {
			l.job, l.err = record.load(ctx)
		}
	})
	if l.err != nil {
		giveBack()
		return nil, nil, l.err
	}
	return l.job, giveBack, nil
}

// loading has a token for each large job that is being loaded, which for a moment takes
// several times its size.
var loading = make(chan struct{}, 2)

func (r *Record) load(ctx context.Context) (*store.Stored, error) {
	loading <- struct{}{}
	defer func() { <-loading }()
	j, err := r.from.Store.Get(ctx, r.ID)
	if err == nil && (j.Version != r.version || !showsRequest(j)) {
		return nil, job.ErrNotFound
	}
	return j, err
}
