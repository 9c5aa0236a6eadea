package upstream

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
)

// template is the part of a request that its route decides.
type template struct {
	origin      string // before the path; empty unless a proxy reads the request
	path, query string
	header      job.Header // Host and the route's own fields
	overrides   [][]byte   // names of the caller's fields that the route replaces
}

func newTemplate(route *config.Route, proxy *url.URL) template {
	t := template{path: route.URL.EscapedPath(), query: route.URL.RawQuery}
	t.header = t.header.With("Host", route.URL.Host)
	if proxy != nil {
		t.origin = route.Origin()
		t.header = append(t.header, proxyCredentials(proxy)...)
	}
	if route.URL.User != nil {
		t.header = t.header.With(fasthttp.HeaderAuthorization, basicAuth(route.URL.User))
	}
	for _, name := range slices.Sorted(maps.Keys(route.Headers)) {
		t.header = t.header.With(name, route.Headers[name])
	}
	if route.OAuth2 != nil {
		t.override(fasthttp.HeaderAuthorization)
	}
	if route.SigningKey != nil {
		t.override("webhook-id", "webhook-timestamp", "webhook-signature")
	}
	for name := range t.header.All() {
		t.overrides = append(t.overrides, name)
	}
	return t
}

// override reserves fields whose values are made at each attempt.
func (t *template) override(names ...string) {
	for _, name := range names {
		t.header = t.header.Without(name)
		t.overrides = append(t.overrides, []byte(name))
	}
}

func (t *template) replaces(name []byte) bool {
	return slices.ContainsFunc(t.overrides, func(own []byte) bool {
		return len(own) == len(name) && bytes.EqualFold(own, name)
	})
}

// appendTarget joins the route's URL and the caller's "/rest?query".
func (t *template) appendTarget(dst []byte, rest string) []byte {
	path, query, hasQuery := strings.Cut(rest, "?")
	dst = append(dst, t.origin...)
	switch {
	case path != "":
		dst = append(append(dst, strings.TrimRight(t.path, "/")...), path...)
	case t.path != "":
		dst = append(dst, t.path...)
	default:
		dst = append(dst, '/')
	}
	if hasQuery || t.query != "" {
		dst = append(append(dst, '?'), t.query...)
	}
	if query != "" && t.query != "" {
		dst = append(dst, '&')
	}
	return append(dst, query...)
}

// appendHead appends all of j's next attempt that comes before the body.
func (r *Route) appendHead(dst []byte, j *job.Job, mode job.Mode, token string, now time.Time) []byte {
	t := &r.template
	dst = append(append(dst, j.Method...), ' ')
	dst = append(t.appendTarget(dst, j.Path), " HTTP/1.1\r\n"...)
	dst = append(dst, t.header...)

	keyName := []byte(job.IdempotencyKey)
	needsKey := mode == job.Async && !isKeyed(j) && !t.replaces(keyName)
	for line := range bytes.Lines(j.Header) {
		name, _, _ := bytes.Cut(line, []byte(":"))
		if emptyKey := needsKey && bytes.EqualFold(name, keyName); !emptyKey && !t.replaces(name) {
			dst = append(dst, line...)
		}
	}
	if needsKey {
		dst = append(j.ID.Append(append(dst, job.IdempotencyKey+": "...)), "\r\n"...)
	}
	if token != "" {
		dst = append(append(append(dst, "Authorization: Bearer "...), token...), "\r\n"...)
	}
	if r.SigningKey != nil {
		dst = appendSignature(dst, r.SigningKey, j, now)
	}
	dst = j.ID.Append(append(dst, "X-Relay-Request-Id: "...))
	dst = strconv.AppendInt(append(dst, "\r\nX-Relay-Attempt: "...), int64(j.AttemptCount+1), 10)
	if len(j.Body) > 0 || expectsBody(j.Method) {
		dst = strconv.AppendInt(append(dst, "\r\nContent-Length: "...), int64(len(j.Body)), 10)
	}
	return append(dst, "\r\n\r\n"...)
}

func expectsBody(method string) bool {
	return method == fasthttp.MethodPost || method == fasthttp.MethodPut || method == fasthttp.MethodPatch
}

// appendSignature appends the three fields of Standard Webhooks.
func appendSignature(h job.Header, key []byte, j *job.Job, now time.Time) job.Header {
	id, timestamp := j.ID.String(), strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(j.Body)
	h = h.Add([]byte("webhook-id"), []byte(id))
	h = h.Add([]byte("webhook-timestamp"), []byte(timestamp))
	return h.Add([]byte("webhook-signature"), base64.StdEncoding.AppendEncode([]byte("v1,"), mac.Sum(nil)))
}
