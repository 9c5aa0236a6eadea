// Package server puts relay's parts together and runs them: start-up, reload
// and the order of shutdown.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/VictoriaMetrics/metrics"
	"github.com/fasthttp/router"
	"github.com/valyala/fasthttp"

	"relay/admin"
	"relay/internal/config"
	"relay/internal/deliver"
	"relay/internal/httpd"
	"relay/internal/httpd/auth"
	"relay/internal/intake/inbound"
	"relay/internal/observe/audit"
	"relay/internal/routing"
	"relay/internal/schedule"
	"relay/proxy"
)

// Options say how to run relay.
type Options struct {
	ConfigPath string
	Version    string
	Logger     *slog.Logger
	Metrics    *metrics.Set // holds the caller's own metrics, if it has any
	// Configured, if set, is told of the configuration at the start and after each reload.
	Configured func(*config.Config)
	// Ready, if set, is called with the ports' addresses once recovery is over.
	Ready func(serverAddr, adminAddr string)
	// InboundReady, if set, is called before Ready with the address of the inbound port, if there is one.
	InboundReady func(addr string)
}

type server struct {
	Options
	started *config.Config // as it was at start; routes.Config is the one in force
	health  admin.Health
	ports   *ports

	routes     *routing.Table
	guard      *auth.Guard
	proxy      *proxy.Proxy
	dispatcher *deliver.Dispatcher
	schedules  *schedule.Runner

	reloadMu sync.Mutex
	watch    *watch
}

// Run serves until ctx ends, and then shuts down gracefully. It reloads on SIGHUP.
// A fault of the database that no wait can mend shuts it down too, and is then its error.
func Run(ctx context.Context, o Options) error {
	// Caught from first to last, since an uncaught SIGHUP ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	defer paceGC()()

	sources := config.Sources{}
	cfg, err := load(sources, o.ConfigPath)
	if err != nil {
		return err
	}
	o.Metrics = cmp.Or(o.Metrics, metrics.NewSet())
	s := &server{Options: o, started: cfg, watch: newWatch(sources, cfg)}
	s.tellConfigured(cfg)
	s.announce()

	if s.ports, err = s.openPorts(); err != nil {
		return err
	}
	s.serveStarting()
	s.routes = routing.NewTable(cfg, o.Metrics, o.Version)
	s.routes.Logger = o.Logger
	s.guard = auth.New(cfg)
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = s.runBounded(running, func() error { return s.serve(running, fail, hangups) })
	if ctx.Err() != nil {
		return err
	}
	return cmp.Or(context.Cause(running), err)
}

