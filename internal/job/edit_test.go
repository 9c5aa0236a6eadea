package job

import (
	"strings"
	"testing"
)

func TestWhatTheRecordTakesFromAHeaderFollowsAnEdit(t *testing.T) {
	t.Parallel()
	trace := func(digit string) string { return strings.Repeat(digit, 32) }
	parent := func(digit string) string { return "00-" + trace(digit) + "-" + strings.Repeat("b", 16) + "-01" }
	const message = "the new message's id"
	for name, c := range map[string]struct {
		edit       Edit
		verified   bool
		key, trace string
	}{
		"another header":         {Edit{Headers: map[string]string{"X-Tag": "a"}}, false, "old", trace("1")},
		"new values":             {Edit{Headers: map[string]string{"idempotency-key": "new", "Traceparent": parent("2")}}, false, "new", trace("2")},
		"deleted":                {Edit{Headers: map[string]string{IdempotencyKey: "", Traceparent: ""}}, false, "", ""},
		"a new body":             {Edit{Body: new("other")}, false, message, trace("1")},
		"a vendor's event":       {Edit{Body: new("other")}, true, "old", trace("1")},
		"a vendor's event's key": {Edit{Headers: map[string]string{IdempotencyKey: "new"}}, true, "new", trace("1")},
	} {
		j := Job{Attributes: Attributes{Key: "old", TraceID: trace("1"), Verified: c.verified}}
		j.Header = Header("Idempotency-Key: old\r\ntraceparent: " + parent("1") + "\r\n")
		c.edit.Apply(&j)
		if c.key == message {
			c.key = j.MessageID.String()
		}
		if j.Key != c.key || j.TraceID != c.trace {
			t.Errorf("%s: the key is %q and the trace %q, want %q and %q", name, j.Key, j.TraceID, c.key, c.trace)
		}
	}
}
