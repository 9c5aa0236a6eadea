package tracing

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"relay/internal/job"
)

// Span is an attempt under way. One that never ends is never sent.
type Span struct {
	// Name is what the upstream is told. It is zero if tracing is off.
	Name job.Span

	tracer *Tracer
	span   trace.Span
}

// Start begins the span of the request's next attempt.
func (t *Tracer) Start(j *job.Job) Span {
	if t == nil {
		return Span{}
	}
	_, span := t.tracer.Start(parentOf(j), cmp.Or(knownMethod(j.Method), "HTTP"), t.asClient...)
	c := span.SpanContext()
	return Span{Name: job.Span{Trace: c.TraceID(), ID: c.SpanID(), Flags: byte(c.TraceFlags())}, tracer: t, span: span}
}

func parentOf(j *job.Job) context.Context {
	parent := j.ParentSpan()
	if parent == (job.Span{}) {
		return context.WithValue(context.Background(), requestKey{}, j)
	}
	const definedFlags = 0b11 // sampled, and random. No others may be passed on
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: parent.Trace, SpanID: parent.ID, TraceFlags: trace.TraceFlags(parent.Flags & definedFlags), Remote: true,
		TraceState: traceStateOf(j.Header),
	}))
}

// traceStateOf returns the caller's tracestate, which may come in several fields.
func traceStateOf(h job.Header) trace.TraceState {
	const maxBytes = 1024 // since each waiting span holds a copy
	var list []byte
	for name, value := range h.All() {
		if strings.EqualFold(string(name), "tracestate") {
			list = append(append(list, value...), ',')
		}
	}
	if len(list) > maxBytes {
		return trace.TraceState{}
	}
	state, _ := trace.ParseTraceState(string(list)) // an invalid one is none
	return state
}

// knownMethod returns "" for a method that OpenTelemetry's conventions do not list.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodTrace, http.MethodConnect:
		return method
	}
	return ""
}

// Peer is where an attempt went. A span shows no more of the URL than Origin does.
type Peer struct {
	URL    *url.URL
	Origin string
}

func (p Peer) port() int {
	if port := p.URL.Port(); port != "" {
		n, _ := strconv.Atoi(port) // the URL was checked when it was read
		return n
	}
	if p.URL.Scheme == "https" {
		return 443
	}
	return 80
}

// End ends the span with what the job's latest attempt shows, which holds no secrets.
// fault names the kind of failure if no whole response came.
func (s *Span) End(j *job.Job, to Peer, fault string) {
	if s.span == nil || !s.span.IsRecording() {
		return
	}
	a := j.LastAttempt()
	scratch := s.tracer.scratch.Get().(*[]attribute.KeyValue)
	defer s.tracer.scratch.Put(scratch)
	attrs := append((*scratch)[:0],
		semconv.HTTPRequestMethodKey.String(cmp.Or(knownMethod(j.Method), "_OTHER")),
		semconv.URLFull(to.Origin), semconv.ServerAddress(to.URL.Hostname()), semconv.ServerPort(to.port()),
		attribute.String("relay.route", j.Route), attribute.String("relay.job.id", j.ID.String()), attribute.Int("relay.attempt", a.Number),
	)
	if resends := max(len(j.Attempts), a.Number) - 1; resends > 0 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(resends))
	}
	if a.Route != "" {
		attrs = append(attrs, attribute.String("relay.fallback.route", a.Route), attribute.String("relay.fallback.reason", string(a.FallbackReason)))
	}
	if a.StatusCode != 0 {
		attrs = append(attrs, semconv.HTTPResponseStatusCode(a.StatusCode))
	}
	if fault == "" && a.StatusCode >= http.StatusBadRequest {
		fault = strconv.Itoa(a.StatusCode)
	}
	if fault != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(fault))
		s.span.SetStatus(codes.Error, a.Error)
	}
	*scratch = attrs
	s.span.SetAttributes(attrs...)
	s.span.End()
	s.tracer.reports.Ended.Inc()
}
