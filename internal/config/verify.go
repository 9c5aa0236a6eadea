package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"relay/internal/job"
	"relay/internal/webhook/signature"
)

var dottedPath = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// readVerify reads a route's verify table. It returns nil if there is none.
func readVerify(t *table) *signature.Verifier {
	if t.values == nil {
		return nil
	}
	defer t.rejectUnknown()
	v := &signature.Verifier{Scheme: readScheme(t), Tolerance: t.millis("tolerance_ms", 5*time.Minute, 1)}
	secrets := t.texts("secrets", nil)
	if len(secrets) == 0 {
		t.fail("secrets", `must list at least one secret, such as ["${WEBHOOK_SECRET}"]`)
	}
	for i, secret := range secrets {
		key, err := v.Scheme.Key(secret)
		if err != nil {
			t.fail("secrets", "item %d %v", i+1, err)
		}
		v.Keys = append(v.Keys, key)
	}
	return v
}

func readScheme(t *table) signature.Scheme {
	name := t.required("scheme")
	if name == (signature.HMAC{}).Name() {
		return readHMAC(t)
	}
	var names []string
	for _, scheme := range signature.Schemes() {
		names = append(names, scheme.Name())
	}
	i := slices.Index(names, name)
	if i < 0 {
		t.fail("scheme", "must be one of %s", strings.Join(names, ", "))
		return signature.HMAC{}
	}
	for _, key := range []string{"header", "prefix", "encoding", "id_header", "id_field"} {
		t.forbid(key, `is only for scheme = "hmac"; the `+name+" scheme fixes it")
	}
	return signature.Schemes()[i]
}

func readHMAC(t *table) signature.HMAC {
	s := signature.HMAC{
		Header:   t.required("header"),
		Encoding: signature.Encoding(t.choice("encoding", string(signature.Hex), string(signature.Base64))),
		IDHeader: t.text("id_header", ""),
		IDField:  t.text("id_field", ""),
	}
	// A prefix is taken as written: it may be empty, or end in a space as "HMAC " does.
	s.Prefix, _ = lookup[string](t, "prefix", "a string in quotes")
	if !httpguts.ValidHeaderFieldValue(s.Prefix) || strings.TrimLeft(s.Prefix, " \t") != s.Prefix {
		t.fail("prefix", "starts with a space or holds a control character")
	}
	checkHeader := func(key, name string) {
		if name != "" && (!httpguts.ValidHeaderFieldName(name) || !job.IsForwarded([]byte(name))) {
			t.fail(key, "must be the name of a header that relay passes on, such as X-Signature")
		}
	}
	checkHeader("header", s.Header)
	checkHeader("id_header", s.IDHeader)
	switch {
	case s.IDField == "":
	case s.IDHeader != "":
		t.fail("id_field", "and id_header both name the event's id; keep one of them")
	case !dottedPath.MatchString(s.IDField):
		t.fail("id_field", `must name the field of the JSON body that has the event's own id, such as "event_id", or "event.id" for a nested one`)
	}
	return s
}
