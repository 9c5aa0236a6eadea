package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

func TestANewEndpointSecretHas24To64BytesAndIsGivenBackPadded(t *testing.T) {
	t.Parallel()
	r, customer := relaytest.Start(t, relaytest.EndpointsTOML), relaytest.NewUpstream(t, nil)
	r.PutEndpoint("hooks/old", fmt.Sprintf(`{"url":%q}`, customer.URL))
	for size, status := range map[int]int{1: 400, 23: 400, 24: 200, 25: 200, 64: 200, 65: 400} {
		padded := "whsec_" + base64.StdEncoding.EncodeToString(make([]byte, size))
		secret := fmt.Sprintf(`"secret":%q`, strings.TrimRight(padded, "="))
		spec := fmt.Sprintf(`{"url":%q,%s}`, customer.URL, secret)
		for _, reply := range []relaytest.Reply{
			r.Do("PUT", fmt.Sprint("/api/v1/endpoints/hooks/new", size), spec),
			r.Do("POST", "/api/v1/endpoints/hooks/old/rotate-secret", "{"+secret+"}"),
		} {
			if want := map[int]string{200: `"` + padded + `"`, 400: "24 to 64 bytes"}[status]; reply.Status != status || !strings.Contains(reply.Body, want) {
				t.Errorf("a secret of %d bytes got %d %s", size, reply.Status, reply.Body)
			}
		}
		r.PutEndpoint("hooks/old", spec) // replacing passes over the secret
	}
}

func TestAnEndpointsPathIsHiddenFromWhoeverMayNotReadItsSecret(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		app := relaytest.NewUpstream(t, nil)
		customer := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
			http.Error(w, "Cannot POST "+req.RequestURI, http.StatusGone)
		})
		keys, blocks := roleKeys()
		r := relaytest.New(t, storage+blocks+app.Route("mail")+app.Route("other")+
			relaytest.EndpointsTOML+"max_attempts = 1\ncallback_route = 'mail'\ncallback_on = ['endpoint_disabled', 'dlq']\n", withPassword)
		r.Key = strings.TrimPrefix(keys["admin"], "X-API-Key: ")
		r.Start().PutEndpoint("hooks/acme", fmt.Sprintf(`{"url":"%s/services/Mrk7Path?Mrk7Name=Mrk7Value"}`, customer.URL))
		id := r.Publish("hooks", "paid", "hello")["acme"]
		r.WaitStatus(id, job.Dead)
		for _, callback := range app.WaitCalls(2) {
			if strings.Contains(callback.Body, "Mrk7Path") || strings.Contains(callback.Body, "Mrk7Value") {
				t.Errorf("a callback has %s", callback.Body)
			}
		}
		for _, who := range []string{"viewer", "operator"} {
			for _, path := range []string{"endpoints/hooks", "endpoints/hooks/acme", "audit", "routes", "requests", "requests/" + id} {
				if got := r.Admin("GET", "/api/v1/"+path, "", keys[who]).Want(200).Body; strings.Contains(got, "Mrk7Path") || strings.Contains(got, "Mrk7Value") {
					t.Errorf("the %s reads in %s: %s", who, path, got)
				}
			}
			if got := r.Admin("GET", "/api/v1/endpoints/hooks?q=mrk7", "", keys[who]).Want(200).Body; strings.Contains(got, "acme") {
				t.Errorf("the %s can guess at the URL: %s", who, got)
			}
		}
		if got := r.Admin("GET", "/api/v1/endpoints/hooks?q=mrk7path", "").Want(200).Body; !strings.Contains(got, "/services/Mrk7Path?Mrk7Name=***") {
			t.Errorf("one who may read the secret gets %s", got)
		}
		r.Admin("PUT", "/api/v1/endpoints/hooks/acme", fmt.Sprintf(`{"url":"%s/***"}`, customer.URL)).Want(400)
	})
}

func TestAnEndpointIsDisabledOnlyAtItsTenthFailureInARow(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		customer := relaytest.NewUpstream(t, nil)
		r := relaytest.Start(t, storage+relaytest.EndpointsTOML+"max_attempts = 1\ndisable_after_ms = 1\n")
		r.PutEndpoint("hooks/acme", fmt.Sprintf(`{"url":%q}`, customer.URL))
		attempt := func(times, status int, end job.Status, want string) {
			t.Helper()
			customer.Handle(relaytest.Statuses(status))
			for range times {
				r.WaitStatus(r.Publish("hooks", "paid", "hello")["acme"], end)
			}
			var got struct {
				Reason string `json:"disabled_reason"`
			}
			r.GetJSON("/api/v1/endpoints/hooks/acme", &got)
			if got.Reason != want {
				t.Fatalf("after %d calls the reason is %q, want %q", len(customer.Calls()), got.Reason, want)
			}
		}
		attempt(9, 500, job.Dead, "")
		attempt(1, 200, job.Delivered, "")
		attempt(5, 500, job.Dead, "")
		r.Restart()
		attempt(4, 500, job.Dead, "")
		attempt(1, 500, job.Dead, "failing")
	})
}

func TestAnEmptyTenantListsOnlyTheEndpointsThatHaveNone(t *testing.T) {
	t.Parallel()
	r, customer := relaytest.Start(t, relaytest.EndpointsTOML), relaytest.NewUpstream(t, nil)
	r.PutEndpoint("hooks/own", fmt.Sprintf(`{"url":%q}`, customer.URL))
	r.PutEndpoint("hooks/theirs", fmt.Sprintf(`{"url":%q,"tenant":"acme"}`, customer.URL))
	for _, got := range []string{r.Do("GET", "/api/v1/endpoints/hooks?tenant=", "").Body, r.CLI("endpoints", "list", "hooks", "--tenant", "").Output()} {
		if !strings.Contains(got, "own") || strings.Contains(got, "theirs") {
			t.Errorf("the list is %s", got)
		}
	}
	if got := fleetTotal(r, "/api/v1/endpoints/hooks"); got != 2 {
		t.Errorf("with no filter %d are listed", got)
	}
}
