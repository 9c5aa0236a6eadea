package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// issuing hands out token-1, token-2 and so on.
func issuing(lifetimeSeconds int) http.HandlerFunc {
	var n atomic.Int32
	return func(w http.ResponseWriter, req *http.Request) {
		body := fmt.Sprintf(`{"access_token":"token-%d","token_type":"bearer","expires_in":%d}`, n.Add(1), lifetimeSeconds)
		answer(200, body, "Content-Type: application/json")(w, req)
	}
}

func withOAuth2(tokenURL string) func(*config.Route) {
	return func(r *config.Route) {
		r.OAuth2 = &config.OAuth2{TokenURL: tokenURL + "/t?k=urlsecret", ClientID: "id", ClientSecret: "clientsecret", Scopes: []string{"a", "b"}}
		r.DeadStatuses = []int{401}
	}
}

func lastAuthorization(up *relaytest.Upstream) string {
	calls := up.Calls()
	return strings.Join(calls[len(calls)-1].Header["Authorization"], "|")
}

func TestTokenIsSharedAndRenewedAfterA401(t *testing.T) {
	issuer, up := relaytest.NewUpstream(t, issuing(3600)), relaytest.NewUpstream(t, nil)
	r := routeTo(t, up.URL, withOAuth2(issuer.URL))
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { deliver(t, r, newJob("Authorization: caller's"), job.Succeed) })
	}
	wg.Wait()
	if calls := issuer.Calls(); len(calls) != 1 || calls[0].Body != "grant_type=client_credentials&scope=a+b" || lastAuthorization(up) != "Bearer token-1" {
		t.Fatalf("the issuer got %+v, the upstream %q", calls, lastAuthorization(up))
	}

	up.Handle(answer(401, "token-1 is revoked"))
	j := newJob()
	if deliver(t, r, j, job.Retry); j.LastAttempt().ResponseBody != "*** is revoked" {
		t.Errorf("the attempt is %+v", j.LastAttempt())
	}
	if deliver(t, r, j, job.Die); lastAuthorization(up) != "Bearer token-2" {
		t.Errorf("the retry sent %q", lastAuthorization(up))
	}
}

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	issuer, up := relaytest.NewUpstream(t, issuing(1)), relaytest.NewUpstream(t, nil)
	r := routeTo(t, up.URL, withOAuth2(issuer.URL))
	deliver(t, r, newJob(), job.Succeed)
	if deliver(t, r, newJob(), job.Succeed); lastAuthorization(up) != "Bearer token-2" {
		t.Errorf("the second attempt sent %q", lastAuthorization(up))
	}
}

func TestFailedTokenFetchSendsNothingAndShowsNoSecret(t *testing.T) {
	up := relaytest.NewUpstream(t, nil)
	for want, handler := range map[string]http.HandlerFunc{
		"invalid_client":    answer(401, `{"error":"invalid_client","error_description":"clientsecret"}`, "Content-Type: application/json"),
		"answered 302":      answer(302, "", "Location: "+up.URL),
		"control character": answer(200, `{"access_token":"a\r\nb: c"}`, "Content-Type: application/json"),
		"EOF":               func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"timeout":           relaytest.Hang,
	} {
		j := newJob()
		r := routeTo(t, up.URL, withOAuth2(relaytest.NewUpstream(t, handler).URL))
		if want == "timeout" {
			r.Timeout = 50 * time.Millisecond
		}
		deliver(t, r, j, job.Retry)
		if text := j.LastAttempt().Error; !strings.Contains(text, want) || strings.Contains(text, "secret") || j.OutcomeUnknown || len(up.Calls()) > 0 {
			t.Errorf("want %s, got %+v", want, j.Progress)
		}
	}
}

func TestTokenFetchCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	issuer := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
		cancel()
		relaytest.Hang(w, req)
	})
	if s := attempt(ctx, routeTo(t, issuer.URL, withOAuth2(issuer.URL)), newJob(), nil); s.Outcome != job.Retry || s.Conclusive {
		t.Errorf("the outcome is %d", s.Outcome)
	}
}

func TestTheTokenRequestCarriesTheRoutesParams(t *testing.T) {
	issuer := relaytest.NewUpstream(t, issuing(3600))
	deliver(t, routeTo(t, relaytest.NewUpstream(t, nil).URL, withOAuth2(issuer.URL), func(r *config.Route) {
		r.OAuth2.TokenURL, r.OAuth2.Params = issuer.URL+`/?p="x"`, map[string]string{"audience": "https://api"}
	}), newJob(), job.Succeed)
	if call := issuer.Calls()[0]; !strings.HasPrefix(call.Body, "audience=https%3A%2F%2Fapi&grant_type=") || call.URI != "/?p=%22x%22" {
		t.Errorf("the issuer got %+v", call)
	}
}

func TestRequestsForATokenAreSpacedOutAfterAFailure(t *testing.T) {
	issuer := relaytest.NewUpstream(t, answer(401, `{"error":"invalid_client"}`, "Content-Type: application/json"))
	r := routeTo(t, relaytest.NewUpstream(t, nil).URL, withOAuth2(issuer.URL))
	for _, pause := range []time.Duration{4 * time.Second, 8 * time.Second, 16 * time.Second, maxTokenPause, maxTokenPause} {
		deliver(t, r, newJob(), job.Retry)
		asked, j := len(issuer.Calls()), newJob()
		r.tokens.failedAt = time.Now().Add(time.Hour) // however slow this machine is
		if deliver(t, r, j, job.Retry); len(issuer.Calls()) != asked || r.tokens.pause != pause || !strings.Contains(j.LastAttempt().Error, "invalid_client") {
			t.Fatalf("in a pause of %v, want %v: %+v", r.tokens.pause, pause, j.LastAttempt())
		}
		r.tokens.failedAt = time.Now().Add(-pause)
	}
	issuer.Handle(issuing(1)) // such a token is not cached
	deliver(t, r, newJob(), job.Succeed)
	issuer.Handle(answer(503, ""))
	deliver(t, r, newJob(), job.Retry)
	issuer.Handle(issuing(1))
	deliver(t, r, newJob(), job.Succeed) // one fault of the issuer's is tried again at once
}
