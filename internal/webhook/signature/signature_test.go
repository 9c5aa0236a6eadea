package signature

import (
	"strings"
	"testing"
	"time"

	"relay/internal/job"
)

func header(lines ...string) job.Header { return job.Header(strings.Join(lines, "\r\n") + "\r\n") }

func verifier(t testing.TB, s Scheme, secrets ...string) *Verifier {
	t.Helper()
	v := &Verifier{Scheme: s, Tolerance: 5 * time.Minute}
	for _, secret := range secrets {
		key, err := s.Key(secret)
		if err != nil {
			t.Fatal(err)
		}
		v.Keys = append(v.Keys, key)
	}
	return v
}

// resign returns j's header as an attempt sends it.
func resign(v *Verifier, j *job.Job, now time.Time) job.Header {
	h := j.Header
	for name, value := range v.Sign(j, now).All() {
		h = h.With(string(name), string(value))
	}
	return h
}

func allSchemes() []Scheme {
	return []Scheme{
		Stripe{}, GitHub{}, Standard{}, shopify, Slack{},
		HMAC{Header: "X-Signature", Prefix: "HMAC ", Encoding: Base64, IDField: "data.id"},
	}
}

// The values are the worked examples in the vendors' documentation.
func TestPublishedExamples(t *testing.T) {
	for _, c := range []struct {
		scheme       Scheme
		secret, body string
		at           int64
		header       job.Header
	}{
		{GitHub{}, "It's a Secret to Everybody", "Hello, World!", 0,
			header("X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")},
		{Standard{}, "whsec_plJ3nmyCDGBKInavdOK15jsl", `{"event_type":"ping","data":{"success":true}}`, 1731705121,
			header("svix-id: msg_loFOjxBNrRLzqYUf", "svix-timestamp: 1731705121", "svix-signature: v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0=")},
		{Slack{}, "8f742231b10e8888abcd99yyyzzz85a5",
			"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner" +
				"&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN" +
				"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c", 1531420618,
			header("X-Slack-Request-Timestamp: 1531420618", "X-Slack-Signature: v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503")},
	} {
		v, now := verifier(t, c.scheme, c.secret), time.Unix(c.at, 0)
		if _, reason := v.Verify(c.header, []byte(c.body), now); reason != "" {
			t.Errorf("%s: rejected as %s", c.scheme.Name(), reason)
		}
		if got := v.Sign(&job.Job{Request: job.Request{Header: c.header, Body: []byte(c.body)}}, now); string(got) != string(c.header) {
			t.Errorf("%s signs\n%s\nwant\n%s", c.scheme.Name(), got, c.header)
		}
	}
}

func TestEachRejectionHasItsReason(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	for _, scheme := range allSchemes() {
		sender, relay := verifier(t, scheme, "whsec_b2xk"), verifier(t, scheme, "whsec_bmV3", "whsec_b2xk")
		j := &job.Job{Request: job.Request{Body: []byte(`{"id":"e"}`)}}
		signed := sender.Sign(j, now)
		want := func(what string, v *Verifier, h job.Header, body string, at time.Time, want Reason) {
			t.Helper()
			if _, got := v.Verify(h, []byte(body), at); got != want {
				t.Errorf("%s, %s: reason %q, want %q", scheme.Name(), what, got, want)
			}
		}
		body := string(j.Body)
		want("the second secret", relay, signed, body, now, "")
		want("another secret", verifier(t, scheme, "whsec_bmV3"), signed, body, now, WrongSecret)
		want("another body", relay, signed, body+" ", now, WrongSecret)
		want("a cut signature", relay, job.Header(string(signed[:len(signed)-8])+"\r\n"), body, now, MalformedSignature)
		for name := range signed.All() {
			want("no "+string(name), relay, signed.Without(string(name)), body, now, MissingSignature)
		}
		var late, early Reason
		if s, _ := scheme.parse(signed); !s.signedAt.IsZero() {
			late, early = TooOld, TooNew
		}
		want("at the limit", relay, signed, body, now.Add(300*time.Second+time.Millisecond), "")
		want("late", relay, signed, body, now.Add(301*time.Second), late)
		want("early", relay, signed, body, now.Add(-301*time.Second), early)

		j.Header = signed
		later := now.Add(72 * time.Hour)
		want("signed afresh", verifier(t, scheme, "whsec_bmV3"), resign(relay, j, later), body, later, "")
	}
}

