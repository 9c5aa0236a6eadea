package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relay/internal/httpd/auth"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// newKeyBlock returns a key and the TOML that admits it.
func newKeyBlock(lines ...string) (key, block string) {
	key, digest := auth.NewKey()
	return key, fmt.Sprintf("[[api_keys]]\nname = 'test'\nsha256 = %q\n%s\n", digest, strings.Join(lines, "\n"))
}

// callWith sends a request with one header, and without the key that a Relay would add.
func callWith(t *testing.T, method, url, name, value string, want int) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set(name, value)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		t.Errorf("%s %s: got %d, want %d", method, url, resp.StatusCode, want)
	}
}

func TestWithAPasswordEveryPortNeedsTheRightCredential(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	appKey, appBlock := newKeyBlock(`routes = ["mine"]`)
	adminKey, adminBlock := newKeyBlock("admin = true")
	r := relaytest.Start(t, appBlock+adminBlock+up.Route("mine")+up.Route("theirs", `listen = "127.0.0.1:0"`), "RELAY_ADMIN_PASSWORD=pw")
	theirJob := r.Submit("theirs", "", "X-API-Key: "+adminKey)
	for _, c := range []struct {
		method, url      string
		none, app, admin int
	}{
		{http.MethodGet, r.URL + "/api/v1/relay/mine", 401, 200, 200},
		{http.MethodPost, r.URL + "/api/v1/jobs/mine", 401, 202, 202},
		{http.MethodGet, r.URL + "/api/v1/relay/theirs", 401, 403, 200},
		{http.MethodGet, r.URL + "/api/v1/jobs/" + theirJob, 401, 403, 200},
		{http.MethodGet, "http://" + r.RouteAddr("theirs") + "/", 401, 403, 200},
		{http.MethodGet, r.AdminURL + "/api/v1/dlq", 401, 403, 200},
		{http.MethodGet, r.URL + "/api/v1/dlq", 404, 404, 404},
		{http.MethodGet, r.AdminURL + "/metrics", 200, 200, 200},
		{http.MethodGet, r.AdminURL + "/readyz", 200, 200, 200},
		{http.MethodGet, r.URL + "/healthz", 200, 200, 200},
	} {
		callWith(t, c.method, c.url, "X-Forwarded-For", "127.0.0.1", c.none)
		callWith(t, c.method, c.url, "Authorization", "Bearer "+appKey, c.app)
		callWith(t, c.method, c.url, "X-API-Key", adminKey, c.admin)
	}

	login := r.Admin(http.MethodPost, "/api/v1/auth/login", `{"password":"pw"}`).Want(200)
	cookie, _, _ := strings.Cut("Cookie: "+login.Header.Get("Set-Cookie"), ";")
	r.Admin(http.MethodPost, "/api/v1/reload", "", cookie, "Origin: http://other.test").Want(403)
	r.Admin(http.MethodPost, "/api/v1/reload", "", cookie).Want(200)
	r.Admin(http.MethodGet, "/api/v1/dlq", "", cookie).Want(200)
	r.Admin(http.MethodPost, "/api/v1/auth/logout", "", cookie).Want(200)
	r.Admin(http.MethodGet, "/api/v1/dlq", "", cookie).Want(401)
	if strings.Contains(r.Log(), "Dev Mode") {
		t.Error("the log speaks of Dev Mode")
	}
}

func TestDevModeServesLocalProgramsButNoWebPage(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("api"))
	r.WaitLog("Dev Mode")
	for _, path := range []string{"/api/v1/relay/api", "/api/v1/dlq"} {
		r.Do(http.MethodGet, path, "").Want(200)
		r.Do(http.MethodGet, path, "", "Host: other.test").Want(403)
		r.Do(http.MethodGet, path, "", "Sec-Fetch-Site: cross-site").Want(403)
		r.Do(http.MethodGet, path, "", "Origin: http://localhost:1").Want(403)
	}
	r.Do(http.MethodGet, "/ui/", "", "Sec-Fetch-Site: cross-site").Want(200)
	r.Do(http.MethodGet, "/ui/", "", "Host: other.test").Want(403)
}

func TestDevModeTrustsItsUnixSocketUnderAnyHost(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "relay") // t.TempDir is too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "relay.sock")
	up := relaytest.NewUpstream(t, nil)
	relaytest.Start(t, up.Route("api", fmt.Sprintf("listen = 'unix:%s'", path)))
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", path) },
	}}
	resp, err := client.Get("http://relay/")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Errorf("got %d", resp.StatusCode)
	}
}

func TestRelaysCredentialsAreNeitherForwardedNorStored(t *testing.T) {
	t.Parallel()
	up := relaytest.NewUpstream(t, nil)
	r := relaytest.Start(t, up.Route("api"))
	for _, c := range []struct{ own, name, value string }{
		{"X-API-Key: sr_live_OWN", "Authorization", "Bearer theirs"},
		{"Authorization: Bearer sr_live_OWN", "X-API-Key", "theirs"},
	} {
		headers := []string{c.own, c.name + ": " + c.value, "Cookie: a=1; relay_session=_OWN; b=2"}
		before := len(up.Calls())
		r.Do(http.MethodGet, "/api/v1/relay/api", "", headers...).Want(200)
		r.WaitStatus(r.Submit("api", "", headers...), job.Delivered)
		for _, call := range up.Calls()[before:] {
			if h := call.Header; h.Get(c.name) != c.value || h.Get("Cookie") != "a=1; b=2" || strings.Contains(fmt.Sprint(h), "_OWN") {
				t.Errorf("the upstream got %v", h)
			}
		}
	}
	r.Stop()
	if folderHolds(t, r.DataDir, "_OWN") || strings.Contains(r.Log(), "_OWN") {
		t.Error("a credential of relay's is in the data folder or the log")
	}
}