// serve opens storage, and uses it until ctx ends.
func (s *server) serve(ctx context.Context, fail func(error), hangups <-chan os.Signal) error {
	storage, err := openStorage(ctx, fail, s.Version, s.routes, s.guard, s.Metrics, s.Logger)
	if err != nil {
		s.ports.close()
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	s.start(storage)

	reload := func(actor string) {
		if _, err := s.reload(); err == nil { // it logs the outcome
			storage.audit.Record(audit.Entry{Actor: actor, Action: "reload"})
		}
	}
	for ctx.Err() == nil {
		select {
		case <-hangups:
			reload("SIGHUP")
		case <-s.watch.ticker.C:
			if s.watch.hasChanged() {
				reload("watch_config")
			}
		case <-ctx.Done():
		}
	}
	s.shutDown()
	if err := storage.close(); err != nil {
		return err
	}
	s.Logger.Info("stopped")
	return nil
}

func (s *server) announce() {
	s.Logger.Info("starting", "version", s.Version, "config", s.ConfigPath, "routes", len(s.started.Routes))
	if s.started.Admin.Password == "" {
		s.Logger.Warn("Dev Mode: callers on this machine need no key, even for the admin API; set RELAY_ADMIN_PASSWORD to turn it off")
	}
	s.warnOf(s.started)
}

func (s *server) tellConfigured(cfg *config.Config) {
	if s.Configured != nil {
		s.Configured(cfg)
	}
}

// warnOf points out what is valid but probably not meant, such as a file that serves nobody.
func (s *server) warnOf(cfg *config.Config) {
	for _, warning := range cfg.Warnings() {
		s.Logger.Warn(warning)
	}
	if len(cfg.Routes) == 0 {
		s.Logger.Warn("there are no routes, so every call and job will be refused; add a [routes.NAME] table with a url")
	} else if cfg.Admin.Password != "" && len(cfg.APIKeys) == 0 {
		s.Logger.Warn("there are no API keys, so every call and job will be refused; make one with `relay keygen NAME`")
	}
}

// start begins to deliver and hands the ports their real handlers.
func (s *server) start(storage *storage) {
	s.routes.IsPaused, s.schedules = storage.store.IsPaused, storage.schedules
	s.dispatcher = deliver.Start(deliver.Options{
		Routes: s.routes, Store: storage.store, Acceptor: storage.acceptor, Endpoints: storage.endpoints, Audit: storage.audit, Governor: storage.governor, IsRemote: s.routes.Config().Storage.PostgresURL != "", Logger: s.Logger,
	})
	shown := storage.acceptor.Spool.Over(storage.store)
	s.proxy = proxy.New(proxy.Options{
		Routes: s.routes, Store: shown, Acceptor: storage.acceptor, History: storage.history, Guard: s.guard, Logger: s.Logger,
	})
	api := admin.New(admin.Options{
		Routes: s.routes, Store: shown, Spool: storage.acceptor.Spool, History: storage.history, Fleet: storage.fleet,
		Endpoints: storage.endpoints, Schedules: storage.schedules,
		Acceptor: storage.acceptor, Audit: storage.audit, Guard: s.guard, Metrics: s.Metrics, Logger: s.Logger, Reload: s.reload, Version: s.Version,
		Unmigrated: storage.unmigrated,
	})

	serverRouter, adminRouter := s.newRouter(), s.newRouter()
	s.proxy.Register(serverRouter)
	s.proxy.RegisterShared(adminRouter)
	api.Register(adminRouter)
	if s.started.Admin.AlsoOnServerPort {
		api.Register(serverRouter)
	}
	api.RegisterEndpoints(serverRouter)
	api.RegisterEndpoints(adminRouter)

	s.health.SetReady(true) // it shows only with the new handlers: see serveStarting
	s.ports.server.serve(serverRouter.Handler)
	for name, p := range s.ports.routes {
		p.serve(s.proxy.RouteHandler(name))
	}
	if s.ports.inbound != nil {
		r := s.newRouter()
		inbound.New(inbound.Options{
			Routes: s.routes, Acceptor: storage.acceptor, Logger: s.Logger,
		}).Register(r)
		s.ports.inbound.serve(r.Handler)
	}
	s.ports.admin.serve(adminRouter.Handler) // last, since its /readyz speaks for all the ports
	s.Logger.Info("ready")
	if s.InboundReady != nil && s.ports.inbound != nil {
		s.InboundReady(s.ports.inbound.addr())
	}
	if s.Ready != nil {
		s.Ready(s.ports.server.addr(), s.ports.admin.addr())
	}
}

func (s *server) newRouter() *router.Router {
	r := httpd.NewRouter()
	s.health.Register(r)
	return r
}

// serveStarting answers for health during recovery, so that a liveness probe passes
// however long that takes, and refuses all else. systemd's sockets hold their callers instead.
func (s *server) serveStarting() {
	r := httpd.NewRouter()
	new(admin.Health).Register(r) // never ready
	r.NotFound = refuseStarting
	for _, p := range s.ports.all {
		switch {
		case p.fromSystemd:
		case p == s.ports.server, p == s.ports.admin, p == s.ports.inbound:
			p.serve(r.Handler)
		default:
			p.serve(refuseStarting) // on a route's port, every path is the upstream's
		}
	}
}

func refuseStarting(ctx *fasthttp.RequestCtx) {
	httpd.Fail(ctx, fasthttp.StatusServiceUnavailable, "starting", "relay is still opening its storage; retry when /readyz answers 200")
}
