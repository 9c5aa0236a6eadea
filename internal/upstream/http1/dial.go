package http1

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"time"

	"relay/internal/httpd/rawio"
)

// Options says how a Transport connects.
type Options struct {
	TCP       net.Dialer
	TLS       *tls.Config                      // lacks only the server's name
	Proxy     func(*url.URL) (*url.URL, error) // returns nil for none
	UserAgent string                           // for the proxy
	MaxIdle   int                              // connections, over all origins; 0 for no limit
}

// Transport opens connections, and holds the idle ones.
type Transport struct {
	Options
	idle pool
}

// NewTransport returns a Transport, which takes over o.TLS.
func NewTransport(o Options) *Transport {
	o.TLS.NextProtos = []string{"http/1.1"}
	o.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	return &Transport{Options: o, idle: pool{limit: o.MaxIdle, origins: map[string]*idleConns{}}}
}

// CountIdle returns how many connections are idle.
func (t *Transport) CountIdle() int {
	t.idle.mu.Lock()
	defer t.idle.mu.Unlock()
	return t.idle.count
}

// CloseIdle frees the descriptors and ports of the idle connections.
func (t *Transport) CloseIdle() { t.idle.reap(time.Now().Add(maxIdleTime)) }

// Close closes the idle connections, and the others as their exchanges end.
func (t *Transport) Close() {
	t.idle.mu.Lock()
	t.idle.closed = true
	t.idle.mu.Unlock()
	t.CloseIdle()
}

// Address is a URL, with the way to it.
type Address struct {
	URL         *url.URL
	Origin      string   // scheme and host, which may be shown
	Proxy       *url.URL // nil if there is none
	unreachable error    // why no connection can be made
}

// Address returns the way to u.
func (t *Transport) Address(u *url.URL) Address {
	to := Address{URL: u, Origin: u.Scheme + "://" + u.Host}
	to.Proxy, to.unreachable = t.Proxy(u)
	if to.Proxy != nil && to.Proxy.Scheme != "http" && to.Proxy.Scheme != "https" {
		to.Proxy, to.unreachable = nil, errors.New("HTTP_PROXY and HTTPS_PROXY must name an http:// or https:// proxy")
	}
	return to
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func (t *Transport) dial(ctx context.Context, to *Address) (*conn, error) {
	if to.unreachable != nil {
		return nil, to.unreachable
	}
	tcp, err := t.TCP.DialContext(ctx, "tcp", hostPort(cmp.Or(to.Proxy, to.URL)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	c, err := t.open(tcp.(*net.TCPConn), to)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = tcp.Close()
	}
	return c, err
}

// open layers the proxy's tunnel and TLS on a new socket.
func (t *Transport) open(tcp *net.TCPConn, to *Address) (*conn, error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: tcp, raw: raw, direct: rawio.New(tcp, raw)}
	var stream net.Conn = s
	if to.Proxy != nil && to.Proxy.Scheme == "https" {
		if stream, err = handshake(stream, &tls.Config{}, to.Proxy); err != nil {
			return nil, err
		}
	}
	if to.URL.Scheme == "https" {
		if to.Proxy != nil {
			if err := t.tunnel(stream, to); err != nil {
				return nil, fmt.Errorf("open a tunnel through the proxy %s: %w", to.Proxy.Host, err)
			}
		}
		if stream, err = handshake(stream, t.TLS.Clone(), to.URL); err != nil {
			return nil, err
		}
	}
	c := &conn{socket: s, stream: stream, reader: bufio.NewReaderSize(stream, readBufferBytes), origin: to.Origin, idleLimit: maxIdleTime}
	c.retires = time.Now().Add(maxConnAge - rand.N(maxConnAge/2)) // spreads the ends of those opened together
	c.step = c.sendStep
	return c, nil
}

func handshake(stream net.Conn, cfg *tls.Config, peer *url.URL) (net.Conn, error) {
	cfg.ServerName = peer.Hostname()
	secure := tls.Client(stream, cfg)
	if err := secure.Handshake(); err != nil {
		return nil, fmt.Errorf("TLS handshake with %s: %w", cfg.ServerName, err)
	}
	return secure, nil
}

func (t *Transport) tunnel(stream net.Conn, to *Address) error {
	const request = "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\nUser-Agent: %s\r\n%s\r\n"
	if _, err := fmt.Fprintf(stream, request, hostPort(to.URL), t.UserAgent, to.ProxyCredentials()); err != nil {
		return err
	}
	// In TLS the client speaks first, so this reader cannot swallow a byte of the tunnel.
	var reply Head
	if reply.Read(bufio.NewReader(stream)) != nil {
		return errors.New("it gave no HTTP answer")
	}
	if reply.Status/100 != 2 {
		return fmt.Errorf("it answered %d", reply.Status)
	}
	return nil
}

// ProxyCredentials returns the header's line that the proxy is owed, or "".
func (to *Address) ProxyCredentials() string {
	if to.Proxy.User == nil {
		return ""
	}
	return "Proxy-Authorization: " + BasicAuth(to.Proxy.User) + "\r\n"
}

// BasicAuth returns the value of an Authorization field.
func BasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
