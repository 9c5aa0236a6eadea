package signature

import (
	"time"

	"relay/internal/job"
)

// Slack signs "v0:T:body": "X-Slack-Signature: v0=HEX", with T in a header of its own.
type Slack struct{ plainSecret }

const (
	slackSignature = "X-Slack-Signature"
	slackTimestamp = "X-Slack-Request-Timestamp"
)

// Name implements Scheme.
func (Slack) Name() string { return "slack" }

func (Slack) parse(h job.Header) (signature, Reason) {
	value, timestamp := h.Get(slackSignature), h.Get(slackTimestamp)
	if len(value) == 0 || len(timestamp) == 0 {
		return signature{}, MissingSignature
	}
	return timedSignature(timestamp, "v0:"+string(timestamp)+":", Hex.macs(h, slackSignature, "v0="))
}

func (Slack) event(_ job.Header, body []byte) Event {
	if jsonField(body, "type") == "url_verification" {
		return Event{Challenge: jsonField(body, "challenge")}
	}
	return Event{ID: jsonField(body, "event_id"), IDIsUnique: true}
}

func (Slack) sign(key []byte, j *job.Job, now time.Time) job.Header {
	timestamp := formatTimestamp(now)
	h := add(nil, slackTimestamp, timestamp)
	return add(h, slackSignature, "v0="+Hex.encode(sum(key, "v0:"+timestamp+":", j.Body)))
}
