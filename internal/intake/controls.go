package intake

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"relay/internal/config/typo"
	"relay/internal/job"
)

const (
	controlPrefix = "X-Relay-"
	maxLabelBytes = 256
)

// The controls, by their names after controlPrefix.
const (
	delayMs        = "Delay-Ms"
	deliverAt      = "Deliver-At"
	expiresAt      = "Expires-At"
	orderKey       = "Order-Key"
	idempotencyKey = "Idempotency-Key"
	onFailure      = "On-Failure"
	tenant         = "Tenant"
	endpointID     = "Endpoint"
	event          = "Event"
)

var controls = []string{delayMs, deliverAt, expiresAt, orderKey, idempotencyKey, onFailure, tenant, endpointID, event}

// OnFailure is what X-Relay-On-Failure asks for a sync call that fails.
type OnFailure uint8

const (
	JustFail OnFailure = iota
	KeepInDLQ
	QueueAsJob
)

func hasControlPrefix(name []byte) bool {
	return len(name) >= len(controlPrefix) && is(name[:len(controlPrefix)], controlPrefix)
}

func (d *Draft) setControl(field, value []byte) error {
	switch name := field[len(controlPrefix):]; {
	case is(name, delayMs):
		ms, err := strconv.ParseUint(string(value), 10, 64)
		if err != nil || ms > uint64(job.MaxDelay.Milliseconds()) {
			return fmt.Errorf("give a whole number of milliseconds from 0 to %d, which is a year", job.MaxDelay.Milliseconds())
		}
		d.DelayUntil(d.now.Add(time.Duration(ms) * time.Millisecond))
	case is(name, deliverAt):
		at, err := time.Parse(time.RFC3339, string(value))
		if err != nil || at.Sub(d.now) > job.MaxDelay {
			return fmt.Errorf("give an RFC 3339 time, such as %s, at most a year ahead", d.exampleTime())
		}
		d.DelayUntil(at)
	case is(name, expiresAt):
		at, err := time.Parse(time.RFC3339, string(value))
		if err != nil || at.UTC().Year() > 9999 || !d.expiresAt.IsZero() {
			return fmt.Errorf("give one RFC 3339 time, such as %s", d.exampleTime())
		}
		// A stored time of 0 means none, so the earliest expiry is a moment later.
		d.expiresAt = time.UnixMilli(max(at.UnixMilli(), 1)).UTC()
	case is(name, orderKey):
		return setLabel(&d.orderKey, value)
	case is(name, tenant):
		return setLabel(&d.job.Tenant, value)
	case is(name, endpointID):
		return setLabel(&d.endpoint, value)
	case is(name, event):
		return setLabel(&d.event, value)
	case is(name, idempotencyKey):
		d.relayKey = string(value)
	case is(name, onFailure) && is(value, "dlq"):
		d.OnFailure = KeepInDLQ
	case is(name, onFailure) && is(value, "queue"):
		d.OnFailure = QueueAsJob
	case is(name, onFailure):
		return errors.New(`give "dlq" or "queue"`)
	case isFromRelay(name):
	default:
		if meant := nearestControl(string(name)); meant != "" {
			return fmt.Errorf("relay has no such header; did you mean %s%s?", controlPrefix, meant)
		}
		if !d.dropsUnknown {
			return errors.New("relay has no such header; after " + controlPrefix + " it knows " + strings.Join(controls, ", "))
		}
	}
	return nil
}

// isFromRelay reports whether a name, after controlPrefix, is on every request that another relay sends.
func isFromRelay(name []byte) bool { return is(name, "Request-Id") || is(name, "Attempt") }

func setLabel(label *string, value []byte) error {
	if len(value) == 0 || len(value) > maxLabelBytes || !utf8.Valid(value) || *label != "" {
		return fmt.Errorf("give one value of 1 to %d bytes of UTF-8", maxLabelBytes)
	}
	*label = string(value)
	return nil
}

func (d *Draft) exampleTime() string {
	return d.now.Add(24 * time.Hour).UTC().Truncate(time.Hour).Format(time.RFC3339)
}

// DelayUntil holds the job back until at, unless it is held back longer already.
func (d *Draft) DelayUntil(at time.Time) {
	if at.After(d.now) && at.After(d.due) {
		d.due = at
	}
}

// nearestControl returns the control that an unknown name was probably meant to be,
// or "". That is one with the same first word, as Delay and Delay-Seconds are for
// Delay-Ms, or one that is a slip of the hand away. Ignoring such a name would send
// at once, or for the wrong tenant, a job whose caller asked for something else.
func nearestControl(name string) string {
	if len(name) > 64 {
		return ""
	}
	split := func(s string) []string {
		return strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return r == '-' || r == '_' })
	}
	isNear := func(typed, known string) bool { return typo.Distance(typed, known) <= len(known)/4 }
	typed := split(name)
	for _, control := range controls {
		known := split(control)
		switch {
		case len(typed) == 0:
		case typed[0] == known[0],
			len(typed) == 1 && isNear(typed[0], known[0]),
			isNear(strings.Join(typed, ""), strings.Join(known, "")),
			strings.HasPrefix(typed[0], known[0]) && len(known) > 1 && slices.Equal(typed[1:], known[1:]): // Ordering-Key
			return control
		}
	}
	return ""
}
