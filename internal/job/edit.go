package job

import (
	"bytes"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Edit is an operator's change to a job, made as it is replayed or resent.
type Edit struct {
	Body *string `json:"body,omitempty"`
	// Headers sets each field to one value. "" deletes the field. Masked, or the
	// value just as the job's record shows it, leaves the field as it is.
	Headers map[string]string `json:"headers,omitempty"`
	// Repeated sets each field to several values, a line for each.
	Repeated map[string][]string `json:"-"`
}

// fields returns the values that the edit gives each header.
func (e Edit) fields() map[string][]string {
	fields := make(map[string][]string, len(e.Headers)+len(e.Repeated))
	maps.Copy(fields, e.Repeated)
	for name, value := range e.Headers {
		fields[name] = []string{value}
	}
	return fields
}

// Validate says why the edit would not make a valid request of any job.
func (e Edit) Validate() error {
	for name, values := range e.fields() {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return fmt.Errorf("headers: %.80q is not a valid header name", name)
		case !httpguts.ValidHeaderFieldValue(strings.Join(values, "")):
			return fmt.Errorf("headers: the value of %s holds a line break or another control character", name)
		case !IsForwarded([]byte(name)):
			return fmt.Errorf("headers: %s is relay's to set and cannot be edited", name)
		}
	}
	return nil
}

// IsZero reports whether the edit asks for no change.
func (e Edit) IsZero() bool { return e.Body == nil && len(e.Headers) == 0 && len(e.Repeated) == 0 }

// ChangedHeaders names, in order, the headers that the edit does not leave as j has
// them. One that it deletes is among them even if j lacks it.
func (e Edit) ChangedHeaders(j *Job) (names []string) {
	fields := e.fields()
	if len(fields) == 0 {
		return nil
	}
	shown := j.Header.Masked()
	for name, values := range fields {
		present, has := shown[textproto.CanonicalMIMEHeaderKey(name)]
		if kept := has && len(values) == 1 && values[0] != "" && (values[0] == Masked || values[0] == present); !kept {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ChangesBody reports whether the edit gives j another body.
func (e Edit) ChangesBody(j *Job) bool { return e.Body != nil && *e.Body != string(j.Body) }

// CheckMasks refuses an edit of j in which Masked stands for a value that relay
// cannot supply.
func (e Edit) CheckMasks(j *Job) error {
	fields := e.fields()
	for _, name := range e.ChangedHeaders(j) {
		switch text := strings.Join(fields[name], " "); {
		case text == Masked:
			return fmt.Errorf("headers: %s is %s, which keeps the present value, but job %s has no such header; to rename a masked header, give its value in full", name, Masked, j.ID)
		case strings.Contains(text, Masked):
			return fmt.Errorf("headers: the value of %s holds %s, which would be sent as it stands; give the whole value, or just %s to keep the present one", name, Masked, Masked)
		}
	}
	return nil
}

// Apply makes the change. A job with another body is another message: under the
// old ids, the upstream would drop it as a repeat, or answer for the old body. So
// it gets a new Message, which is its Idempotency-Key too unless the edit gives one.
//
// What the job's record takes from a header follows that header.
func (e Edit) Apply(j *Job) {
	before, fields := j.Header, e.fields()
	for _, name := range e.ChangedHeaders(j) {
		if slices.Equal(fields[name], []string{Masked}) {
			continue
		}
		j.Header = j.Header.Without(name)
		for _, value := range fields[name] {
			if value != "" {
				j.Header = j.Header.Add([]byte(name), []byte(value))
			}
		}
	}
	if e.ChangesBody(j) {
		j.Body, j.MessageID = []byte(*e.Body), NewID(time.Now())
		if !e.givesKey() {
			j.Header = j.Header.With(IdempotencyKey, j.MessageID.String())
		}
	}
	// A vendor's event goes on being found by the vendor's id, unless it is given a key.
	if key := j.Header.Get(IdempotencyKey); !bytes.Equal(key, before.Get(IdempotencyKey)) && (!j.Verified || e.givesKey()) {
		j.Key = string(key)
	}
	if parent := j.Header.Get(Traceparent); !bytes.Equal(parent, before.Get(Traceparent)) {
		j.TraceID = TraceIDOf(parent)
	}
}

// givesKey reports whether the edit says what the Idempotency-Key is to be.
func (e Edit) givesKey() bool {
	for name, values := range e.fields() {
		if text := strings.Join(values, ""); strings.EqualFold(name, IdempotencyKey) && text != "" && text != Masked {
			return true
		}
	}
	return false
}
