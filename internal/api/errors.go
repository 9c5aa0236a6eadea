package api

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"relay/internal/httpd"
)

// unknownOutcome is the failure of a call that was sent, and got no whole reply of relay's.
type unknownOutcome struct{ error }

// Refusal returns the error of relay's own that err is, or else the zero one.
func Refusal(err error) httpd.Error {
	if refused, ok := errors.AsType[*httpd.Error](err); ok {
		return *refused
	}
	return httpd.Error{}
}

// MayHaveActed reports whether a call that failed with err may have had its effect.
func MayHaveActed(err error) bool {
	_, unknown := errors.AsType[unknownOutcome](err)
	return unknown || Refusal(err).Code == "storage_unavailable" || Refusal(err).Code == "internal_error"
}

// NotRelay is the error for a reply that relay would not give.
func (c *Client) NotRelay() error {
	return unknownOutcome{fmt.Errorf("the reply from %s is not one of relay's; check --server", c.Server)}
}

func (c *Client) noReply(method string, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("cannot reach relay at %s: %w. Is it running? Name its admin port with --server or RELAY_SERVER", c.Server, op.Err)
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust the relay at %s: %w. Name its authority with --ca-file or RELAY_CA_FILE", c.Server, bad.Err)
	}
	if method == http.MethodGet {
		return fmt.Errorf("no reply from relay at %s: %w", c.Server, err)
	}
	return unknownOutcome{fmt.Errorf("no reply from relay at %s: %w. It may have acted; check 'relay status'", c.Server, err)}
}

func (c *Client) readError(resp *http.Response) error {
	var reply struct{ Error httpd.Error }
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Error.Message == "" {
		return unknownOutcome{fmt.Errorf("%s answered %s, which is not a reply of relay's; check --server", c.Server, resp.Status)}
	}
	reply.Error.Status = resp.StatusCode
	return &reply.Error
}
