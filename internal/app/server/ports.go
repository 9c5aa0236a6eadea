package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/VictoriaMetrics/metrics"
	"github.com/coreos/go-systemd/v22/activation"
	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"relay/internal/config"
	"relay/internal/httpd"
)

const (
	// replyGrace is how long the replies in flight have once nothing more is waited for.
	replyGrace = time.Second

	adminConnections   = 512
	inboundConnections = 1024
)

// ports are all of relay's listeners.
type ports struct {
	server, admin *port
	inbound       *port // nil if relay takes no webhooks
	routes        map[string]*port
	all           []*port

	config      atomic.Pointer[config.Config]
	descriptors int // how many the process may have open
	metrics     *metrics.Set
}

// openPorts opens every port, or none. It uses the socket that systemd passed under a
// port's name, and otherwise listens on the configured address. None serves yet.
func (s *server) openPorts() (*ports, error) {
	var files syscall.Rlimit // Go has raised the soft limit to the hard one
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	cfg := s.started
	passed, err := activation.ListenersWithNames()
	ps := &ports{routes: map[string]*port{}, descriptors: int(min(files.Cur, math.MaxInt32)), metrics: s.Metrics}
	open := func(name, env, addr string, logged ...any) *port {
		if err != nil || addr == "" && passed[name] == nil {
			return nil
		}
		p := &port{log: s.Logger.With(logged...)}
		p.server = httpd.NewServer(func(ctx *fasthttp.RequestCtx) { (*p.handler.Load())(ctx) }, p.log)
		p.server.Refused = (&refusals{ports: ps, port: p}).note
		if err = p.listen(addr, passed[name]); err != nil {
			err = fmt.Errorf("open %s.listen%s: %w; free that address, or choose another", name, env, err)
		}
		delete(passed, name)
		ps.all = append(ps.all, p)
		return p
	}
	ps.server = open("server", " (RELAY_LISTEN)", cfg.Server.Listen, "port", "server")
	ps.admin = open("admin", " (RELAY_ADMIN_LISTEN)", cfg.Admin.Listen, "port", "admin")
	ps.inbound = open("inbound", " (RELAY_INBOUND_LISTEN)", cfg.Inbound.Listen, "port", "inbound")
	if ps.inbound != nil {
		ps.inbound.server.MakePublic()
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Routes)) {
		if p := open("routes."+name, "", cfg.Routes[name].Listen, "port", "route", "route", name); p != nil {
			ps.routes[name], p.route = p, name
		}
	}
	if err == nil && len(passed) > 0 {
		err = fmt.Errorf("systemd passed the sockets %q; set each one's FileDescriptorName to server, admin, inbound or routes.NAME",
			slices.Sorted(maps.Keys(passed)))
	}
	if err != nil {
		ps.close()
		return nil, err
	}
	ps.configure(cfg)
	return ps, nil
}

// configure gives each port its bound on connections, and the certificate for its next handshakes.
//
// Each port has a share of the descriptors that no other can take. More than half
// are left to storage and to attempts, of which each sync call makes one.
func (ps *ports) configure(cfg *config.Config) {
	ps.config.Store(cfg)
	for _, p := range ps.all {
		certificate, limit, share := cfg.Server.TLS, cfg.Server.MaxConnections, ps.descriptors/4/(1+len(ps.routes))
		switch p {
		case ps.admin:
			certificate, limit, share = cfg.Admin.TLS, adminConnections, ps.descriptors/16
		case ps.inbound:
			certificate, limit, share = cfg.Inbound.TLS, inboundConnections, ps.descriptors/8
		}
		if share < limit {
			limit = max(1, share)
			p.log.Info("the limit on open files bounds this port's connections; `ulimit -n` raises it",
				"open_files", ps.descriptors, "max_connections", limit)
		}
		p.server.SetMaxConnections(limit)
		p.certificate.Store(certificate)
	}
}

// intake returns the ports that take calls and jobs, which is all but the admin's.
func (ps *ports) intake() []*port {
	return slices.DeleteFunc(slices.Clone(ps.all), func(p *port) bool { return p == ps.admin })
}

// close closes every port that is still open.
func (ps *ports) close() { closePorts(ps.all, replyGrace) }

// closePorts closes the ports, and waits this long for their requests.
func closePorts(ports []*port, wait time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	var closing sync.WaitGroup
	for _, p := range ports {
		closing.Go(func() { p.close(ctx) })
	}
	closing.Wait()
}

// port is one of relay's addresses. Its handler changes when recovery is over.
type port struct {
	listeners []*httpd.Listener // systemd may pass several, such as one for IPv4 and one for IPv6
	// fromSystemd says that the sockets outlive the process. While nothing accepts
	// on them, the kernel holds new callers for the next relay.
	fromSystemd bool

	route       string // the one that it serves, if it is a route's own
	server      *httpd.Server
	handler     atomic.Pointer[fasthttp.RequestHandler]
	certificate atomic.Pointer[tls.Certificate] // nil for plain HTTP
	serving     sync.WaitGroup
	log         *slog.Logger
}

func (p *port) listen(addr string, passed []net.Listener) error {
	for _, ln := range passed {
		p.listeners, p.fromSystemd = append(p.listeners, httpd.Adopt(ln)), true
	}
	if !p.fromSystemd {
		ln, err := httpd.Listen(addr)
		if err != nil {
			return err
		}
		p.listeners = append(p.listeners, ln)
	}
	for _, ln := range p.listeners {
		p.log.Info("listening", "addr", addressOf(ln), "from_systemd", p.fromSystemd)
	}
	return nil
}

// serve makes h the port's handler. The first call starts to accept connections.
func (p *port) serve(h fasthttp.RequestHandler) {
	if p.handler.Swap(&h) != nil {
		return
	}
	for _, ln := range p.listeners {
		if p.certificate.Load() != nil {
			ln.TLS = &tls.Config{
				GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.certificate.Load(), nil },
				MinVersion:     tls.VersionTLS12,
				NextProtos:     []string{"http/1.1"},
			}
		}
		retrying := &retryingListener{Listener: ln, log: p.log, logging: rate.Sometimes{Interval: 10 * time.Second}}
		p.serving.Go(func() { _ = p.server.Serve(retrying) }) // Accept fails only once the port is closed
	}
}

// endKeepAlive makes each reply from now on tell its client to use a new connection.
func (p *port) endKeepAlive() {
	h := *p.handler.Load()
	p.serve(func(ctx *fasthttp.RequestCtx) {
		h(ctx)
		ctx.SetConnectionClose()
	})
}

// addr returns the address as the configuration would give it, with port 0 resolved.
func (p *port) addr() string { return addressOf(p.listeners[0]) }

func addressOf(ln net.Listener) string {
	if addr := ln.Addr(); addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return ln.Addr().String()
}

// close stops listening, and waits for the requests in flight until ctx ends.
func (p *port) close(ctx context.Context) {
	// Serve has to end first: a Shutdown that overtook its start would do nothing.
	for _, ln := range p.listeners {
		_ = ln.Close()
	}
	p.serving.Wait()
	_ = p.server.ShutdownWithContext(ctx) // ctx's error, or that the listener is closed already
}

// retryingListener waits out the errors of Accept. fasthttp would stop serving for
// good at the first, though running out of file descriptors passes.
type retryingListener struct {
	net.Listener
	log     *slog.Logger
	logging rate.Sometimes
}

func (l *retryingListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return c, err
		}
		l.logging.Do(func() { l.log.Error("cannot accept a connection; trying again", "error", err) })
		time.Sleep(20 * time.Millisecond)
	}
}
