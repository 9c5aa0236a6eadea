package admin

import (
	"sync/atomic"

	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
)

// Health answers the probes. It needs nothing else of relay, so it can answer
// during recovery. The zero value is not ready.
type Health struct {
	ready atomic.Bool
}

// SetReady sets what /readyz answers.
func (h *Health) SetReady(ready bool) { h.ready.Store(ready) }

// Register adds /healthz and /readyz to r.
func (h *Health) Register(r *router.Router) {
	for _, method := range []string{fasthttp.MethodGet, fasthttp.MethodHead} {
		r.Handle(method, "/healthz", serveAlive)
		r.Handle(method, "/readyz", h.serveReady)
	}
}

func serveAlive(c *fasthttp.RequestCtx) { httpd.JSON(c, fasthttp.StatusOK, object{"status": "ok"}) }

func (h *Health) serveReady(c *fasthttp.RequestCtx) {
	if !h.ready.Load() {
		httpd.Fail(c, fasthttp.StatusServiceUnavailable, "not_ready", "relay is still recovering its jobs, or is shutting down; try again shortly")
		return
	}
	httpd.JSON(c, fasthttp.StatusOK, object{"status": "ready"})
}
