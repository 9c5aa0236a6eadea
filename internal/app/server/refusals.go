package server

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"relay/internal/httpd"
	"relay/internal/intake/inbound"
	"relay/internal/job"
)

const (
	refusalLogInterval = 10 * time.Second // for each port, route and code
	maxLoggedPath      = 200
)

var (
	// notRefusals are relay's errors that turn nothing down: a call was sent and got
	// no response, or a probe was answered.
	notRefusals = []string{"upstream_timeout", "upstream_unreachable", "not_ready"}
	// operatorsRefusals are those that no caller can put right.
	operatorsRefusals = []string{
		"quota_exceeded", "storage_unavailable", "buffers_full", "too_many_calls", "too_many_connections", "body_too_large",
	}
	// routedPaths are the paths of the app's and the admin's port that go on with a route's name.
	routedPaths = []string{
		"/api/v1/relay/", "/api/v1/jobs/", "/api/v1/batch/", "/api/v1/events/", "/api/v1/endpoints/", "/api/v1/routes/",
	}
)

// refusals counts what one port turns down, and logs what an operator must know of.
type refusals struct {
	ports *ports
	port  *port
	logs  sync.Map // from a series to its *rate.Sometimes
}

// note is the port's httpd.Server.Refused.
func (r *refusals) note(peer net.Addr, path []byte, e *httpd.Error) {
	if slices.Contains(notRefusals, e.Code) {
		return
	}
	route := r.routeOf(string(path))
	series := fmt.Sprintf("relay_refused_total{route=%q,code=%q}", route, e.Code)
	counter := r.ports.metrics.GetOrCreateCounter(series)
	counter.Inc()

	// A vendor tells nobody here what it was answered. A bad signature has a line of its own, by its reason.
	fromVendor := r.port == r.ports.inbound && e.Code != "bad_signature"
	if !fromVendor && !slices.Contains(operatorsRefusals, e.Code) {
		return
	}
	log, _ := r.logs.LoadOrStore(series, &rate.Sometimes{Interval: refusalLogInterval})
	log.(*rate.Sometimes).Do(func() {
		attrs := []any{"code", e.Code, "cause", e.Message, "peer", peer.String(), "total", counter.Get()}
		switch {
		case r.port.route != "": // its logger names the route
		case route != "":
			attrs = append(attrs, "route", route)
		case fromVendor: // elsewhere a path may hold an upstream's secret
			attrs = append(attrs, "path", job.Clip(string(path), maxLoggedPath))
		}
		r.port.log.Warn("refused a request", attrs...)
	})
}

// routeOf returns the route that a request was for, or "" if the configuration has
// none such: a caller must not be able to make up series.
func (r *refusals) routeOf(path string) string {
	cfg := r.ports.config.Load()
	switch {
	case r.port.route != "":
		return r.port.route
	case r.port == r.ports.inbound:
		name, _ := inbound.RouteIn(cfg, path)
		return name
	}
	for _, prefix := range routedPaths {
		rest, found := strings.CutPrefix(path, prefix)
		name, _, _ := strings.Cut(rest, "/")
		if found && cfg.Routes[name] != nil {
			return name
		}
	}
	return ""
}
