package interop

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"relay/internal/job"
	"relay/internal/testkit/pgtest"
	"relay/internal/testkit/relaytest"
)

const (
	appTrace  = "4bf92f3577b34da6a3ce929d0e0e4736"
	appSpan   = "00f067aa0ba902b7"
	appParent = "traceparent: 00-" + appTrace + "-" + appSpan + "-01"
)

// collector is an OTLP receiver that reads with OpenTelemetry's own types.
type collector struct {
	*relaytest.Upstream
	t *testing.T
}

func (c collector) table(lines ...string) string {
	return fmt.Sprintf("[tracing]\notlp_url = \"%s/v1/traces\"\nheaders = { X-Team = \"payments\" }\n%s\n", c.URL, strings.Join(lines, "\n"))
}

// spans returns those that have come, oldest first. TracesData is by definition the same on the wire as an export's request.
func (c collector) spans(service string) (spans []*tracepb.Span) {
	c.t.Helper()
	for _, call := range c.Calls() {
		var data tracepb.TracesData
		err := proto.Unmarshal([]byte(call.Body), &data)
		if err != nil || call.URI != "/v1/traces" || call.Header.Get("Content-Type") != "application/x-protobuf" || call.Header.Get("X-Team") != "payments" {
			c.t.Fatalf("the collector got %s with %v: %v", call.URI, call.Header, err)
		}
		for _, resource := range data.GetResourceSpans() {
			if got := attributesOf(resource.GetResource().GetAttributes())["service.name"]; got != service {
				c.t.Errorf("service.name is %q, want %q", got, service)
			}
			spans = append(spans, resource.GetScopeSpans()[0].GetSpans()...)
		}
	}
	slices.SortFunc(spans, func(a, b *tracepb.Span) int { return int(a.GetStartTimeUnixNano() - b.GetStartTimeUnixNano()) })
	return spans
}

func attributesOf(pairs []*commonpb.KeyValue) map[string]any {
	values := map[string]any{}
	for _, pair := range pairs {
		values[pair.GetKey()] = pair.GetValue().GetStringValue()
		if number, ok := pair.GetValue().GetValue().(*commonpb.AnyValue_IntValue); ok {
			values[pair.GetKey()] = int(number.IntValue)
		}
	}
	return values
}

func traceparentOf(span *tracepb.Span) string {
	return fmt.Sprintf("00-%x-%x-01", span.GetTraceId(), span.GetSpanId())
}

func TestOneTraceRunsThroughThreeAttemptsARestartAndTheCallback(t *testing.T) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		testOneTrace(t, "")
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		testOneTrace(t, fmt.Sprintf("storage.postgres_url = %q\n", pgtest.New(t).URL))
	})
}

func testOneTrace(t *testing.T, storage string) {
	const secret = "planted-s3cret"
	otlp, app, up := collector{relaytest.NewUpstream(t, nil), t}, relaytest.NewUpstream(t, nil), relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, storage+otlp.table(`service_name = "sidecar"`, "sample_ratio = 0")+app.Route("done")+fmt.Sprintf(`
[routes.pay]
url = "%s/%[2]s?token=%[2]s"
headers = { Authorization = "Bearer %[2]s" }
base_backoff_ms = 1
callback_route = "done"`, strings.Replace(up.URL, "//", "//user:"+secret+"@", 1), secret))
	pauseAndHangUp := func(http.ResponseWriter, *http.Request) {
		_, _ = r.Try("POST", r.AdminURL+"/api/v1/routes/pay/pause", "") // if it fails, the count of calls says so
		panic(http.ErrAbortHandler)
	}
	up.Handle(relaytest.InTurn(failWith(503, "wrong key "+secret), pauseAndHangUp, relaytest.Statuses(200)))

	id := r.Submit("pay/"+secret+"?key="+secret, secret, appParent, "tracestate: a=1, b=2", "Tracestate: c=3", "X-Token: "+secret)
	relaytest.Eventually(t, "two attempts", func() bool { return r.Record(id).AttemptCount == 2 })
	r.Restart()
	if n := len(up.Calls()); n != 2 {
		t.Fatalf("%d attempts came before the restart", n)
	}
	r.Resume("pay")
	r.WaitStatus(app.WaitCalls(1)[0].ID(), job.Delivered)
	r.Stop()

	spans, calls := otlp.spans("sidecar"), append(up.Calls(), app.Calls()...)
	want := []map[string]any{
		{"relay.route": "pay", "relay.job.id": id, "relay.attempt": 1, "http.response.status_code": 503, "error.type": "503", "http.request.resend_count": nil},
		{"relay.job.id": id, "relay.attempt": 2, "http.response.status_code": nil, "error.type": "no_response", "http.request.resend_count": 1},
		{"relay.attempt": 3, "http.response.status_code": 200, "error.type": nil, "url.full": up.URL, "server.address": "127.0.0.1", "http.request.method": "POST"},
		{"relay.route": "done", "relay.job.id": app.Calls()[0].ID(), "relay.attempt": 1, "url.full": app.URL},
	}
	if len(spans) != len(want) {
		t.Fatalf("the collector has %d spans, want %d: %v", len(spans), len(want), spans)
	}
	for i, span := range spans {
		isChild := hex.EncodeToString(span.GetTraceId()) == appTrace && hex.EncodeToString(span.GetParentSpanId()) == appSpan
		isError := span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR && span.GetStatus().GetMessage() != ""
		if !isChild || isError != (i < 2) || span.GetKind() != tracepb.Span_SPAN_KIND_CLIENT || span.GetName() != "POST" ||
			span.GetFlags() != 1|uint32(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK|tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK) ||
			span.GetEndTimeUnixNano() <= span.GetStartTimeUnixNano() {
			t.Errorf("span %d is %v", i, span)
		}
		if got, isCallback := span.GetTraceState(), i == 3; !isCallback && got != "a=1,b=2,c=3" {
			t.Errorf("span %d has the tracestate %q", i, got)
		}
		if got := calls[i].Header.Values("Traceparent"); !slices.Equal(got, []string{traceparentOf(span)}) {
			t.Errorf("request %d had the traceparent %q, want %s", i, got, traceparentOf(span))
		}
		for key, value := range want[i] {
			if got := attributesOf(span.GetAttributes())[key]; got != value {
				t.Errorf("span %d has %s = %v, want %v", i, key, got, value)
			}
		}
	}
	if strings.Contains(fmt.Sprint(otlp.Calls()), secret) {
		t.Errorf("a secret reached the collector: %v", spans)
	}
}

