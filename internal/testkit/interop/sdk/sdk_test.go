package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stripe/stripe-go/v85"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

const (
	vendorKey       = "the-vendors-real-key"
	exampleAttempts = 4 // max_attempts in the vendors' examples
)

// stack is an SDK's way to its vendor: relay, outside Dev Mode and with the
// vendor's shipped example, in front of a mock.
type stack struct {
	vendor
	relay        *relaytest.Relay
	mock         *relaytest.Upstream
	baseURL, key string
}

// exampleFor returns a shipped example, aimed at the mock and with no fixed port.
func exampleFor(t *testing.T, name string, mock *relaytest.Upstream) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(relaytest.Root(t), "examples", name+".toml"))
	if err != nil {
		t.Fatal(err)
	}
	config := regexp.MustCompile(`https://[^/"]+`).ReplaceAllString(string(text), mock.URL)
	return regexp.MustCompile(`listen = ".*"`).ReplaceAllString(config, `listen = "127.0.0.1:0"`)
}

func startStack(t *testing.T, v vendor, handler http.HandlerFunc) stack {
	t.Helper()
	var made struct{ Key, TOML string }
	if err := json.Unmarshal([]byte(relaytest.Run(t, nil, "keygen", "app", "--admin", "--json").Stdout), &made); err != nil {
		t.Fatal(err)
	}
	s := stack{vendor: v, mock: relaytest.NewUpstream(t, handler), key: made.Key}
	s.relay = relaytest.Start(t, made.TOML+exampleFor(t, v.name, s.mock), v.keyVar+"="+vendorKey, "RELAY_ADMIN_PASSWORD=not Dev Mode")
	s.relay.Key = made.Key
	s.baseURL = s.relay.URL + "/api/v1/relay/" + v.name + v.baseSuffix
	if v.ownListener {
		s.baseURL = "http://" + s.relay.RouteAddr(v.name)
	}
	return s
}

