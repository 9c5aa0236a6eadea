package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd"
)

// bodyAllowance is room in a call's body for 30,000 ids, or an edit's headers.
const bodyAllowance = 1 << 20

// fields are those of a body that a call knows, each with what reads its value.
type fields map[string]fieldReader

type fieldReader func(name string, value json.RawMessage) error

// readFields reads the JSON object in the body. An empty body has no fields.
//
// These calls change jobs in bulk, so what a lenient decoder would pass over is
// an error: a null, a repeated field, a name in another case, a second object,
// or a filter put in the URL. Each would select more than the caller meant.
func readFields(c *fasthttp.RequestCtx, limit int64, known fields) error {
	if len(c.URI().QueryString()) > 0 {
		return invalid("this call takes no query; put its filters and options in a JSON body")
	}
	body, ok := httpd.ReadBody(c, limit)
	if !ok {
		return errReplied
	}
	body = bytes.TrimPrefix(body, []byte("\uFEFF")) // as some editors save a file
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	seen := map[string]bool{}
	return eachField("the body", body, func(name string, value json.RawMessage) error {
		switch {
		case seen[name]:
			return invalid("%.40q is given twice", name)
		case string(value) == "null":
			return invalid("%.40q is null; give it a value or leave it out", name)
		case known[name] == nil:
			return unknownName(name, known)
		}
		seen[name] = true
		return known[name](name, value)
	})
}

// eachField visits the fields of a JSON object in order, repeated ones too. what
// names the object to the caller.
func eachField(what string, text []byte, visit fieldReader) error {
	d := json.NewDecoder(bytes.NewReader(text))
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return invalid("%s must be a JSON object", what)
	}
	for d.More() {
		token, err := d.Token()
		name, _ := token.(string)
		var value json.RawMessage
		if err != nil || d.Decode(&value) != nil {
			return invalid("%s is not valid JSON near byte %d", what, d.InputOffset())
		}
		if err := visit(name, value); err != nil {
			return err
		}
	}
	if _, err := d.Token(); err != nil {
		return invalid("%s has a JSON object that is not closed", what)
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return invalid("%s goes on after its JSON object", what)
	}
	return nil
}

// into reads a field's value into v; want describes v to the caller.
func into[T any](v *T, want string) fieldReader {
	return intoIf(v, want, func(T) bool { return true })
}

// intoIf is into for a type of which only some values are valid.
func intoIf[T any](v *T, want string, isValid func(T) bool) fieldReader {
	return func(name string, value json.RawMessage) error {
		if json.Unmarshal(value, v) != nil || !isValid(*v) {
			return invalid("%.40s must be %s", name, want)
		}
		return nil
	}
}

func unknownName[T any](name string, known map[string]T) error {
	return invalid("%.40q is not known here; this call takes %s", name, cmp.Or(strings.Join(slices.Sorted(maps.Keys(known)), ", "), "none"))
}
