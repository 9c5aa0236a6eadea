package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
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
	// localTLS is set if the server is the local relay, and speaks TLS.
	localTLS *tls.Config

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
	caFile := cmp.Or(flagText(cmd, "ca-file"), os.Getenv("RELAY_CA_FILE"))
	var local adminPort
	if server == "" {
		local = localAdmin()
		server, transport.Proxy = local.listen, nil
	}
	var err error
	if transport.TLSClientConfig, err = newTLSConfig(caFile, local.certFile); err != nil {
		return nil, err
	}
	scheme := "http"
	if transport.TLSClientConfig != nil {
		scheme = "https"
	}
	base, socket, err := parseServer(server, scheme)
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
	c := &client{
		server: server, base: base,
		http: &http.Client{
			Transport: transport,
			// A redirect would take the key elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		key:      cmp.Or(flagText(cmd, "key"), os.Getenv("RELAY_API_KEY")),
		password: os.Getenv("RELAY_ADMIN_PASSWORD"),
	}
	if local.certFile != "" {
		c.localTLS = transport.TLSClientConfig
	}
	return c, nil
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

// request is one call of the API.
type request struct {
	method, path string
	body         any // nil, an object or jsonLines
	// upstreams says that the reply is an upstream's, of any status, unless relay marks it as its own error.
	upstreams bool
}

// jsonLines is a body that is sent as it is.
type jsonLines []byte

func (r request) encode() (body []byte, contentType string, err error) {
	switch given := r.body.(type) {
	case jsonLines:
		return given, "application/x-ndjson", nil
	case object:
		if len(given) > 0 {
			var text bytes.Buffer
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			err := encoder.Encode(given)
			return text.Bytes(), "application/json", err
		}
	}
	return nil, "", nil
}

// get decodes the reply into v, and also returns it as it came, for --json.
func (c *client) get(ctx context.Context, path string, v any) (json.RawMessage, error) {
	return c.call(ctx, http.MethodGet, path, nil, v)
}

// post is get for an action.
func (c *client) post(ctx context.Context, path string, body object, v any) (json.RawMessage, error) {
	return c.call(ctx, http.MethodPost, path, body, v)
}

// call gives only a GET a deadline: giving up on an action would not stop it.
func (c *client) call(ctx context.Context, method, path string, body, v any) (json.RawMessage, error) {
	if method == http.MethodGet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	resp, err := c.open(ctx, request{method: method, path: path, body: body})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	raw, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, unknownOutcome{fmt.Errorf("the reply from %s broke off: %w", c.server, err)}
	}
	if json.Unmarshal(raw, v) != nil {
		return nil, c.notRelay()
	}
	return raw, nil
}

// open returns a success whose body is unread. It signs in only when the server
// asks for credentials, which in Dev Mode it does not.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	resp, err := c.send(ctx, r)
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
	return c.send(ctx, r)
}

func (c *client) signIn(ctx context.Context) error {
	resp, err := c.send(ctx, request{method: http.MethodPost, path: "/api/v1/auth/login", body: object{"password": c.password}})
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

func (c *client) send(ctx context.Context, r request) (*http.Response, error) {
	body, contentType, err := r.encode()
	if err != nil {
		return nil, usageError{err}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	if c.key != "" {
		req.Header.Set("X-API-Key", c.key)
	}
	if cookie := c.session.Load(); cookie != nil {
		req.AddCookie(cookie)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.noReply(r.method, err)
	}
	if resp.StatusCode/100 != 2 && (!r.upstreams || resp.Header.Get("X-Relay-Error") != "") {
		defer resp.Body.Close()
		return nil, c.refusal(resp)
	}
	return resp, nil
}
