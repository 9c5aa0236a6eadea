package e2e

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func gzippedText(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text) // a Builder cannot fail
	_ = w.Close()
	return packed.String()
}

// answerBackwards answers with the request's body reversed, so that a text can be in a
// response and not in its request. The path says how.
func answerBackwards(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body) // the mock has it in memory
	slices.Reverse(body)
	text := string(body)
	if strings.Contains(req.URL.Path, "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		text = gzippedText(text)
	}
	if strings.Contains(req.URL.Path, "fail") {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = io.WriteString(w, text)
}

func backwards(text string) string {
	bytes := []byte(text)
	slices.Reverse(bytes)
	return string(bytes)
}

func foundByText(r *relaytest.Relay, text string, headers ...string) []string {
	var page adminPage
	r.Admin("GET", "/api/v1/requests?text="+url.QueryEscape(text), "", headers...).Want(http.StatusOK).JSON(&page)
	return page.ids()
}

func TestTextIsFoundAndErasedHoweverItIsEncoded(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, answerBackwards)
		r := relaytest.Start(t, storage+up.Route("plain", "max_attempts = 1")+up.Route("kept", "keep_ms = 3600000", "max_attempts = 1")+
			up.Route("retried", "keep_ms = 3600000", "base_backoff_ms = 3600000", "max_backoff_ms = 3600000"))
		const address, escaped = "form.user@example.com", "form.user%40example.com"
		pastExcerpt, pastPiece := strings.Repeat("-", 5<<10), strings.Repeat("-", 300<<10)
		ended := func(status job.Status, route, body string) string {
			return r.WaitStatus(r.Submit(route, body), status).ID.String()
		}
		planted := map[string]string{
			"a form":            r.Submit("plain", "receipt_email="+escaped, inAnHour),
			"JSON":              r.Submit("plain", `{"to":"\u0066orm.user\u0040example.com"}`, inAnHour),
			"JSON in JSON":      r.Submit("plain", `{"data":"{\"to\":\"form.user\\u0040example.com\"}"}`, inAnHour),
			"HTML":              r.Submit("plain", `<b>form.user&#64;example.com</b>`, inAnHour),
			"a large body":      r.Submit("plain", pastPiece+escaped, inAnHour),
			"a gzipped body":    r.Submit("plain", gzippedText(pastExcerpt+address), inAnHour, "content-encoding: gzip"),
			"a path":            r.Submit("plain/users/"+escaped, "", inAnHour),
			"a header":          r.Submit("plain", "", inAnHour, "X-Customer: "+escaped),
			"an order key":      r.Submit("plain", "", inAnHour, "X-Relay-Order-Key: "+address),
			"an attempt":        ended(job.Dead, "plain/fail", backwards(`form.user\u0040example.com`)),
			"a finished job":    ended(job.Delivered, "plain/users/"+escaped, ""),
			"a kept response":   ended(job.Delivered, "kept", backwards(pastExcerpt+address)),
			"a long response":   ended(job.Delivered, "kept", backwards(pastPiece+escaped)),
			"a packed response": ended(job.Delivered, "kept/gzip", backwards(pastExcerpt+address)),
			"a dead response":   ended(job.Dead, "kept/fail", backwards(pastExcerpt+address)),
			"a hidden response": ended(job.Retrying, "retried/fail", backwards(pastExcerpt+address)),
			"a sync call":       r.Do("GET", "/api/v1/relay/plain/users/"+escaped, "").Header.Get("X-Relay-Request-Id"),
			"a part": r.Submit("plain", "--b\r\nContent-Transfer-Encoding: base64\r\n\r\n"+base64.StdEncoding.EncodeToString([]byte(address))+"\r\n--b--\r\n",
				inAnHour, "Content-Type: multipart/form-data; boundary=b"),
		}
		others := []string{
			r.Submit("plain", "receipt_email=other.user%40example.com", inAnHour),
			ended(job.Delivered, "kept/gzip", backwards(pastExcerpt+"other.user@example.com")),
			// These three are masked, and so cannot be found.
			r.Submit("plain?token="+escaped, "", inAnHour),
			r.Submit("plain", "", inAnHour, "X-Auth-Token: "+escaped),
			r.Submit("plain", "", inAnHour, "Referer: https://shop.example/?user="+escaped),
		}
		found := foundByText(r, "Form.User@example.com")
		for place, id := range planted {
			if !slices.Contains(found, id) {
				t.Errorf("the address is not found in %s", place)
			}
		}
		var erased struct{ Count int }
		r.Admin("POST", "/api/v1/erase", `{"text":"`+address+`"}`).Want(http.StatusOK).JSON(&erased)
		if len(found) != len(planted) || erased.Count != len(planted) {
			t.Fatalf("found %d and erased %d of %d", len(found), erased.Count, len(planted))
		}
		for _, id := range planted {
			r.Admin("GET", "/api/v1/requests/"+id, "").Want(http.StatusNotFound)
		}
		for _, id := range others {
			r.Admin("GET", "/api/v1/requests/"+id, "").Want(http.StatusOK)
		}
	}
	onBothStores(t, test)
	t.Run("encrypted", func(t *testing.T) {
		t.Parallel()
		onBothStores(t, func(t *testing.T, storage string) { test(t, storage+encryptionKeys("a")) })
	})
}