func forEachVendor(t *testing.T, test func(*testing.T, vendor)) {
	t.Parallel()
	for _, v := range vendors() {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

func answerJSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if status != http.StatusOK {
			w.Header().Set("Retry-After-Ms", "1")
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (s stack) wantAnswer(t *testing.T) {
	t.Helper()
	if got, err := s.call(t.Context(), s.baseURL, s.key); got != sdkAnswer || err != nil {
		t.Fatalf("the SDK returned %q, %v; want %q", got, err, sdkAnswer)
	}
}

// wantOneCall checks that the mock saw n attempts of a single call to relay.
func (s stack) wantOneCall(t *testing.T, n int) {
	t.Helper()
	calls := s.mock.Calls()
	if len(calls) != n {
		t.Fatalf("the vendor saw %d requests, want %d", len(calls), n)
	}
	first := calls[0]
	for _, call := range calls {
		if call.ID() != first.ID() || call.Body != first.Body || call.Header.Get("Idempotency-Key") != first.Header.Get("Idempotency-Key") {
			t.Errorf("the attempts differ:\n%v\n%v", first, call)
		}
	}
}

func TestSDKCallReachesTheVendorWithItsRealKey(t *testing.T) {
	forEachVendor(t, func(t *testing.T, v vendor) {
		s := startStack(t, v, answerJSON(http.StatusOK, v.success))
		s.wantAnswer(t)
		s.wantOneCall(t, 1)
		call := s.mock.Calls()[0]
		if got := call.Header.Values(v.keyHeader); call.URI != v.path || len(got) != 1 || got[0] != v.keyPrefix+vendorKey {
			t.Errorf("the vendor got %s with %s: %q", call.URI, v.keyHeader, got)
		}
		if strings.Contains(fmt.Sprint(call.Header), s.key) {
			t.Errorf("relay's key reached the vendor: %v", call.Header)
		}
	})
}

func TestSDKReportsAWrongRelayKeyAsItsOwnError(t *testing.T) {
	forEachVendor(t, func(t *testing.T, v vendor) {
		s := startStack(t, v, nil)
		_, err := v.call(t.Context(), s.baseURL, "sr_live_wrong")
		if v.status(err) != http.StatusUnauthorized || len(s.mock.Calls()) > 0 {
			t.Errorf("the SDK returned %v, and the vendor saw %d requests; want a 401 and none", err, len(s.mock.Calls()))
		}
	})
}

func TestSDKNeverSeesA429ThatPasses(t *testing.T) {
	forEachVendor(t, func(t *testing.T, v vendor) {
		s := startStack(t, v, relaytest.InTurn(answerJSON(http.StatusTooManyRequests, v.failure), answerJSON(http.StatusOK, v.success)))
		s.wantAnswer(t)
		s.wantOneCall(t, 2)
	})
}

func TestSDKDoesNotMultiplyExhaustedRetries(t *testing.T) {
	forEachVendor(t, func(t *testing.T, v vendor) {
		s := startStack(t, v, answerJSON(v.busyStatus, v.failure))
		if _, err := v.call(t.Context(), s.baseURL, s.key); v.status(err) != v.busyStatus {
			t.Errorf("the SDK returned %v, want the vendor's %d", err, v.busyStatus)
		}
		s.wantOneCall(t, exampleAttempts)
	})
}

// stripe-go retries a lock timeout, and any error that is not JSON, before it
// looks at Stripe-Should-Retry. The manual therefore turns its retries off.
func TestStripeGoWithItsRetriesOffStillHasWritesRetried(t *testing.T) {
	t.Parallel()
	s := startStack(t, stripeVendor(), answerJSON(http.StatusTooManyRequests, `{"error":{"type":"invalid_request_error","code":"lock_timeout"}}`))
	_, err := createPayment(t.Context(), s.key, &stripe.BackendConfig{URL: &s.baseURL, MaxNetworkRetries: stripe.Int64(0)})
	if s.status(err) != http.StatusTooManyRequests {
		t.Errorf("the SDK returned %v, want the vendor's 429", err)
	}
	s.wantOneCall(t, exampleAttempts)
}

func TestSDKStreamCancelledMidwayEndsAtTheVendor(t *testing.T) {
	t.Parallel()
	for _, v := range []vendor{openAIVendor(), anthropicVendor()} {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			open, closed := context.WithCancel(t.Context())
			defer closed()
			s := startStack(t, v, func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				fmt.Fprint(w, v.firstEvent+"\n\n")
				w.(http.Flusher).Flush()
				relaytest.Hang(w, req)
				closed()
			})

			ctx, cancel := context.WithTimeout(t.Context(), relaytest.Patience)
			defer cancel()
			var got string
			err := v.stream(ctx, s.baseURL, s.key, func(text string) {
				got += text
				cancel()
			})
			if got != sdkAnswer || !errors.Is(err, context.Canceled) {
				t.Fatalf("the stream gave %q, %v; want %q and the cancellation", got, err, sdkAnswer)
			}
			relaytest.Eventually(t, "the vendor's connection to close", func() bool { return open.Err() != nil })
			s.relay.WaitStatus(s.mock.Calls()[0].ID(), job.Cancelled)
			s.wantOneCall(t, 1)
		})
	}
}

func TestEveryAttemptVerifiesWithTheStandardWebhooksLibrary(t *testing.T) {
	t.Parallel()
	const secret = "whsec_YSBzZWNyZXQgb2YgdGhpcnR5LXR3byBieXRlcyEhISE="
	receiver, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	mock := relaytest.NewUpstream(t, relaytest.Statuses(http.StatusServiceUnavailable, http.StatusOK))
	r := relaytest.Start(t, exampleFor(t, "webhooks", mock)+"base_backoff_ms = 1\n", "WEBHOOK_SECRET="+secret)
	id := r.Submit("webhooks", `{"type":"invoice.paid","note":"größer"}`, "Webhook-Signature: v1,theCallersOwn")

	for _, call := range mock.WaitCalls(2) {
		if err := receiver.Verify([]byte(call.Body), call.Header); err != nil || call.Header.Get("Webhook-Id") != id {
			t.Errorf("job %s arrived with %v: %v", id, call.Header, err)
		}
		if receiver.Verify([]byte(call.Body+" "), call.Header) == nil {
			t.Error("the signature also fits another body")
		}
	}
}
