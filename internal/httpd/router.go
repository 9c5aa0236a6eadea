package httpd

import (
	"slices"
	"strings"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"
)

// NewRouter returns a router that never redirects and fails in JSON.
func NewRouter() *router.Router {
	r := router.New()
	r.RedirectTrailingSlash = false
	r.RedirectFixedPath = false
	r.HandleOPTIONS = false
	r.NotFound = func(ctx *fasthttp.RequestCtx) {
		Fail(ctx, fasthttp.StatusNotFound, "not_found", "this port has no such path; "+hintFor(r, string(ctx.Path())))
	}
	r.MethodNotAllowed = func(ctx *fasthttp.RequestCtx) {
		Fail(ctx, fasthttp.StatusMethodNotAllowed, "method_not_allowed",
			"this path does not take that method; the Allow header lists those it takes")
	}
	return r
}

// hintFor names another port only for a path that belongs there.
func hintFor(r *router.Router, path string) string {
	under := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	serves := func(method, pattern string) bool { return slices.Contains(r.List()[method], pattern) }
	switch {
	case under("/api/v1/webhook/"):
		return "vendors' webhooks go to the inbound port"
	case (under("/api/v1/relay/") || under("/api/v1/jobs/")) && !serves(router.MethodWild, "/api/v1/relay/{rest:*}"):
		return "calls and jobs go to the server port"
	case slices.ContainsFunc(adminPaths, under) && !serves(fasthttp.MethodGet, "/metrics"):
		return "the admin API, the UI and the metrics are on the admin port"
	}
	return "/openapi.json on the admin port lists the paths"
}

var adminPaths = []string{
	"/api/v1/requests", "/api/v1/dlq", "/api/v1/routes", "/api/v1/stats", "/api/v1/audit", "/api/v1/reload", "/ui", "/metrics",
}