func TestOneGoodSignatureAmongSeveralIsEnough(t *testing.T) {
	now, j := time.Now(), &job.Job{Request: job.Request{Body: []byte("{}")}}
	stripe := verifier(t, Stripe{}, "s")
	good, zeros := string(stripe.Sign(j, now).Get(stripeHeader)), strings.Repeat("0", 64)
	for value, want := range map[string]Reason{
		"v1=" + zeros + ", v1=zz," + good + ",v0=" + zeros: "",
		strings.Replace(good, "v1=", "v0=", 1):             MalformedSignature,
		good + ",t=1":                                      WrongSecret,
		strings.Replace(good, "t=", "t=-", 1):              MalformedSignature,
	} {
		if _, got := stripe.Verify(header(stripeHeader+": "+value), j.Body, now); got != want {
			t.Errorf("%s: reason %q, want %q", value, got, want)
		}
	}
	h := AppendStandard(nil, [][]byte{[]byte("a"), []byte("b")}, "id", now, j.Body)
	for _, secret := range []string{"whsec_YQ==", "whsec_Yg"} {
		if _, reason := verifier(t, Standard{}, secret).Verify(h, j.Body, now); reason != "" {
			t.Errorf("%s rejects %s as %s", secret, h, reason)
		}
	}
}

func TestAGoodSignatureCountsWhereverItIsListed(t *testing.T) {
	now, j := time.Now(), &job.Job{Request: job.Request{Body: []byte("{}")}}
	for _, scheme := range append(allSchemes(), HMAC{Header: "X-Signature", Prefix: "v1=", Encoding: Hex}) {
		old, current := verifier(t, scheme, "whsec_b2xk"), verifier(t, scheme, "whsec_bmV3")
		for _, between := range []string{",", ", ", " ", " ;\t", "\r\nNAME: "} {
			var both job.Header
			for name, value := range old.Sign(j, now).All() {
				if second := current.Sign(j, now).Get(string(name)); string(second) != string(value) {
					value = []byte(string(value) + strings.Replace(between, "NAME", string(name), 1) + string(second))
				}
				both = both.Add(name, value)
			}
			for secret, want := range map[string]Reason{"whsec_b2xk": "", "whsec_bmV3": "", "whsec_YQ==": WrongSecret} {
				if _, got := verifier(t, scheme, secret).Verify(both, j.Body, now); got != want {
					t.Errorf("%s with %s: reason %q, want %q, for\n%s", scheme.Name(), secret, got, want, both)
				}
			}
		}
	}
}

func TestAnUnverifiedStandardIDIsNeverSigned(t *testing.T) {
	v, now := verifier(t, Standard{}, "whsec_YQ=="), time.Now()
	j := &job.Job{Request: job.Request{Header: AppendStandard(header("svix-id: forged", "svix-signature: x"), v.Keys, "real", now, nil)}}
	if h := v.Sign(j, now); string(h.Get("svix-id")) != "real" || string(h.Get("webhook-id")) != "real" {
		t.Errorf("signed:\n%s", h)
	}
}

func TestEventIDs(t *testing.T) {
	h := header("X-GitHub-Delivery: gh", "x-shopify-webhook-id: sh")
	for _, c := range []struct {
		scheme Scheme
		body   string
		want   Event
	}{
		{Stripe{}, `{"data":{"id":"inner"},"ID":"upper","id":"evt_\u0031"}`, Event{ID: "evt_1", IDIsUnique: true}},
		{Stripe{}, `{"id":{"id":"x"}}`, Event{IDIsUnique: true}},
		{Stripe{}, `a={"id":"x"}`, Event{IDIsUnique: true}},
		{GitHub{}, `{"id":"x"}`, Event{ID: "gh"}},
		{shopify, `{"id":"x"}`, Event{ID: "sh"}},
		{Slack{}, `{"type":"event_callback","event_id":"Ev1","challenge":"no"}`, Event{ID: "Ev1", IDIsUnique: true}},
		{Slack{}, `{"challenge":"c","type":"url_verification"}`, Event{Challenge: "c"}},
		{HMAC{IDField: "data.id"}, `{"data":{"id":820982911946154508}}`, Event{ID: "820982911946154508"}},
		{HMAC{IDField: "id"}, "\uFEFF\r\n" + `{"id":"x"}`, Event{ID: "x"}},
		{HMAC{}, `{"id":"x"}`, Event{}},
	} {
		if got := c.scheme.event(h, []byte(c.body)); got != c.want {
			t.Errorf("%s, %s: %+v, want %+v", c.scheme.Name(), c.body, got, c.want)
		}
	}
}
