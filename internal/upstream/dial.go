package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"syscall"

	"golang.org/x/net/http/httpproxy"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/upstream/netguard"
)

// proxyFunc returns the proxy for a URL, or nil.
type proxyFunc func(*url.URL) (*url.URL, error)

// dialer opens one route's connections.
type dialer struct {
	tcp       net.Dialer
	tls       *tls.Config // lacks only the server's name
	proxies   proxyFunc
	userAgent string
}

func newDialer(route *config.Route, env httpproxy.Config, userAgent string) *dialer {
	d := &dialer{tls: cmp.Or(route.TLS, &tls.Config{}).Clone(), proxies: env.ProxyFunc(), userAgent: userAgent}
	if route.Endpoints != nil || route.OAuth2 != nil || route.URL.Scheme == "https" {
		// Go reads the system's certificates once, and would remember for good
		// that a first handshake had no descriptor left to read them with.
		_, _ = x509.SystemCertPool()
	}
	d.tls.NextProtos = []string{"http/1.1"}
	d.tls.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	// IIS and Azure ask for a client's certificate only once they have seen the path.
	// Customers' servers are not trusted with more than one handshake.
	if route.Endpoints == nil {
		d.tls.Renegotiation = tls.RenegotiateFreelyAsClient
	}

	switch e := route.Endpoints; {
	case e == nil:
	case e.UseProxy:
		d.proxies = alwaysProxy(env)
	default:
		d.proxies = func(*url.URL) (*url.URL, error) { return nil, nil }
		// Control sees each address that is about to be connected to, after DNS.
		d.tcp.Control = func(_, address string, _ syscall.RawConn) error {
			peer, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return netguard.Check(peer.Addr(), e.AllowNetworks)
		}
	}
	return d
}

// alwaysProxy makes none of the usual exceptions, for loopback and for NO_PROXY:
// it leaves the choice of addresses to the proxy, which must therefore see them all.
func alwaysProxy(env httpproxy.Config) proxyFunc {
	env.NoProxy = ""
	proxies := env.ProxyFunc()
	return func(u *url.URL) (*url.URL, error) {
		proxy, err := proxies(&url.URL{Scheme: u.Scheme, Host: "endpoint.invalid"})
		if proxy == nil && err == nil {
			err = fmt.Errorf("the route has use_proxy = true, but %s_PROXY names no proxy", strings.ToUpper(u.Scheme))
		}
		return proxy, err
	}
}

// proxyFor returns the proxy on the way to u, or nil.
func (d *dialer) proxyFor(u *url.URL) (*url.URL, error) {
	proxy, err := d.proxies(u)
	if proxy != nil && proxy.Scheme != "http" && proxy.Scheme != "https" {
		return nil, errors.New("HTTP_PROXY and HTTPS_PROXY must name an http:// or https:// proxy")
	}
	return proxy, err
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func (d *dialer) dial(ctx context.Context, to *destination) (*conn, error) {
	if to.unreachable != nil {
		return nil, to.unreachable
	}
	tcp, err := d.tcp.DialContext(ctx, "tcp", hostPort(cmp.Or(to.proxy, to.url)))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	c, err := d.open(tcp.(*net.TCPConn), to)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = tcp.Close()
	}
	return c, err
}

// open layers the proxy's tunnel and TLS on a new socket.
func (d *dialer) open(tcp *net.TCPConn, to *destination) (*conn, error) {
	s, err := newSocket(tcp)
	if err != nil {
		return nil, err
	}
	var stream net.Conn = s
	if to.proxy != nil && to.proxy.Scheme == "https" {
		if stream, err = handshake(stream, &tls.Config{}, to.proxy); err != nil {
			return nil, err
		}
	}
	if to.url.Scheme == "https" {
		if to.proxy != nil {
			if err := d.tunnel(stream, to); err != nil {
				return nil, fmt.Errorf("open a tunnel through the proxy %s: %w", to.proxy.Host, err)
			}
		}
		if stream, err = handshake(stream, d.tls.Clone(), to.url); err != nil {
			return nil, err
		}
	}
	return newConn(s, stream, to.origin), nil
}

func handshake(stream net.Conn, cfg *tls.Config, peer *url.URL) (net.Conn, error) {
	cfg.ServerName = peer.Hostname()
	secure := tls.Client(stream, cfg)
	if err := secure.Handshake(); err != nil {
		return nil, fmt.Errorf("TLS handshake with %s: %w", cfg.ServerName, err)
	}
	return secure, nil
}

func (d *dialer) tunnel(stream net.Conn, to *destination) error {
	const request = "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\nUser-Agent: %s\r\n%s\r\n"
	if _, err := fmt.Fprintf(stream, request, hostPort(to.url), d.userAgent, proxyCredentials(to.proxy)); err != nil {
		return err
	}
	// In TLS the client speaks first, so this reader cannot swallow a byte of the tunnel.
	var reply head
	if reply.read(bufio.NewReader(stream)) != nil {
		return errors.New("it gave no HTTP answer")
	}
	if reply.status/100 != 2 {
		return fmt.Errorf("it answered %d", reply.status)
	}
	return nil
}

func proxyCredentials(proxy *url.URL) job.Header {
	if proxy.User == nil {
		return nil
	}
	return job.Header(nil).With("Proxy-Authorization", basicAuth(proxy.User))
}

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
