// Package proxy serves the app's port: the sync proxy, which retries a call
// while its caller waits, and the calls that submit jobs and fetch their results.
package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/intake"
	"relay/internal/job"
	"relay/internal/observe/history"
	"relay/internal/routing"
	"relay/internal/store"
)

const (
	syncPrefix = "/api/v1/relay/"
	jobsPrefix = "/api/v1/jobs/"
)

var errAborted = errors.New("relay shut down before the call ended")

// Options holds what a Proxy works with. All are required.
type Options struct {
	Routes   *routing.Table
	Store    store.Store
	Acceptor *intake.Acceptor
	History  *history.Log
	Guard    *auth.Guard
	Logger   *slog.Logger
}

// Proxy handles the app's requests, on a server from httpd.NewServer.
type Proxy struct {
	Options

	alive context.Context // until Abort
	abort context.CancelCauseFunc

	// Bodies in memory. Those of jobs pile up while storage stalls, so they do not
	// count against sync calls.
	callBodies, jobBodies httpd.Budget
	storing               *semaphore.Weighted // of maxStoringBytes

	batches     sync.Pool // of *batch
	calls       sync.Pool // of *call
	copyBuffers sync.Pool // of *[largeCopyBytes]byte
}

// New returns a Proxy.
func New(o Options) *Proxy {
	p := &Proxy{Options: o, storing: semaphore.NewWeighted(maxStoringBytes)}
	p.alive, p.abort = context.WithCancelCause(context.Background())
	p.jobBodies.YieldsTo = &p.callBodies
	p.batches.New = func() any { return new(batch) }
	p.calls.New = func() any { return &call{proxy: p} }
	p.copyBuffers.New = func() any { return new([largeCopyBytes]byte) }
	return p
}

// Register adds all of the app's calls to the router of the server port.
func (p *Proxy) Register(r *router.Router) {
	// One catch-all: the router's parameters would lose a trailing slash.
	r.ANY(syncPrefix+"{rest:*}", func(ctx *fasthttp.RequestCtx) {
		name, rest := splitRoute(strings.TrimPrefix(target(ctx), syncPrefix))
		p.serve(ctx, p.findRoute(ctx, p.Guard.AllowRoute, name, job.Sync), rest, job.Sync)
	})
	p.registerJobs(r, func(ctx *fasthttp.RequestCtx, name string) *routing.Route {
		return p.findRoute(ctx, p.Guard.AllowRoute, name, job.Async)
	})
}

// RegisterShared adds to the router of the admin port the calls that both ports
// serve: batches, events, jobs for an endpoint, and a job's record and response.
func (p *Proxy) RegisterShared(r *router.Router) {
	p.registerJobs(r, func(ctx *fasthttp.RequestCtx, name string) *routing.Route {
		route := p.Routes.Route(name)
		isForEndpoint := route != nil && route.Endpoints != nil || ctx.Request.Header.Peek("X-Relay-Endpoint") != nil
		if isForEndpoint || route == nil && isJobID(name) { // an id gets its hint
			return p.findRoute(ctx, p.Guard.AllowRouteOrSession, name, job.Async)
		}
		r.NotFound(ctx)
		return nil
	})
}

// registerJobs adds the calls that make and read jobs. findForJob is findRoute for a single job.
func (p *Proxy) registerJobs(r *router.Router, findForJob func(*fasthttp.RequestCtx, string) *routing.Route) {
	r.ANY(jobsPrefix+"{rest:*}", func(ctx *fasthttp.RequestCtx) {
		name, rest := splitRoute(strings.TrimPrefix(target(ctx), jobsPrefix))
		if (ctx.IsGet() || ctx.IsHead()) && p.serveResult(ctx, name, rest) {
			return
		}
		p.serve(ctx, findForJob(ctx, name), rest, job.Async)
	})
	onRoute := func(serve func(*fasthttp.RequestCtx, *routing.Route)) fasthttp.RequestHandler {
		return func(ctx *fasthttp.RequestCtx) {
			if route := p.findRoute(ctx, p.Guard.AllowRouteOrSession, ctx.UserValue("route").(string), job.Async); route != nil {
				serve(ctx, route)
			}
		}
	}
	r.POST("/api/v1/batch/{route}", onRoute(p.serveBatch))
	r.POST("/api/v1/events/{route}", onRoute(p.serveEvent))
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
		p.serve(ctx, p.findRoute(ctx, p.Guard.AllowRoute, name, mode), rest, mode)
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

// findRoute returns the named route if the caller may use it in this mode. Otherwise it returns nil,
// and it or allow has replied.
func (p *Proxy) findRoute(ctx *fasthttp.RequestCtx, allow func(*fasthttp.RequestCtx, string) bool, name string, mode job.Mode) *routing.Route {
	// The key is checked first, so that a stranger cannot learn which routes exist.
	if !allow(ctx, name) {
		return nil
	}
	switch route := p.Routes.Route(name); {
	case route == nil:
		httpd.Fail(ctx, fasthttp.StatusNotFound, "unknown_route", explainUnknownRoute(name))
	case !route.Takes(mode):
		other := syncPrefix
		if mode == job.Sync {
			other = jobsPrefix
		}
		httpd.Fail(ctx, fasthttp.StatusBadRequest, "wrong_mode",
			fmt.Sprintf("the route has mode = %q; send this to %s%s", route.Mode, other, name))
	default:
		return route
	}
	return nil
}

func explainUnknownRoute(name string) string {
	switch {
	case isJobID(name):
		return fmt.Sprintf("%s is a job's id, not a route; to cancel or replay the job, POST /api/v1/requests/%[1]s/cancel or /replay on the admin port", name)
	case config.IsName(name):
		return fmt.Sprintf("there is no route %.64q; check the name, or add a [routes.NAME] table to relay.toml and reload", name)
	}
	return fmt.Sprintf("the path names no route: it has %.64q where a route's name belongs", name)
}

func isJobID(name string) bool {
	_, err := job.ParseID(name)
	return err == nil
}

// serve takes a sync call or a single job. route is nil if findRoute has replied.
func (p *Proxy) serve(ctx *fasthttp.RequestCtx, route *routing.Route, rest string, mode job.Mode) {
	if route == nil {
		return
	}
	if mode == job.Async && !intake.IsJobMethod(methodName(ctx.Method())) {
		ctx.Response.Header.Set(fasthttp.HeaderAllow, "POST, PUT, PATCH, DELETE")
		httpd.Fail(ctx, fasthttp.StatusMethodNotAllowed, "method_not_allowed",
			"a job is a POST, PUT, PATCH or DELETE; to read a job's record, GET "+jobsPrefix+"ID")
		return
	}
	if err := intake.CheckPath(rest); err != nil {
		httpd.ErrorFor(err).Send(ctx)
		return
	}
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
