package signature

import (
	"time"

	"relay/internal/job"
)

// HMAC is any scheme that signs the body alone, in one header.
type HMAC struct {
	plainSecret
	Header   string
	Prefix   string // before the MAC in Header
	Encoding Encoding
	// At most one of these says where the event's id is.
	IDHeader string
	IDField  string // a dotted path in a JSON body
}

// Name implements Scheme.
func (HMAC) Name() string { return "hmac" }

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
