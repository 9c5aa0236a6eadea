package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"relay/internal/config"
	"relay/internal/httpd"
)

// lastCall is how long the replies in flight have once nothing more is waited for.
const lastCall = time.Second

// ports are all of relay's listeners.
type ports struct {
	server, admin *port
	routes        map[string]*port
	all           []*port
}

// openPorts listens on every configured address, or on none.
func openPorts(cfg *config.Config, starting fasthttp.RequestHandler, log *slog.Logger) (_ *ports, err error) {
	ps := &ports{routes: map[string]*port{}}
	open := func(key, addr string, h fasthttp.RequestHandler, log *slog.Logger) (p *port) {
		if err != nil {
			return nil
		}
		if p, err = openPort(addr, h, log); err != nil {
			err = fmt.Errorf("open %s: %w; free that address, or choose another", key, err)
			return nil
		}
		ps.all = append(ps.all, p)
		return p
	}
	ps.server = open("server.listen (RELAY_LISTEN)", cfg.Server.Listen, starting, log.With("port", "server"))
	ps.admin = open("admin.listen (RELAY_ADMIN_LISTEN)", cfg.Admin.Listen, starting, log.With("port", "admin"))
	for _, name := range slices.Sorted(maps.Keys(cfg.Routes)) {
		if addr := cfg.Routes[name].Listen; addr != "" {
			ps.routes[name] = open("routes."+name+".listen", addr, refuseStarting, log.With("port", "route", "route", name))
		}
	}
	if err != nil {
		ps.close()
		return nil, err
	}
	return ps, nil
}

// closeIntake closes every port but the admin's, and waits this long for their requests.
func (ps *ports) closeIntake(wait time.Duration) {
	closePorts(append(slices.Collect(maps.Values(ps.routes)), ps.server), wait)
}

// close closes every port that is still open.
func (ps *ports) close() { closePorts(ps.all, lastCall) }

func closePorts(ports []*port, wait time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), wait)
	defer cancel()
	var closing sync.WaitGroup
	for _, p := range ports {
		closing.Go(func() { p.close(ctx) })
	}
	closing.Wait()
}

// port is one listener, whose handler changes when recovery is over.
type port struct {
	net.Listener
	server    *fasthttp.Server
	handler   atomic.Pointer[fasthttp.RequestHandler]
	serving   sync.WaitGroup
	log       *slog.Logger
	acceptLog rate.Sometimes
}

func openPort(addr string, h fasthttp.RequestHandler, log *slog.Logger) (*port, error) {
	ln, err := httpd.Listen(addr)
	if err != nil {
		return nil, err
	}
	p := &port{Listener: ln, log: log, acceptLog: rate.Sometimes{Interval: 10 * time.Second}}
	p.handle(h)
	p.server = httpd.NewServer(func(ctx *fasthttp.RequestCtx) { (*p.handler.Load())(ctx) }, log)
	p.serving.Go(func() { _ = p.server.Serve(p) }) // Accept fails only once the port is closed
	log.Info("listening", "addr", p.addr())
	return p, nil
}

func (p *port) handle(h fasthttp.RequestHandler) { p.handler.Store(&h) }

// addr returns the address as the configuration would give it, with port 0 resolved.
func (p *port) addr() string {
	if addr := p.Addr(); addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return p.Addr().String()
}

// Accept waits out errors. fasthttp would stop serving for good at the first,
// though running out of file descriptors passes.
func (p *port) Accept() (net.Conn, error) {
	for {
		c, err := p.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return c, err
		}
		p.acceptLog.Do(func() { p.log.Error("cannot accept a connection; trying again", "error", err) })
		time.Sleep(20 * time.Millisecond)
	}
}

// close stops listening, and waits for the requests in flight until ctx ends.
func (p *port) close(ctx context.Context) {
	// Serve has to end first: a Shutdown that overtook its start would do nothing.
	_ = p.Close()
	p.serving.Wait()
	_ = p.server.ShutdownWithContext(ctx) // ctx's error, or that the listener is closed already
}
