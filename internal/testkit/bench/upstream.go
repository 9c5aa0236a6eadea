//go:build linux

package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// upstream is the cheapest mock that will do. The end of a request's path picks
// the answer: /echo, /stream, /flaky, /busy, or else a short 200.
type upstream struct {
	addr, tlsAddr netip.AddrPort
	caFile        string

	down      atomic.Bool  // /flaky answers 503
	delivered atomic.Int64 // short 200s so far

	tlsListener net.Listener
	closed      atomic.Bool
	running     sync.WaitGroup
}

func startUpstream(dir string) (_ *upstream, err error) {
	u := &upstream{caFile: filepath.Join(dir, "upstream.pem")}
	certificate, err := selfSigned(u.caFile)
	if err != nil {
		return nil, err
	}
	if u.addr, err = freeAddr(); err != nil {
		return nil, err
	}
	p, err := newPoller()
	if err != nil {
		return nil, err
	}
	listener, err := p.listen(u.addr)
	if err == nil {
		u.tlsListener, err = tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	if err != nil {
		p.close()
		return nil, err
	}
	u.tlsAddr = netip.MustParseAddrPort(u.tlsListener.Addr().String())
	u.running.Go(func() { u.serve(p, listener) })
	u.running.Go(u.serveTLS)
	return u, nil
}

// close returns once the clients have gone.
func (u *upstream) close() {
	u.closed.Store(true)
	u.tlsListener.Close()
	u.running.Wait()
}

// serve reports no errors: the subject's replies show them.
func (u *upstream) serve(p *poller, listener *socket) {
	defer p.close()
	var out []byte
	for !u.closed.Load() {
		ready, err := p.wait()
		if err != nil {
			return
		}
		for _, s := range ready {
			if s == listener {
				if fd, _, err := unix.Accept4(s.fd, unix.SOCK_CLOEXEC); err == nil {
					_, _ = p.add(fd)
				}
				continue
			}
			err := s.fill()
			if out = out[:0]; err == nil {
				s.in, out = u.answer(s.in, out)
			}
			if err != nil || s.write(out) != nil {
				p.remove(s)
			}
		}
	}
}

func (u *upstream) serveTLS() {
	for {
		conn, err := u.tlsListener.Accept()
		if err != nil {
			return
		}
		u.running.Go(func() {
			defer conn.Close()
			var in, out []byte
			for {
				in = slices.Grow(in, 4096)
				n, err := conn.Read(in[len(in):cap(in)])
				if err != nil {
					return
				}
				in, out = u.answer(in[:len(in)+n], out[:0])
				if _, err := conn.Write(out); err != nil {
					return
				}
			}
		})
	}
}

// answer consumes the request in in, once it is whole, and appends the response to out.
func (u *upstream) answer(in, out []byte) (rest, response []byte) {
	head, body, whole := splitHTTP(in)
	if !whole {
		return in, out
	}
	target, _, _ := bytes.Cut(head, []byte(" HTTP/1."))
	switch {
	case bytes.HasSuffix(target, []byte("/echo")):
		out = append(out, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: "...)
		out = append(strconv.AppendInt(out, int64(len(body)), 10), "\r\n\r\n"...)
		out = append(out, body...)
	case bytes.HasSuffix(target, []byte("/stream")):
		out = append(out, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\na\r\n"+streamEvent+"\r\n"...)
	case bytes.HasSuffix(target, []byte("/flaky")) && u.down.Load():
		out = append(out, "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\ndown"...)
	case bytes.HasSuffix(target, []byte("/busy")):
		out = append(out, "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 900\r\nContent-Length: 4\r\n\r\nbusy"...)
	default:
		u.delivered.Add(1)
		out = append(out, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"...)
	}
	return in[:0], out
}

// streamEvent is all that /stream sends, as one chunk of ten bytes. It then stays open.
const streamEvent = "data: hi\n\n"

// selfSigned makes a certificate for loopback and writes it to caFile.
func selfSigned(caFile string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	err = errors.Join(err, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
