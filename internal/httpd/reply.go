package httpd

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

// JSON replies with v.
func JSON(ctx *fasthttp.RequestCtx, status int, v any) {
	body, err := json.Marshal(v)
	if err != nil {
		Fail(ctx, fasthttp.StatusInternalServerError, "internal_error", "encode the reply: "+err.Error())
		return
	}
	ctx.SetStatusCode(status)
	ctx.SetContentType("application/json")
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	ctx.Response.SetBodyRaw(append(body, '\n'))
}

// Error is one of relay's own errors, as a reply shows it.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`        // names the cause and the remedy
	Line    int    `json:"line,omitempty"` // of a batch, from 1
}

// NewError returns an Error for code that cannot reply by itself.
func NewError(status int, code, message string) *Error {
	return &Error{Status: status, Code: code, Message: message}
}

// ErrorFor returns the reply for err, which is an *Error or an error of a store.
func ErrorFor(err error) *Error {
	switch e, isOwn := errors.AsType[*Error](err); {
	case isOwn:
		return e
	case errors.Is(err, job.ErrNotFound):
		return NewError(fasthttp.StatusNotFound, "unknown_id",
			"no request has this id; a finished one is kept only until storage.history_entries newer ones follow it")
	case errors.Is(err, job.ErrNotKept):
		return NewError(fasthttp.StatusNotFound, "not_kept",
			"no response is kept for this request; a job's is kept only on a route with keep_ms, and only for that long")
	case errors.Is(err, job.ErrKeyReused):
		return NewError(fasthttp.StatusConflict, "idempotency_key_reused", err.Error()+"; give a new request a new key")
	case errors.Is(err, job.ErrQuota):
		return NewError(fasthttp.StatusServiceUnavailable, "quota_exceeded", err.Error())
	}
	return NewError(fasthttp.StatusServiceUnavailable, "storage_unavailable", err.Error())
}

func (e *Error) Error() string { return e.Message }

// AtLine returns the error as that of a batch's line.
func (e *Error) AtLine(line int) *Error {
	return &Error{e.Status, e.Code, fmt.Sprintf("line %d: %s", line, e.Message), line}
}

// Send replies with e. A 429 or 503 says to retry in a second, unless SetRetryAfter says otherwise.
func (e *Error) Send(ctx *fasthttp.RequestCtx) {
	if c, ok := ctx.Conn().(*conn); ok {
		c.sent = e
	}
	ctx.Response.Header.Set("X-Relay-Error", e.Code)
	busy := e.Status == fasthttp.StatusTooManyRequests || e.Status == fasthttp.StatusServiceUnavailable
	if busy && len(ctx.Response.Header.Peek(fasthttp.HeaderRetryAfter)) == 0 {
		SetRetryAfter(ctx, time.Second)
	}
	JSON(ctx, e.Status, map[string]*Error{"error": e})
}

// Fail replies with one of relay's own errors.
func Fail(ctx *fasthttp.RequestCtx, status int, code, message string) {
	NewError(status, code, message).Send(ctx)
}

// FailStore replies for an error of a store.
func FailStore(ctx *fasthttp.RequestCtx, err error) { ErrorFor(err).Send(ctx) }

// SetRetryAfter sets Retry-After to wait, rounded up to whole seconds.
func SetRetryAfter(ctx *fasthttp.RequestCtx, wait time.Duration) {
	seconds := max(1, (wait-1)/time.Second+1)
	ctx.Response.Header.Set(fasthttp.HeaderRetryAfter, strconv.FormatInt(int64(seconds), 10))
}
