package tracing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/VictoriaMetrics/metrics"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/upstream"
)

const maxResponseBytes = 64 << 10

// OTLP has a client retry these and a failed connection, and nothing else.
var retryStatuses = []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

var backoff = config.Backoff{Base: 250 * time.Millisecond, Max: 4 * time.Second, MaxRetryAfter: time.Minute}

// Reports is where a Tracer says how it fares.
type Reports struct {
	Ended, Exported *metrics.Counter // spans
	Lost            func(error)      // is told at most once a minute why spans were not exported
}

// exporter posts spans as OTLP over HTTP. OpenTelemetry's own would bring gRPC and
// protobuf's reflection into relay, which are three times the packages of the SDK.
type exporter struct {
	*config.Tracing
	version    string
	reports    Reports
	transport  *http.Transport
	complaints rate.Sometimes
	spanBytes  int       // on average, in the last export
	notBefore  time.Time // of the next try, even with other spans
}

func newExporter(cfg *config.Tracing, version string, reports Reports) *exporter {
	return &exporter{
		Tracing: cfg, version: version, reports: reports, complaints: rate.Sometimes{Interval: time.Minute},
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second},
	}
}

// ExportSpans implements sdk.SpanExporter. It returns no error, which the SDK would print past relay's log.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	// The buffer is not used again, since the transport may still read it after an early answer.
	body := appendRequest(make(message, 0, len(spans)*(e.spanBytes+e.spanBytes/8)), spans, e.version)
	e.spanBytes = len(body) / len(spans)

	response, err := e.send(ctx, body)
	if err == nil {
		rejected, remark := readResponse(response)
		rejected = min(rejected, uint64(len(spans)))
		e.reports.Exported.Add(len(spans) - int(rejected))
		if rejected > 0 { // OTLP forbids sending them again
			err = fmt.Errorf("the collector rejected %d of %d spans: %.200q", rejected, len(spans), remark)
		}
	}
	if err != nil {
		e.complaints.Do(func() { e.reports.Lost(err) })
	}
	return nil
}

// send posts body until that succeeds, fails for good, or ctx ends. It returns the response's body.
func (e *exporter) send(ctx context.Context, body message) (message, error) {
	failure := errors.New("the collector has asked for a pause")
	for try := 1; ; try++ {
		select {
		case <-ctx.Done():
			return nil, failure
		case <-time.After(time.Until(e.notBefore)):
		}
		got, err := e.post(ctx, body)
		switch {
		case err != nil:
			failure = err
		case got.status/100 == 2:
			return got.body, nil
		default:
			failure = fmt.Errorf("the collector answered %s", job.DescribeCode(got.status))
			if !slices.Contains(retryStatuses, got.status) {
				return nil, failure
			}
		}
		e.notBefore = time.Now().Add(upstream.Wait(backoff, try, got.retryAfter))
	}
}

type answer struct {
	status     int
	retryAfter time.Duration
	body       message
}

func (e *exporter) post(ctx context.Context, body message) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.OTLPURL, bytes.NewReader(body))
	if err != nil {
		return answer{}, withoutURL(err)
	}
	req.Header.Set("User-Agent", "relay/"+e.version)
	for name, value := range e.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	// A redirect is not followed, since it would take the headers elsewhere.
	client := http.Client{Transport: e.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return answer{}, withoutURL(err)
	}
	defer resp.Body.Close()
	response, _ := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes)) // the status stands without it
	return answer{resp.StatusCode, upstream.ParseRetryAfter(resp.Header.Get("Retry-After"), "", time.Now()), response}, nil
}

// withoutURL drops the collector's URL, which may hold a token.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// Shutdown implements sdk.SpanExporter.
func (e *exporter) Shutdown(context.Context) error {
	e.transport.CloseIdleConnections()
	return nil
}
