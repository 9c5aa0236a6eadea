package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"relay/internal/httpd/auth"
	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

var answerTime = flag.Duration("llm-answer-time", 200*time.Millisecond, "how long the mock LLM takes to answer")

func wantRefusal(t *testing.T, reply relaytest.Reply, status int, code string) {
	t.Helper()
	if reply.Want(status).ErrorCode() != code {
		t.Errorf("want the code %s in %s", code, reply.Body)
	}
}

// awaitResponse fetches a job's response as the guide does.
func awaitResponse(t *testing.T, r *relaytest.Relay, id string) (reply relaytest.Reply) {
	t.Helper()
	relaytest.Eventually(t, "the job's end", func() bool {
		reply = r.Do("GET", "/api/v1/jobs/"+id+"/response?wait_ms=20000", "")
		return reply.ErrorCode() != "not_finished"
	})
	return reply
}

func TestALongAnswerIsFetchedWholeAfterAKill(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		var pieces []string
		for i := range 100 {
			pieces = append(pieces, fmt.Sprintf("data: %d %s\n\n", i, strings.Repeat("é", 10_000)))
		}
		up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
			body, _ := io.ReadAll(req.Body)
			for _, piece := range pieces {
				time.Sleep(*answerTime / time.Duration(len(pieces)))
				if string(body) == `{"stream":true}` {
					_, _ = io.WriteString(w, piece)
					w.(http.Flusher).Flush()
				}
			}
			if string(body) != `{"stream":true}` {
				_, _ = io.WriteString(w, strings.Join(pieces, ""))
			}
		})
		example, err := os.ReadFile(filepath.Join(relaytest.Root(t), "examples", "llm-jobs.toml"))
		if err != nil {
			t.Fatal(err)
		}
		before, after, found := strings.Cut(string(example), `"https://api.anthropic.com"`)
		if !found {
			t.Fatal("the example's url has changed, and the test must not call it")
		}
		r := relaytest.Start(t, fmt.Sprintf("%sstorage.lease_ms = 3000\n%s%q%s", storage, before, up.URL, after), "ANTHROPIC_API_KEY=sk-ant-1")

		// The first kill cuts the attempts short, unless they are quick. The second finds them kept.
		ids := []string{r.Submit("llm/v1/messages", `{"stream":true}`), r.Submit("llm/v1/messages", `{}`)}
		up.WaitIDs(ids...)
		for range 2 {
			r.Kill()
			r.Start()
			for _, id := range ids {
				if got := awaitResponse(t, r, id).Want(200); got.Body != strings.Join(pieces, "") || got.Header.Get("X-Relay-Truncated") != "" {
					t.Errorf("the answer has %d bytes, and the headers %v", len(got.Body), got.Header)
				}
			}
			up.Handle(relaytest.Statuses(500))
		}
	})
}

func TestAKeptResponseIsTheUpstreamsOwn(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		var zipped bytes.Buffer
		z := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(z, "<script>alert(1)</script>")
		_ = z.Close()
		const date = "Tue, 15 Nov 1994 08:12:31 GMT"
		up := relaytest.NewUpstream(t, func(w http.ResponseWriter, req *http.Request) {
			switch req.URL.Path {
			case "/page":
				for _, field := range []string{
					"Content-Type: text/html", "Content-Encoding: gzip", "Date: " + date, "Link: <a>", "Link: <b>", "X-Token: sk_secret",
					"Set-Cookie: a=b", "X-Relay-Error: spoofed", "X-Relay-Truncated: true", "Content-Security-Policy: sandbox allow-scripts",
				} {
					name, value, _ := strings.Cut(field, ": ")
					w.Header().Add(name, value)
				}
				w.WriteHeader(http.StatusCreated)
				_, _ = w.Write(zipped.Bytes())
			case "/long":
				_, _ = io.WriteString(w, strings.Repeat("x", 100_000))
			case "/empty":
				w.WriteHeader(http.StatusNoContent)
			default:
				http.Error(w, "sk_secret is wrong", http.StatusNotFound)
			}
		})
		r := relaytest.Start(t, storage+up.Route("kept", "keep_ms = 3600000", "max_response_bytes = 50000", "max_attempts = 1")+
			up.Route("brief", "keep_ms = 1")+up.Route("plain"))
		fetch := func(target string) relaytest.Reply {
			return awaitResponse(t, r, r.Submit(target, "x", "Authorization: Bearer sk_secret"))
		}

		id := r.Submit("kept/page", "x")
		for _, page := range []relaytest.Reply{awaitResponse(t, r, id), r.Admin("GET", "/api/v1/jobs/"+id+"/response", "")} {
			for name, want := range map[string]string{
				"Content-Type": "text/html", "Content-Encoding": "gzip", "Date": date, "Link": "<a>|<b>", "X-Token": "sk_secret",
				"Set-Cookie": "", "X-Relay-Error": "", "X-Relay-Truncated": "", "Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff",
			} {
				if got := strings.Join(page.Want(201).Header.Values(name), "|"); got != want {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			if page.Body != zipped.String() {
				t.Errorf("the body is %q", page.Body)
			}
		}
		if head := r.Do("HEAD", "/api/v1/jobs/"+id+"/response", "").Want(201); head.Header.Get("Content-Length") != fmt.Sprint(zipped.Len()) {
			t.Errorf("a HEAD gives %v", head.Header)
		}
		if long := fetch("kept/long").Want(200); len(long.Body) != 50000 || long.Header.Get("X-Relay-Truncated") != "true" {
			t.Errorf("the long answer has %d bytes, and the headers %v", len(long.Body), long.Header)
		}
		if empty := fetch("kept/empty").Want(204); empty.Header.Get("Content-Type") != "" {
			t.Errorf("the empty answer has the headers %v", empty.Header)
		}
		if dead := fetch("kept/absent").Want(404); dead.ErrorCode() != "" || dead.Body != "sk_secret is wrong\n" {
			t.Errorf("the dead job's answer is %+v", dead)
		}

		wantRefusal(t, fetch("plain/long"), 404, "not_kept")
		wantRefusal(t, r.Do("GET", "/api/v1/jobs/"+job.NewID(time.Now()).String()+"/response?wait_ms=60000", ""), 404, "unknown_id")
		id = r.Submit("brief/long", "x")
		relaytest.Eventually(t, "keep_ms to end", func() bool { return awaitResponse(t, r, id).ErrorCode() == "not_kept" })
	})
}

