package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/mccutchen/go-httpbin/v2/httpbin"

	"relay/internal/job"
	"relay/internal/testkit/relaytest"
)

// httpbinCalls reach every endpoint of go-httpbin but the WebSocket, which relay
// does not carry. Each is a method, a target and perhaps a header.
const httpbinCalls = `
GET /
GET /absolute-redirect/2
PUT /anything/a%2Fb?x=1&x=2
OPTIONS /anything
GET /base64/aGVsbG8=
GET /base64/encode/hello
GET /basic-auth/u/p
GET /basic-auth/u/p Authorization: Basic dTpw
GET /bearer
GET /bearer Authorization: Bearer token
GET /brotli
GET /bytes/0
GET /bytes/100000?seed=1
GET /cache
GET /cache If-None-Match: "a"
GET /cache/60
GET /cookies Cookie: a=1; b=2
GET /cookies/delete?a
GET /cookies/set?a=1
GET /deflate
GET /delay/0.05
DELETE /delete
GET /deny
GET /digest-auth/auth/u/p
GET /digest-auth/auth/u/p/SHA-256
GET /drip?duration=0.1&numbytes=5&delay=0
POST /dump/request
GET /encoding/utf8
GET /env
GET /etag/a
GET /etag/a If-None-Match: "a"
GET /etag/a If-Match: "b"
GET /forms/post
GET /get?a=%20&b=+
HEAD /get
POST /get
GET /gzip
HEAD /head
GET /headers X-Odd: a, b
GET /hidden-basic-auth/u/p
GET /hostname
GET /html
GET /image Accept: image/webp
GET /image/png
GET /image/jpeg
GET /image/svg
GET /ip
GET /json
GET /jsonl?count=3
GET /links/3
GET /links/3/1
GET /missing
PATCH /patch
POST /post
PUT /put
GET /range/1000
GET /range/1000 Range: bytes=10-19
GET /range/1000 Range: bytes=5000-
GET /redirect-to?url=/get&status_code=307
GET /redirect/2
GET /relative-redirect/2
GET /response-headers?A=1&A=2&Server=a&Server=b&Content-Encoding=x&Content-Encoding=y
GET /robots.txt
GET /sse?count=3&duration=0.05&delay=0
GET /status/204
GET /status/304
GET /status/401
GET /status/418
GET /status/429
GET /status/503
GET /stream-bytes/50000?seed=1&chunk_size=777
GET /stream/20
GET /trailers?X-Sum=1
GET /unstable?failure_rate=0
GET /unstable?failure_rate=1
POST /upload
GET /user-agent User-Agent: app/1
GET /uuid
GET /version
GET /xml`

// varying matches what go-httpbin makes anew for each response.
var varying = regexp.MustCompile(`[0-9a-f-]{32,}|"timestamp": ?\d+|127\.0\.0\.1:\d+`)

func steady(reply relaytest.Reply) (status int, header http.Header, body string) {
	header = http.Header{}
	for name, values := range reply.Header {
		for _, value := range values {
			switch name {
			case "X-Relay-Request-Id", "X-Relay-Attempts", "Content-Length": // the last is added to a short chunked body
			case "Date", "Last-Modified", "Etag", "Server-Timing", "Set-Cookie":
				header.Add(name, "varies")
			default:
				header.Add(name, varying.ReplaceAllString(value, "*"))
			}
		}
	}
	return reply.Status, header, varying.ReplaceAllString(reply.Body, "*")
}

func TestHTTPBinAnswersAlikeDirectlyAndThroughRelay(t *testing.T) {
	t.Parallel()
	bin := httpbin.New()
	up := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for _, added := range []string{"X-Relay-Request-Id", "X-Relay-Attempt"} {
			req.Header.Del(added) // or they would be echoed
		}
		bin.ServeHTTP(w, req)
	}))
	defer up.Close()
	r := relaytest.Start(t, fmt.Sprintf("[routes.bin]\nurl = %q\nmax_attempts = 1\nkeep_ms = 600000\n", up.URL))

	for call := range strings.SplitSeq(strings.TrimSpace(httpbinCalls), "\n") {
		parts := strings.SplitN(call, " ", 3)
		method, target, headers, body := parts[0], parts[1], parts[2:], ""
		isJob := strings.HasPrefix(method, "P") || method == http.MethodDelete
		if isJob {
			body, headers = strings.Repeat("text ", 20_000), append(headers, "Content-Type: text/plain", "Idempotency-Key: "+call)
		}
		direct, err := r.Try(method, up.URL+target, body, headers...)
		if err != nil {
			t.Fatalf("%s: %v", call, err)
		}
		wantStatus, wantHeader, wantBody := steady(direct)
		status, header, got := steady(r.Do(method, "/api/v1/relay/bin"+target, body, headers...))
		if status != wantStatus || !reflect.DeepEqual(header, wantHeader) || got != wantBody {
			t.Errorf("%s:\ndirectly %d %v %.300q\nby relay %d %v %.300q", call, wantStatus, wantHeader, wantBody, status, header, got)
		}
		if isJob && wantStatus == http.StatusOK {
			id := r.Do(method, "/api/v1/jobs/bin"+target, body, headers...).Want(http.StatusAccepted).JobID()
			r.WaitStatus(id, job.Delivered)
			if _, _, kept := steady(r.Do(http.MethodGet, "/api/v1/jobs/"+id+"/response", "").Want(http.StatusOK)); kept != wantBody {
				t.Errorf("%s:\ndirectly %.300q\nas a job %.300q", call, wantBody, kept)
			}
		}
	}
}
