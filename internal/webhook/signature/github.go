package signature

import (
	"crypto/hmac"
	"crypto/sha1"
	"time"

	"relay/internal/job"
)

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