func TestSpansFollowTheCallersSamplingAndReachNoCustomer(t *testing.T) {
	t.Parallel()
	otlp, first, up := collector{relaytest.NewUpstream(t, nil), t}, relaytest.NewUpstream(t, relaytest.Statuses(429)), relaytest.NewUpstream(t, nil)
	routes := first.Route("chain", `fallback_route = "a"`, `callback_route = "a"`) + up.Route("a") +
		"[routes.hooks]\nendpoints = true\nallow_networks = [\"127.0.0.1/32\"]\n"
	r := relaytest.Start(t, routes)
	reload := func(tracing string) {
		r.WriteConfig(tracing + routes)
		r.Admin("POST", "/api/v1/reload", "").Want(http.StatusOK)
	}
	parentOf := func(n int) string { return up.WaitCalls(n + 1)[n].Header.Get("Traceparent") }

	r.Submit("chain", "{}", appParent)
	if "traceparent: "+parentOf(0) != appParent || parentOf(1) != "" {
		t.Errorf("without [tracing], a job went with %q and its callback with %q", parentOf(0), parentOf(1))
	}
	reload(otlp.table("sample_ratio = 0"))
	r.Do("GET", "/api/v1/relay/a", "").Want(http.StatusOK)
	reload(otlp.table())
	r.Do("GET", "/api/v1/relay/a", "", strings.TrimSuffix(appParent, "1")+"0").Want(http.StatusOK)
	if !strings.HasSuffix(parentOf(2), "-00") || !strings.HasSuffix(parentOf(3), "-00") || !strings.Contains(parentOf(3), appTrace) {
		t.Errorf("calls that are not sampled went with %q and %q", parentOf(2), parentOf(3))
	}
	r.Submit("chain", "{}")
	up.WaitCalls(6)
	r.Do("PUT", "/api/v1/endpoints/hooks/acme", fmt.Sprintf(`{"url":%q}`, up.URL+"/customer"), "Content-Type: application/json")
	r.Do("POST", "/api/v1/events/hooks", "{}", "X-Relay-Event: paid", appParent).Want(http.StatusAccepted)
	if got := parentOf(6); got != "" {
		t.Errorf("a customer got the traceparent %q", got)
	}
	r.Stop()

	spans := otlp.spans("relay")
	if len(spans) != 4 {
		t.Fatalf("the collector has %v, want two attempts, a callback and a webhook", spans)
	}
	for _, span := range spans[:3] {
		if !slices.Equal(span.GetTraceId(), spans[0].GetTraceId()) || len(span.GetParentSpanId()) > 0 {
			t.Errorf("a job with no traceparent has the span %v", span)
		}
	}
	if got := attributesOf(spans[1].GetAttributes()); got["relay.route"] != "chain" || got["relay.fallback.route"] != "a" {
		t.Errorf("the attempt at the fallback has %v", got)
	}
	if hex.EncodeToString(spans[3].GetParentSpanId()) != appSpan || attributesOf(spans[3].GetAttributes())["url.full"] != up.URL {
		t.Errorf("the webhook's span is %v", spans[3])
	}
}

func TestACollectorThatHangsCostsOnlySpans(t *testing.T) {
	t.Parallel()
	otlp, up := collector{relaytest.NewUpstream(t, relaytest.Hang), t}, relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, otlp.table()+up.Route("a"))
	r.Do("GET", "/api/v1/relay/a", "").Want(http.StatusOK)
	otlp.WaitCalls(1)
	r.WaitStatus(r.Submit("a", "{}"), job.Delivered)
	if ended, exported := r.Metric("relay_spans_total"), r.Metric("relay_spans_exported_total"); ended != 2 || exported != 0 {
		t.Errorf("%v spans have ended and %v are exported, want 2 and 0", ended, exported)
	}
	r.Stop()
}
