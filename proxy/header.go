package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"relay/internal/auth"
	"relay/internal/job"
)

const maxOrderKeyBytes = 256

// controls is what a caller's X-Relay-* fields ask for.
type controls struct {
	due       time.Time // zero is now
	orderKey  string
	onFailure onFailure
}

type onFailure uint8

const (
	justFail onFailure = iota
	keepInDLQ
	queueAsJob
)

// readHeader appends to dst the fields that go to the upstream, in the
// caller's order and spelling, and notes those that are meant for relay.
func (c *controls) readHeader(h *fasthttp.RequestHeader, dst job.Header, now time.Time) (job.Header, error) {
	connection := h.PeekAll(fasthttp.HeaderConnection)
	h.DisableNormalizing()
	defer h.EnableNormalizing()

	var relayKey []byte
	for name, value := range h.AllInOrder() {
		switch {
		case bytes.IndexByte(name, ' ') >= 0: // the one fault in a name that fasthttp lets through
			return dst, errors.New("a header's name holds a space; remove it")
		case job.IsForwarded(name):
			if kept, keep := auth.Strip(name, value); keep && !isListed(connection, name) {
				dst = dst.Add(name, kept)
			}
		case is(name, "X-Relay-Idempotency-Key"):
			relayKey = value
		default:
			if err := c.set(name, value, now); err != nil {
				return dst, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if len(relayKey) > 0 {
		switch key := dst.Get(job.IdempotencyKey); {
		case key == nil:
			dst = dst.Add([]byte(job.IdempotencyKey), relayKey)
		case len(key) == 0:
			dst = dst.With(job.IdempotencyKey, string(relayKey))
		}
	}
	return dst, nil
}

func (c *controls) set(name, value []byte, now time.Time) error {
	switch {
	case is(name, "X-Relay-Delay-Ms"):
		ms, err := strconv.ParseUint(string(value), 10, 64)
		if err != nil || ms > uint64(job.MaxDelay.Milliseconds()) {
			return fmt.Errorf("give a whole number of milliseconds from 0 to %d, which is a year", job.MaxDelay.Milliseconds())
		}
		c.delayUntil(now.Add(time.Duration(ms)*time.Millisecond), now)
	case is(name, "X-Relay-Deliver-At"):
		at, err := time.Parse(time.RFC3339, string(value))
		if err != nil || at.Sub(now) > job.MaxDelay {
			return errors.New("give an RFC 3339 time, such as 2030-01-02T15:04:05Z, at most a year ahead")
		}
		c.delayUntil(at, now)
	case is(name, "X-Relay-Order-Key"):
		if len(value) == 0 || len(value) > maxOrderKeyBytes || !utf8.Valid(value) || c.orderKey != "" {
			return fmt.Errorf("give one key of 1 to %d bytes of UTF-8", maxOrderKeyBytes)
		}
		c.orderKey = string(value)
	case is(name, "X-Relay-On-Failure"):
		switch strings.ToLower(string(value)) {
		case "dlq":
			c.onFailure = keepInDLQ
		case "queue":
			c.onFailure = queueAsJob
		default:
			return errors.New(`give "dlq" or "queue"`)
		}
	}
	return nil
}

// delayUntil keeps the latest of the times asked for.
func (c *controls) delayUntil(at, now time.Time) {
	if at.After(now) && at.After(c.due) {
		c.due = at
	}
}

// isListed reports whether the Connection fields make name hop-by-hop.
func isListed(connection [][]byte, name []byte) bool {
	for _, list := range connection {
		for listed := range bytes.SplitSeq(list, []byte(",")) {
			if bytes.EqualFold(bytes.TrimSpace(listed), name) {
				return true
			}
		}
	}
	return false
}

func is(field []byte, name string) bool {
	return len(field) == len(name) && bytes.EqualFold(field, []byte(name))
}
