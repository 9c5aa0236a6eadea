package signature

import (
	"bytes"
	"time"

	"relay/internal/job"
)

// Stripe signs "T.body": "Stripe-Signature: t=T,v1=HEX". While a secret is being
// rolled there is a v1 for each. The key is the whole secret, whsec_ included.
type Stripe struct{ plainSecret }

const stripeHeader = "Stripe-Signature"

// Name implements Scheme.
func (Stripe) Name() string { return "stripe" }

func (Stripe) parse(h job.Header) (s signature, _ Reason) {
	value := h.Get(stripeHeader)
	if len(value) == 0 {
		return s, MissingSignature
	}
	var timestamp []byte
	for len(value) > 0 {
		var item []byte
		item, value = cutItem(value)
		if t, ok := bytes.CutPrefix(item, []byte("t=")); ok {
			timestamp = t
		}
	}
	return timedSignature(timestamp, string(timestamp)+".", Hex.macs(h, stripeHeader, "v1="))
}

func (Stripe) event(_ job.Header, body []byte) Event {
	return Event{ID: jsonField(body, "id"), IDIsUnique: true}
}

func (Stripe) sign(key []byte, j *job.Job, now time.Time) job.Header {
	timestamp := formatTimestamp(now)
	return add(nil, stripeHeader, "t="+timestamp+",v1="+Hex.encode(sum(key, timestamp+".", j.Body)))
}