func TestAKeptResponseIsSearchedOnlyForThoseWhoMayReadIt(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		config := storage + relaytest.NewUpstream(t, answerBackwards).Route("kept", "keep_ms = 3600000") + "[routes.other]\nurl = 'http://127.0.0.1:1'\n"
		for name, rights := range map[string]string{"operator": "", "support": "read_only = true", "neighbour": "routes = ['other']"} {
			config += fmt.Sprintf("[[api_keys]]\nname = %q\nsha256 = '%x'\nadmin = true\n%s\n", name, sha256.Sum256([]byte("sr_live_"+name)), rights)
		}
		r := relaytest.Start(t, config, "RELAY_ADMIN_PASSWORD=a long enough password")
		r.Key = "sr_live_operator"
		r.WaitStatus(r.Submit("kept", backwards(strings.Repeat("-", 5<<10)+"a new token")), job.Delivered)
		for name, want := range map[string]int{"operator": 1, "support": 0, "neighbour": 0} {
			if got := foundByText(r, "new token", "X-API-Key: sr_live_"+name); len(got) != want {
				t.Errorf("%s finds %v", name, got)
			}
		}
	})
}

func TestAnEmptyTenantListsOnlyTheRequestsThatHaveNone(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		in := startIncidentWith(t, func(up *relaytest.Upstream) string { return storage + up.Route("mail", "max_attempts = 1") })
		const acme = "X-Relay-Tenant: acme"
		theirs := in.kill("mail", "500", acme)
		dead := in.kill("mail", "500")
		in.Do("GET", "/api/v1/relay/mail", "", acme).Want(http.StatusOK)
		call := in.Do("GET", "/api/v1/relay/mail", "").Header.Get("X-Relay-Request-Id")
		in.WaitStatus(call, job.Delivered)

		in.wantListed("/api/v1/requests?tenant=", call, dead)
		in.wantListed("/api/v1/dlq?tenant=&text=payload&route=", dead)
		for _, out := range []string{in.Admin("GET", "/api/v1/dlq/export?tenant=", "").Body, in.CLI("dlq", "list", "--tenant", "").Stdout} {
			if !strings.Contains(out, dead) || strings.Contains(out, theirs) {
				t.Errorf("got %s", out)
			}
		}
		for _, path := range []string{"dlq/replay", "dlq/discard", "requests/cancel", "erase"} {
			in.wantRefusal("POST", "/api/v1/"+path, `{"tenant":""}`, http.StatusBadRequest, "invalid_request")
		}
	})
}
