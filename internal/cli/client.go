package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
)

const (
	dialTimeout = 5 * time.Second
	// readTimeout bounds a GET. It is longer than the server's own bound, so
	// that the server's explanation comes first.
	readTimeout = 150 * time.Second
)

// client calls a relay's admin API. It is safe for concurrent use.
type client struct {
	server string // as messages name it
	base   string
	http   *http.Client

	key, password string
	session       atomic.Pointer[http.Cookie]
}

func newClient(cmd *cobra.Command) (*client, error) {
	if cmd.Flag("server").Changed && flagText(cmd, "server") == "" {
		// It is a script's unset variable, and the default may be another relay than the one meant.
		return nil, usagef("--server is empty; give the admin port's URL, or leave it out for the local relay")
	}
	server := cmp.Or(flagText(cmd, "server"), os.Getenv("RELAY_SERVER"))
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: dialTimeout}
	if server == "" {
		server, transport.Proxy = localAdmin(), nil
	}
	base, socket, err := parseServer(server)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if socket != "" {
			network, addr = "unix", socket
		}
		return dialer.DialContext(ctx, network, addr)
	}
	return &client{
		server: server, base: base,
		http: &http.Client{
			Transport: transport,
			// A redirect would take the key elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		key:      cmp.Or(flagText(cmd, "key"), os.Getenv("RELAY_API_KEY")),
		password: os.Getenv("RELAY_ADMIN_PASSWORD"),
	}, nil
}

// withClient adapts a client command to cobra.
func withClient(run func(cmd *cobra.Command, c *client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := newClient(cmd)
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

// get decodes the reply into v, and also returns it as it came, for --json.
func (c *client) get(ctx context.Context, path string, v any) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return c.call(ctx, http.MethodGet, path, nil, v)
}

// post is get for an action. It has no deadline: giving up would not stop the action.
func (c *client) post(ctx context.Context, path string, body object, v any) (json.RawMessage, error) {
	return c.call(ctx, http.MethodPost, path, body, v)
}

func (c *client) call(ctx context.Context, method, path string, body object, v any) (json.RawMessage, error) {
	resp, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	raw, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("the reply from %s broke off: %w", c.server, err)
	}
	if json.Unmarshal(raw, v) != nil {
		return nil, fmt.Errorf("the reply from %s is not one of relay's; check --server", c.server)
	}
	return raw, nil
}

// open returns a 200 whose body is unread. It signs in only when the server
// asks for credentials, which in Dev Mode it does not.
func (c *client) open(ctx context.Context, method, path string, body object) (*http.Response, error) {
	resp, err := c.send(ctx, method, path, body)
	refused, _ := errors.AsType[*apiError](err)
	switch {
	case refused == nil || refused.status != http.StatusUnauthorized:
		return resp, err
	case c.key != "":
		return nil, fmt.Errorf("the relay at %s does not accept this key; check --key or RELAY_API_KEY", c.server)
	case c.password == "":
		return nil, fmt.Errorf("the relay at %s needs credentials: pass an admin key with --key or RELAY_API_KEY, or set RELAY_ADMIN_PASSWORD", c.server)
	}
	if err := c.signIn(ctx); err != nil {
		return nil, fmt.Errorf("sign in to %s with RELAY_ADMIN_PASSWORD: %w", c.server, err)
	}
	return c.send(ctx, method, path, body)
}

func (c *client) signIn(ctx context.Context) error {
	resp, err := c.send(ctx, http.MethodPost, "/api/v1/auth/login", object{"password": c.password})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for _, cookie := range resp.Cookies() {
		if cookie.Name == "relay_session" {
			c.session.Store(cookie)
			return nil
		}
	}
	return errors.New("the server gave no session")
}

func (c *client) send(ctx context.Context, method, path string, body object) (*http.Response, error) {
	var payload bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&payload)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, usageError{err}
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, &payload)
	if err != nil {
		return nil, err
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.key != "" {
		req.Header.Set("X-API-Key", c.key)
	}
	if cookie := c.session.Load(); cookie != nil {
		req.AddCookie(cookie)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.noReply(method, err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, c.refusal(resp)
	}
	return resp, nil
}

func (c *client) noReply(method string, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("cannot reach relay at %s: %w. Is it running? Name its admin port with --server or RELAY_SERVER", c.server, op.Err)
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	if method == http.MethodGet {
		return fmt.Errorf("no reply from relay at %s: %w", c.server, err)
	}
	return fmt.Errorf("no reply from relay at %s: %w. It may have acted; check 'relay status'", c.server, err)
}

// apiError is one of relay's own errors.
type apiError struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *apiError) Error() string { return e.Message }

func (c *client) refusal(resp *http.Response) error {
	var reply struct{ Error apiError }
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Error.Message == "" {
		return fmt.Errorf("%s answered %s, which is not a reply of relay's; check --server", c.server, resp.Status)
	}
	reply.Error.status = resp.StatusCode
	if reply.Error.Code == "invalid_request" {
		return usageError{&reply.Error} // the server is the one judge of filters and options
	}
	return &reply.Error
}
