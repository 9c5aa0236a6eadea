// Package intake turns what a caller submits into a job. Single jobs, sync calls,
// the lines of a batch, events and the rows of the outbox all pass through a Draft,
// so a header means the same in each, and then through the Acceptor. Its errors are
// a store's, or *httpd.Error.
package intake

import (
	"bytes"
	"fmt"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/job"
)

// Draft is a job in the making. Its header fields come first, through ReadHeader.
// Those for the upstream go into the job, and the X-Relay-* controls are noted here
// until Finish, since a sync call becomes a job only if it fails.
type Draft struct {
	// IgnoreControls drops the X-Relay-* fields unread, for a sender who is not the app.
	IgnoreControls bool
	// OnFailure is set by ReadHeader.
	OnFailure OnFailure

	job   *job.Job
	alone [1]*job.Job // the job as a list, with no allocation
	now   time.Time   // what delays count from

	controls                  uint64 // the bits of those that were given
	due, expiresAt            time.Time
	orderKey, endpoint, event string
	priority                  job.Priority
	replace                   job.Replace
	relayKey                  string // X-Relay-Idempotency-Key
	connection                []byte // the names that Connection fields list, between commas
	dropsUnknown              bool   // an X-Relay-* field that is not even near a control is no fault
}

// NewDraft starts on j, which arrived at now. It appends to j.Header.
func NewDraft(j *job.Job, now time.Time) Draft {
	return Draft{job: j, now: now, dropsUnknown: j.Mode == job.Sync}
}

// ReadHeader takes the fields of an HTTP request, in the caller's order and spelling.
func (d *Draft) ReadHeader(h *fasthttp.RequestHeader) error {
	h.DisableNormalizing()
	defer h.EnableNormalizing()
	for name, value := range h.AllInOrder() {
		if bytes.IndexByte(name, ' ') >= 0 { // the one fault in a name that fasthttp lets through
			return invalidHeader("a header's name holds a space; remove it")
		}
		if err := d.addField(name, value); err != nil {
			return err
		}
	}
	return d.endFields()
}

// addUnparsedField is addField for text that no HTTP parser has checked.
func (d *Draft) addUnparsedField(name, value []byte) error {
	value = bytes.Trim(value, " \t")
	switch {
	case !httpguts.ValidHeaderFieldName(string(name)):
		return invalidHeader("%.60q is not a valid header name", name)
	case !httpguts.ValidHeaderFieldValue(string(value)):
		return invalidHeader("%.60s: holds a line break or another control character", name)
	case len(d.job.Header)+len(name)+len(value) > httpd.MaxHeaderBytes:
		return invalidHeader("the headers are larger than %d KiB; move data into the body", httpd.MaxHeaderBytes>>10)
	}
	return d.addField(name, value)
}

func (d *Draft) addField(name, value []byte) error {
	j := d.job
	switch {
	case job.IsForwarded(name):
		if kept, keep := auth.Strip(name, value); keep {
			j.Header = j.Header.Add(name, kept)
		}
		if is(name, job.IdempotencyKey) && j.Key == "" {
			j.Key = string(value)
		} else if is(name, job.Traceparent) && j.TraceID == "" {
			j.TraceID = job.TraceIDOf(value)
		}
	case is(name, fasthttp.HeaderConnection):
		if !is(value, "keep-alive") && !is(value, "close") {
			d.connection = append(append(d.connection, value...), ',')
		}
	case job.HasControlPrefix(name) && !d.IgnoreControls:
		if err := d.setControl(name, value); err != nil {
			return invalidHeader("%.60s: %v", name, err)
		}
	}
	return nil
}

// endFields applies what depends on more than one field.
func (d *Draft) endFields() error {
	if d.replace != job.NoReplace && d.orderKey == "" {
		return invalidHeader("X-Relay-Replace: needs an X-Relay-Order-Key, which names the jobs to replace")
	}
	j := d.job
	for name := range bytes.FieldsFuncSeq(d.connection, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' }) {
		if j.Header.Get(string(name)) != nil {
			j.Header = j.Header.Without(string(name))
			j.Key = string(j.Header.Get(job.IdempotencyKey))
		}
	}
	if j.Key != "" || d.relayKey == "" {
		return nil
	}
	j.Key = d.relayKey
	if j.Header.Get(job.IdempotencyKey) != nil { // it is there, but empty
		j.Header = j.Header.Without(job.IdempotencyKey)
	}
	j.Header = j.Header.Add([]byte(job.IdempotencyKey), []byte(j.Key))
	return nil
}

// defaultUserAgent is for a job that no HTTP client made. Some APIs refuse a request that names none.
func (d *Draft) defaultUserAgent(agent string) {
	if j := d.job; j.Header.Get(fasthttp.HeaderUserAgent) == nil {
		j.Header = j.Header.Add([]byte(fasthttp.HeaderUserAgent), []byte(agent))
	}
}

// Finish applies the controls to the job, whose body must be in place. The job
// holds its idempotency key, if it has one, for window from now.
func (d *Draft) Finish(route *config.Route, now time.Time, window time.Duration) {
	j := d.job
	j.OrderKey, j.Replace, j.Priority = d.orderKey, d.replace, d.priority
	j.ExpiresAt, j.Dedup = d.expiresAt, job.Dedup{}
	if j.DeadAt.IsZero() {
		j.Due = d.due
	}
	if window > 0 && j.Key != "" {
		j.Dedup = job.NewDedup(j, route.AccountHeaders, now.Add(window))
	}
}

// finishAlone is Finish for a job that has just arrived by itself. It returns that job as a list.
func (d *Draft) finishAlone(route *config.Route) []*job.Job {
	d.Finish(route, d.now, route.DedupWindow)
	d.alone[0] = d.job
	return d.alone[:]
}

// nthID returns the id of the nth of several jobs that arrived together. It moves
// the time on by more than an id resolves, so that the ids sort in the jobs' order.
func nthID(now time.Time, n int) job.ID {
	return job.NewID(now.Add(time.Duration(n) * 250 * time.Nanosecond))
}

func invalidHeader(format string, args ...any) error {
	return httpd.NewError(fasthttp.StatusBadRequest, "invalid_header", fmt.Sprintf(format, args...))
}

func is(field []byte, name string) bool {
	return len(field) == len(name) && bytes.EqualFold(field, []byte(name))
}
