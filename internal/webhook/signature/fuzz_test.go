package signature

import (
	"testing"
	"time"

	"relay/internal/job"
)

func FuzzStripe(f *testing.F)   { fuzzScheme(f, Stripe{}) }
func FuzzStandard(f *testing.F) { fuzzScheme(f, Standard{}) }
func FuzzSlack(f *testing.F)    { fuzzScheme(f, Slack{}) }

// FuzzHMAC covers GitHub and Shopify too, which have no parser of their own.
func FuzzHMAC(f *testing.F) {
	fuzzScheme(f, GitHub{}, shopify, HMAC{Header: "X-Signature", Prefix: "HMAC ", Encoding: Base64, IDField: "data.id"})
}

// fuzzScheme mutates signed requests. Whatever the headers become, they must never
// vouch for another body, for another signed id, or under another key.
func fuzzScheme(f *testing.F, schemes ...Scheme) {
	const signedBody = `{"id":"evt_1","event_id":"Ev1","data":{"id":7}}`
	now := time.Unix(1_800_000_000, 0)
	seed := &job.Job{Request: job.Request{Header: header("webhook-id: msg_1"), Body: []byte(signedBody)}}
	for _, scheme := range schemes {
		f.Add([]byte(verifier(f, scheme, "whsec_YQ==").Sign(seed, now)), signedBody)
	}
	f.Fuzz(func(t *testing.T, h []byte, body string) {
		for _, scheme := range schemes {
			v := verifier(t, scheme, "whsec_YQ==")
			event, reason := v.Verify(h, []byte(body), now)
			if reason == "" && (body != signedBody || event.IDIsUnique && event != scheme.event(seed.Header, seed.Body)) {
				t.Fatalf("%s accepted %q as %+v", scheme.Name(), body, event)
			}
			if _, reason := verifier(t, scheme, "whsec_Yg==").Verify(h, []byte(body), now); reason == "" {
				t.Fatalf("%s accepted it under another key", scheme.Name())
			}
			j := &job.Job{Request: job.Request{Body: []byte(body)}}
			if _, reason := v.Verify(v.Sign(j, now), j.Body, now); reason != "" {
				t.Fatalf("%s rejects its own signature as %s", scheme.Name(), reason)
			}
		}
	})
}
