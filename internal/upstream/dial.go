package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/job"
)

// proxyFunc returns the proxy for a URL, or nil.
type proxyFunc func(*url.URL) (*url.URL, error)

// dialer connects to one route's upstream.
type dialer struct {
	address string
	tls     *tls.Config // nil for http://
	proxy   *url.URL    // nil if there is none
	err     error       // why no connection can be made
}

func newDialer(route *config.Route, proxies proxyFunc) *dialer {
	d := &dialer{address: hostPort(route.URL)}
	if route.URL.Scheme == "https" {
		d.tls = cmp.Or(route.TLS, &tls.Config{}).Clone()
		d.tls.ServerName = route.URL.Hostname()
		d.tls.NextProtos = []string{"http/1.1"}
		d.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	d.proxy, d.err = proxies(route.URL)
	if d.proxy != nil && d.proxy.Scheme != "http" && d.proxy.Scheme != "https" {
		d.err = errors.New("HTTP_PROXY and HTTPS_PROXY must name an http:// or https:// proxy")
	}
	return d
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// plainProxy returns the proxy if it reads the requests, rather than tunnelling them.
func (d *dialer) plainProxy() *url.URL {
	if d.tls != nil {
		return nil
	}
	return d.proxy
}

func (d *dialer) dial(ctx context.Context) (*conn, error) {
	if d.err != nil {
		return nil, d.err
	}
	first := d.address
	if d.proxy != nil {
		first = hostPort(d.proxy)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", first)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	stream, err := d.open(socket)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return newConn(socket.(*net.TCPConn), stream)
}

// open layers the proxy's tunnel and TLS on a new socket.
func (d *dialer) open(stream net.Conn) (_ net.Conn, err error) {
	if d.proxy != nil && d.proxy.Scheme == "https" {
		if stream, err = handshake(stream, &tls.Config{ServerName: d.proxy.Hostname()}); err != nil {
			return nil, err
		}
	}
	if d.tls == nil {
		return stream, nil
	}
	if d.proxy != nil {
		if err := d.tunnel(stream); err != nil {
			return nil, fmt.Errorf("open a tunnel through the proxy %s: %w", d.proxy.Host, err)
		}
	}
	return handshake(stream, d.tls)
}

func handshake(stream net.Conn, cfg *tls.Config) (net.Conn, error) {
	secure := tls.Client(stream, cfg)
	if err := secure.Handshake(); err != nil {
		return nil, fmt.Errorf("TLS handshake with %s: %w", cfg.ServerName, err)
	}
	return secure, nil
}

func (d *dialer) tunnel(stream net.Conn) error {
	if _, err := fmt.Fprintf(stream, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", d.address, proxyCredentials(d.proxy)); err != nil {
		return err
	}
	// In TLS the client speaks first, so this reader cannot swallow a byte of the tunnel.
	var reply fasthttp.ResponseHeader
	if reply.Read(bufio.NewReaderSize(stream, maxResponseHeaderBytes)) != nil {
		return errors.New("it gave no HTTP answer")
	}
	if reply.StatusCode()/100 != 2 {
		return fmt.Errorf("it answered %d", reply.StatusCode())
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