// startWaiting sends a GET on a connection of its own, and returns that.
func startWaiting(t *testing.T, r *relaytest.Relay, target string) *net.TCPConn {
	t.Helper()
	c, err := net.Dial("tcp", r.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(50 * time.Second)) // before any wait_ms of 60000 is up
	fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: localhost\r\nX-API-Key: %s\r\nConnection: close\r\n\r\n", target, r.Key)
	return c.(*net.TCPConn)
}

func TestAWaitEndsWithTheJobTheTimeTheCallerOrRelay(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		admin, adminDigest := auth.NewKey()
		other, otherDigest := auth.NewKey()
		r := relaytest.Start(t, storage+fmt.Sprintf("server.shutdown_grace_ms = 120000\napi_keys = [{ sha256 = %q, admin = true }, { sha256 = %q, admin = true, routes = [] }]\n",
			adminDigest, otherDigest)+up.Route("mail", "keep_ms = 3600000"), "RELAY_ADMIN_PASSWORD=pw")
		r.Key = admin
		wantReply := func(c net.Conn, text string) {
			t.Helper()
			if got, err := io.ReadAll(c); !strings.Contains(string(got), text) {
				t.Errorf("want %s in %q, %v", text, got, err)
			}
		}
		r.Pause("mail")
		soon, cancelled := "/api/v1/jobs/"+r.Submit("mail", "x"), r.Submit("mail", "x")
		late := "/api/v1/jobs/" + r.Submit("mail", "x", "X-Relay-Delay-Ms: 3600000")
		forEnd, forCancel := startWaiting(t, r, soon+"?wait_ms=60000"), startWaiting(t, r, "/api/v1/jobs/"+cancelled+"?wait_ms=60000")
		forShutdown, leaving := startWaiting(t, r, late+"/response?wait_ms=60000"), startWaiting(t, r, late+"?wait_ms=60000")

		for _, path := range []string{late, late + "/response"} {
			for _, bad := range []string{"60001", "-1", "1.5", ""} {
				wantRefusal(t, r.Do("GET", path+"?wait_ms="+bad, ""), 400, "invalid_request")
			}
			wantRefusal(t, r.Do("GET", path+"?wait_ms=60000", "", "X-API-Key: "+other), 403, "forbidden")
			wantRefusal(t, r.Admin("GET", path+"?wait_ms=60000", "", "X-API-Key: none"), 401, "unauthorized")
		}
		start := time.Now()
		wantRefusal(t, r.Do("GET", late+"/response?wait_ms=200", ""), 409, "not_finished")
		if waited := time.Since(start); waited < 190*time.Millisecond {
			t.Errorf("the reply came after %v", waited)
		}

		_ = leaving.CloseWrite()
		wantReply(leaving, `"status":"queued"`)
		r.Admin("POST", "/api/v1/requests/"+cancelled+"/cancel", "").Want(200)
		wantReply(forCancel, `"status":"cancelled"`)
		r.Resume("mail")
		wantReply(forEnd, `"status":"delivered"`)

		cookie, _, _ := strings.Cut(r.Admin("POST", "/api/v1/auth/login", `{"password":"pw"}`, "Content-Type: application/json").Want(200).Header.Get("Set-Cookie"), ";")
		r.Admin("GET", soon+"/response", "", "X-API-Key: none", "Cookie: "+cookie).Want(200)
		r.Stop()
		wantReply(forShutdown, "not_finished")
	})
}

func TestAnExpiredJobGoesToTheDLQUnsentUntilItIsReplayed(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, storage string) {
		up := relaytest.NewUpstream(t, nil)
		r := relaytest.Start(t, storage+up.Route("codes"))
		expiresIn := func(d time.Duration) string {
			return "X-Relay-Expires-At: " + time.Now().Add(d).Format(time.RFC3339Nano)
		}
		stale := []string{r.Submit("codes", "x", expiresIn(-time.Hour)), r.Submit("codes", "x", expiresIn(100*time.Millisecond), "X-Relay-Delay-Ms: 300")}
		if record := r.WaitStatus(r.Submit("codes", "x", expiresIn(time.Hour)), job.Delivered); record.ExpiresAt == nil {
			t.Errorf("the record is %+v", record)
		}
		for _, id := range stale {
			if record := r.WaitStatus(id, job.Dead); record.AttemptCount != 0 || !strings.Contains(record.LastError, "expire") {
				t.Errorf("the job died as %+v", record)
			}
		}
		if calls := up.Calls(); len(calls) != 1 {
			t.Errorf("the upstream got %+v", calls)
		}
		r.Admin("POST", "/api/v1/requests/"+stale[0]+"/replay", "").Want(200)
		r.WaitStatus(stale[0], job.Delivered)
	})
}
