// Package httpd is what relay's ports share: listeners, a fasthttp server that
// leaves requests as they came, bounded connections and bodies, and the form of replies.
package httpd

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

// MaxHeaderBytes bounds a request's line and header fields.
const MaxHeaderBytes = 32 << 10

const (
	readTimeout = 30 * time.Second
	// idleTimeout outlasts the idle timeouts of common clients, so that they
	// close first and never send a POST into a closing connection.
	idleTimeout = 10 * time.Minute
	// A public port's idle timeout outlasts the minute or so for which an ingress keeps a connection.
	publicReadTimeout, publicIdleTimeout = 10 * time.Second, 2 * time.Minute
	// prefetchBytes is how much of a body fasthttp reads before the handler runs.
	prefetchBytes = 8 << 10
)

// Server serves one port. A handler gets its request's body from ReadBody or a Loan,
// and from nowhere else.
type Server struct {
	*fasthttp.Server
	// Refused is told of each Error that is sent, and of each connection that is evicted
	// before its request has a reply. path is empty if it is not known. Set it before Serve.
	Refused func(peer net.Addr, path []byte, e *Error)

	handler     fasthttp.RequestHandler
	log         *slog.Logger
	public      bool
	connections connections
	bodies      Budget // of ReadBody
}

// NewServer returns a server for h, to serve a listener from Listen.
func NewServer(h fasthttp.RequestHandler, log *slog.Logger) *Server {
	s := &Server{Refused: func(net.Addr, []byte, *Error) {}, handler: h, log: log}
	s.connections.open, s.connections.closing = map[*conn]struct{}{}, map[*conn]struct{}{}
	s.connections.closed.L = &s.connections.mu
	s.Server = &fasthttp.Server{
		Handler: s.serve,
		ErrorHandler: func(ctx *fasthttp.RequestCtx, err error) {
			failRead(ctx, err)
			s.noteReply(ctx)
		},
		ConnState: s.track,
		Logger:    serverLog{log},

		Concurrency:     math.MaxInt32, // connections has the bound
		ReadBufferSize:  MaxHeaderBytes,
		WriteBufferSize: 8 << 10,
		ReadTimeout:     readTimeout,
		IdleTimeout:     idleTimeout,
		CloseOnShutdown: true,

		// Nothing large is read before the handler has authenticated the caller.
		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,

		NoDefaultServerHeader: true,
		NoDefaultContentType:  true,
		NoDefaultDate:         true,
		SecureErrorLogMessage: true,
	}
	return s
}

// MakePublic is for a port that anyone on the internet can reach. Clients get less
// time, and only a request that the handler Admits keeps its connection safe or
// renews it. Call it before Serve.
func (s *Server) MakePublic() {
	s.public, s.ReadTimeout, s.IdleTimeout = true, publicReadTimeout, publicIdleTimeout
}

func (s *Server) serve(ctx *fasthttp.RequestCtx) {
	defer s.finish(ctx)
	ctx.Conn().(*conn).handling = true
	if s.public || Admit(ctx) {
		s.handler(ctx)
	}
}

// finish runs after every handler, even one that panicked.
func (s *Server) finish(ctx *fasthttp.RequestCtx) {
	if cause := recover(); cause != nil {
		s.log.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
		ctx.Response.Reset()
		Fail(ctx, fasthttp.StatusInternalServerError, "internal_error", "relay hit a bug; its log has the details")
		ctx.SetConnectionClose()
	}
	if size := ctx.Request.Header.ContentLength(); ctx.Request.IsBodyStream() && (size < 0 || size > prefetchBytes) {
		closeUnread(ctx)
	}
	c := ctx.Conn().(*conn)
	c.handling, c.headBytes = false, 0
	if c.portRoom > 0 {
		s.bodies.held.Add(-c.portRoom)
		c.portRoom = 0
	}
	if s.public && c.state.Load() == serving { // an unknown client who reads no reply must not stay safe
		c.usedAt.Store(time.Now().UnixNano())
		c.setState(idle)
	}
	s.noteReply(ctx)
}

// noteReply reports the reply if it is an error of relay's own. Its X-Relay-Error
// would not tell: an upstream that is a relay sends one too.
func (s *Server) noteReply(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*conn)
	if c.sent != nil {
		s.Refused(ctx.RemoteAddr(), ctx.Path(), c.sent)
	}
	c.sent, c.unanswered = nil, false
}

// closeUnread ends a connection on which part of a request was left unread.
func closeUnread(ctx *fasthttp.RequestCtx) {
	ctx.SetConnectionClose()
	if c, ok := ctx.Conn().(*conn); ok {
		c.unread.Store(true)
	}
}

// failRead answers a request that could not be read. It never quotes err,
// which may quote the request's credentials.
func failRead(ctx *fasthttp.RequestCtx, err error) {
	closeUnread(ctx)
	var tooLarge *fasthttp.ErrSmallBuffer
	switch refusal, refused := errors.AsType[*Error](err); {
	case refused:
		refusal.Send(ctx)
	case errors.As(err, &tooLarge):
		Fail(ctx, fasthttp.StatusRequestHeaderFieldsTooLarge, "headers_too_large",
			"the request line and headers are larger than 32 KiB; move data into the body")
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, fasthttp.ErrTimeout):
		Fail(ctx, fasthttp.StatusRequestTimeout, "request_timeout",
			"the request stalled before its end; send it again without pauses")
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		Fail(ctx, fasthttp.StatusBadRequest, "incomplete_body",
			"the body ended before its Content-Length or its last chunk; send the whole request again")
	case errors.Is(err, errHandshake): // its cause quotes no request
		Fail(ctx, fasthttp.StatusBadRequest, "malformed_request", err.Error())
	case IsTLS(ctx):
		Fail(ctx, fasthttp.StatusBadRequest, "malformed_request", "the request is not valid HTTP/1.1; check its request line, headers and chunks")
	default:
		Fail(ctx, fasthttp.StatusBadRequest, "malformed_request",
			"the request is not valid HTTP/1.1; check its request line, headers and chunks, and use http://, not https://")
	}
}

// serverLog takes fasthttp's own messages. They concern single connections,
// whose clients have been told, so they are not for the everyday log.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Printf(format string, args ...any) {
	// An error among the arguments may quote a request.
	for i, arg := range args {
		if _, ok := arg.(error); ok {
			args[i] = fmt.Sprintf("%T", arg)
		}
	}
	l.log.Debug("http server", "detail", fmt.Sprintf(format, args...))
}
