package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// peer is a server that answers every request with the same bytes, and a Transport to it.
type peer struct {
	*Transport
	t     *testing.T
	to    Address
	conns atomic.Int32
}

func canned(t *testing.T, response string) *peer {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = ln.Close() })
	p := &peer{t: t, Transport: NewTransport(Options{TLS: &tls.Config{}, Proxy: func(*url.URL) (*url.URL, error) { return nil, nil }})}
	t.Cleanup(p.Close)
	p.to = p.Address(&url.URL{Scheme: "http", Host: ln.Addr().String()})
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			p.conns.Add(1)
			go func() {
				defer c.Close()
				for reader := bufio.NewReader(c); ; {
					if _, err := http.ReadRequest(reader); err != nil {
						return
					}
					_, _ = io.WriteString(c, response)
				}
			}()
		}
	}()
	return p
}

func (p *peer) Context() context.Context { return p.t.Context() }

// get makes one exchange, and returns the body of its complete response.
func (p *peer) get() string {
	p.t.Helper()
	var x Exchange
	defer x.Close()
	x.Begin(p.Transport, p, nil, time.Minute, time.Time{})
	x.Request = append(x.Request, "GET / HTTP/1.1\r\nHost: peer\r\n\r\n"...)
	must(x.RoundTrip(&p.to, http.MethodGet, nil, 0))
	x.ReadUpTo(100, true)
	if x.Head.Status != http.StatusOK || !x.IsComplete() {
		p.t.Errorf("the status is %d, and the body ended with %v", x.Head.Status, x.Err())
	}
	return string(x.Received)
}
