package cli

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// unknownOutcome is the failure of a call that was sent, and got no whole reply of relay's.
type unknownOutcome struct{ error }

// mayHaveActed reports whether a call that failed with err may have had its effect.
func mayHaveActed(err error) bool {
	if refused, ok := errors.AsType[*apiError](err); ok {
		return refused.Code == "storage_unavailable" || refused.Code == "internal_error"
	}
	_, unknown := errors.AsType[unknownOutcome](err)
	return unknown
}

func (c *client) notRelay() error {
	return unknownOutcome{fmt.Errorf("the reply from %s is not one of relay's; check --server", c.server)}
}

func (c *client) noReply(method string, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("cannot reach relay at %s: %w. Is it running? Name its admin port with --server or RELAY_SERVER", c.server, op.Err)
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust the relay at %s: %w. Name its authority with --ca-file or RELAY_CA_FILE", c.server, bad.Err)
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	if method == http.MethodGet {
		return fmt.Errorf("no reply from relay at %s: %w", c.server, err)
	}
	return unknownOutcome{fmt.Errorf("no reply from relay at %s: %w. It may have acted; check 'relay status'", c.server, err)}
}

// apiError is one of relay's own errors.
type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
	Line    int    `json:"line"` // of a batch, from 1; 0 if no one line is at fault
}

func (e *apiError) Error() string { return e.Message }

func (c *client) refusal(resp *http.Response) error {
	var reply struct{ Error apiError }
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Error.Message == "" {
		return unknownOutcome{fmt.Errorf("%s answered %s, which is not a reply of relay's; check --server", c.server, resp.Status)}
	}
	reply.Error.status = resp.StatusCode
	if reply.Error.Code == "invalid_request" {
		return usageError{&reply.Error} // the server is the one judge of filters and options
	}
	return &reply.Error
}
