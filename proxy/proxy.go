// Package proxy serves the app's port: the sync proxy, which retries a call
// while its caller waits, and job intake, which answers once a job is durable.
package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/VictoriaMetrics/metrics"
	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"relay/internal/auth"
	"relay/internal/history"
	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/upstream"
)

const (
	syncPrefix = "/api/v1/relay/"
	jobsPrefix = "/api/v1/jobs/"
)

var errAborted = errors.New("relay shut down before the call ended")

// Options holds what a Proxy works with. All are required.
type Options struct {
	Routes  *upstream.Table
	Store   job.Store
	History *history.Log
	Guard   *auth.Guard
	Metrics *metrics.Set
	Logger  *slog.Logger
}

// Proxy handles both endpoints, on a server from httpd.NewServer.
type Proxy struct {
	Options
	ackDuration *metrics.PrometheusHistogram

	alive context.Context // until Abort
	abort context.CancelCauseFunc

	bodies      httpd.Budget
	calls       sync.Pool // of *call
	copyBuffers sync.Pool // of *[largeCopyBytes]byte
}

// New returns a Proxy and registers its metrics.
func New(o Options) *Proxy {
	p := &Proxy{Options: o}
	p.ackDuration = o.Metrics.GetOrCreatePrometheusHistogramExt("relay_ack_duration_seconds",
		[]float64{.0001, .00025, .0005, .001, .002, .005, .01, .025, .05, .1, .25, 1, 5})
	p.alive, p.abort = context.WithCancelCause(context.Background())
	p.calls.New = func() any { return &call{proxy: p} }
	p.copyBuffers.New = func() any { return new([largeCopyBytes]byte) }
	return p
}

// Register adds the two endpoints to r.
func (p *Proxy) Register(r *router.Router) {
	// One catch-all each: the router's parameters would lose a trailing slash.
	r.ANY(syncPrefix+"{rest:*}", func(ctx *fasthttp.RequestCtx) {
		name, rest := splitRoute(strings.TrimPrefix(target(ctx), syncPrefix))
		p.serve(ctx, name, rest, job.Sync)
	})
	r.ANY(jobsPrefix+"{rest:*}", func(ctx *fasthttp.RequestCtx) {
		name, rest := splitRoute(strings.TrimPrefix(target(ctx), jobsPrefix))
		if (ctx.IsGet() || ctx.IsHead()) && p.serveRecord(ctx, name, rest) {
			return
		}
		p.serve(ctx, name, rest, job.Async)
	})
}

// RouteHandler serves the named route at "/", for the route's own listener.
func (p *Proxy) RouteHandler(name string) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		mode := job.Sync
		if route := p.Routes.Route(name); route != nil && route.Mode == job.Async {
			mode = job.Async
		}
		rest := target(ctx)
		if rest == "/" || strings.HasPrefix(rest, "/?") {
			rest = rest[1:] // HTTP has no empty path, so "/" stands for the route's url itself
		}
		p.serve(ctx, name, rest, mode)
	}
}

// Abort cuts the calls and streams in flight. It does not wait for them to end.
func (p *Proxy) Abort() { p.abort(errAborted) }

// target returns the request's path and query, byte for byte.
func target(ctx *fasthttp.RequestCtx) string {
	uri := ctx.Request.Header.RequestURI()
	if _, afterScheme, absolute := bytes.Cut(uri, []byte("://")); absolute && uri[0] != '/' {
		if i := bytes.IndexAny(afterScheme, "/?"); i >= 0 {
			return string(afterScheme[i:])
		}
		return ""
	}
	return string(uri)
}

func splitRoute(target string) (name, rest string) {
	if i := strings.IndexAny(target, "/?"); i >= 0 {
		return target[:i], target[i:]
	}
	return target, ""
}

func (p *Proxy) serve(ctx *fasthttp.RequestCtx, name, rest string, mode job.Mode) {
	// The key is checked first, so that a stranger cannot learn which routes exist.
	if !p.Guard.AllowRoute(ctx, name) {
		return
	}
	route := p.Routes.Route(name)
	switch {
	case route == nil:
		httpd.Fail(ctx, fasthttp.StatusNotFound, "unknown_route",
			fmt.Sprintf("there is no route %.64q; check the name, or add a [routes.NAME] table to relay.toml and reload", name))
	case !route.Takes(mode):
		other := syncPrefix
		if mode == job.Sync {
			other = jobsPrefix
		}
		httpd.Fail(ctx, fasthttp.StatusBadRequest, "wrong_mode",
			fmt.Sprintf("the route has mode = %q; send this to %s%s", route.Mode, other, name))
	case mode == job.Async && !ctx.IsPost() && !ctx.IsPut() && !ctx.IsPatch() && !ctx.IsDelete():
		ctx.Response.Header.Set(fasthttp.HeaderAllow, "POST, PUT, PATCH, DELETE")
		httpd.Fail(ctx, fasthttp.StatusMethodNotAllowed, "method_not_allowed",
			"a job is a POST, PUT, PATCH or DELETE; to read a job's record, GET "+jobsPrefix+"ID")
	case !isBelowRoute(rest):
		httpd.Fail(ctx, fasthttp.StatusBadRequest, "invalid_path",
			`the path has a "." or ".." segment, which could lead outside the route's url; send the resolved path`)
	default:
		c := p.calls.Get().(*call)
		switch {
		case !c.begin(ctx, route, rest, mode):
			c.release()
		case mode == job.Async:
			c.serveJob()
		default:
			c.serveSync()
		}
	}
}

// serveRecord answers GET /api/v1/jobs/ID, unless name is a route's instead.
func (p *Proxy) serveRecord(ctx *fasthttp.RequestCtx, name, rest string) (served bool) {
	id, err := job.ParseID(name)
	if strings.HasPrefix(rest, "/") || err != nil && p.Routes.Route(name) != nil {
		return false
	}
	if !p.Guard.AllowAny(ctx) {
		return true
	}
	if err != nil {
		httpd.Fail(ctx, fasthttp.StatusNotFound, "unknown_id", err.Error())
		return true
	}
	record, err := history.Requests{Store: p.Store, Log: p.History}.Get(p.alive, id)
	if err != nil {
		httpd.FailStore(ctx, err)
	} else if p.Guard.AllowRoute(ctx, record.Route) {
		httpd.JSON(ctx, fasthttp.StatusOK, record)
	}
	return true
}
