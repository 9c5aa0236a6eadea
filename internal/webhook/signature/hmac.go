package signature

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"time"

	"relay/internal/job"
)

// HMAC is any scheme that signs the body alone, in one header.
type HMAC struct {
	plainSecret
	vendor   string // the name of a scheme that fixes the rest
	Header   string
	Prefix   string // before the MAC in Header
	Encoding Encoding
	// At most one of these says where the event's id is.
	IDHeader string
	IDField  string // a dotted path in a JSON body
}

// Name implements Scheme.
func (s HMAC) Name() string { return cmp.Or(s.vendor, "hmac") }

func (s HMAC) parse(h job.Header) (signature, Reason) {
	if len(h.Get(s.Header)) == 0 {
		return signature{}, MissingSignature
	}
	return signature{macs: s.Encoding.macs(h, s.Header, s.Prefix)}, ""
}

func (s HMAC) event(h job.Header, body []byte) Event {
	switch {
	case s.IDField != "":
		return Event{ID: jsonField(body, s.IDField)}
	case s.IDHeader != "":
		return Event{ID: string(h.Get(s.IDHeader))}
	}
	return Event{}
}

func (s HMAC) sign(key []byte, j *job.Job, _ time.Time) job.Header {
	return add(nil, s.Header, s.Prefix+s.Encoding.encode(sum(key, "", j.Body)))
}

var shopify = HMAC{vendor: "shopify", Header: "X-Shopify-Hmac-Sha256", Encoding: Base64, IDHeader: "X-Shopify-Webhook-Id"}

// GitHub signs the body: "X-Hub-Signature-256: sha256=HEX".
type GitHub struct{ plainSecret }

var github = HMAC{Header: "X-Hub-Signature-256", Prefix: "sha256=", Encoding: Hex, IDHeader: "X-GitHub-Delivery"}

// githubSHA1 is a second signature that GitHub sends for old receivers. It never
// admits an event, but is renewed with the other, in case the app reads it.
const githubSHA1 = "X-Hub-Signature"

// Name implements Scheme.
func (GitHub) Name() string { return "github" }

func (GitHub) parse(h job.Header) (signature, Reason) { return github.parse(h) }

func (GitHub) event(h job.Header, body []byte) Event { return github.event(h, body) }

func (GitHub) sign(key []byte, j *job.Job, now time.Time) job.Header {
	h := github.sign(key, j, now)
	if j.Header.Get(githubSHA1) == nil {
		return h
	}
	mac := hmac.New(sha1.New, key)
	mac.Write(j.Body)
	return add(h, githubSHA1, "sha1="+Hex.encode(mac.Sum(nil)))
}
