// Package demo runs the real relay in a temporary folder, beside an upstream
// that fails on purpose, and shows what relay does about it. All that it
// prints of a request is what relay's API answered.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"relay/internal/api"
	"relay/internal/app/server"
)

//go:embed relay.toml
var configFormat string

// Run plays the demo until ctx ends, and leaves nothing behind.
func Run(ctx context.Context, out io.Writer, version string) error {
	if err := prepareEnvironment(out); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "relay-demo-")
	if err != nil {
		return fmt.Errorf("make the demo's folder: %w", err)
	}
	defer os.RemoveAll(dir)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("start the demo's upstream: %w", err)
	}
	upstream := &http.Server{Handler: newUpstream(), ReadHeaderTimeout: 10 * time.Second}
	go upstream.Serve(listener) //nolint:errcheck // it ends with the Close below; an earlier failure shows as failed attempts
	defer upstream.Close()

	configPath := filepath.Join(dir, "relay.toml")
	if err := os.WriteFile(configPath, fmt.Appendf(nil, configFormat, listener.Addr(), webhookAttempts, stripeSecret), 0o600); err != nil {
		return fmt.Errorf("write the demo's configuration: %w", err)
	}
	fmt.Fprintf(out, "relay %s demo: the real relay, and an upstream that fails on purpose.\nIts files are in %s until you stop it.\n\n", version, dir)

	err = serve(ctx, out, configPath, "http://"+listener.Addr().String(), version)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%w\nAnother program has that port. Stop it, or give the demo other ports:\n"+
			"  RELAY_LISTEN=127.0.0.1:9080 RELAY_ADMIN_LISTEN=127.0.0.1:9081 relay demo", err)
	case err != nil:
		return err
	}
	fmt.Fprintln(out, "\nStopped.")
	return nil
}

// serve runs relay and the demo's client side by side, until either fails or ctx ends.
func serve(ctx context.Context, out io.Writer, configPath, upstreamURL, version string) error {
	group, ctx := errgroup.WithContext(ctx)
	ready := make(chan string, 1)
	var inboundAddr string
	group.Go(func() error {
		return server.Run(ctx, server.Options{
			ConfigPath: configPath,
			Version:    version,
			// Warnings of dead jobs, which are the point here, would crowd out the tour.
			Logger:       slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
			InboundReady: func(addr string) { inboundAddr = addr },
			Ready:        func(serverAddr, _ string) { ready <- serverAddr },
		})
	})
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case addr := <-ready:
			return play(ctx, out, addr, inboundAddr, upstreamURL)
		}
	})
	return group.Wait()
}

func play(ctx context.Context, out io.Writer, addr, inboundAddr, upstreamURL string) error {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return fmt.Errorf("read relay's address: %w", err)
	}
	transport := &http.Transport{ResponseHeaderTimeout: 30 * time.Second}
	defer transport.CloseIdleConnections()
	relay := &client{
		app:     api.Client{Server: addr, Base: "http://localhost:" + port, Transport: transport},
		inbound: api.Client{Server: inboundAddr, Base: "http://" + inboundAddr, Transport: transport},
	}
	if err := tour(ctx, out, relay, upstreamURL); err != nil && ctx.Err() == nil {
		return fmt.Errorf("demo: %w", err)
	}
	sendTraffic(ctx, relay)
	return nil
}

// prepareEnvironment keeps the demo out of a real data folder, and sees to it
// that the commands it prints work: they need Dev Mode and a port on localhost.
func prepareEnvironment(out io.Writer) error {
	if addr := os.Getenv("RELAY_LISTEN"); addr != "" && !answersOnLocalhost(addr) {
		return fmt.Errorf("RELAY_LISTEN is %q, but the demo needs a TCP port on localhost, such as 127.0.0.1:9080", addr)
	}
	for _, name := range []string{"RELAY_DATA_DIR", "RELAY_ADMIN_PASSWORD", "RELAY_INBOUND_LISTEN"} {
		if os.Getenv(name) == "" {
			continue
		}
		fmt.Fprintf(out, "The demo ignores %s.\n", name)
		if err := os.Unsetenv(name); err != nil {
			return fmt.Errorf("unset %s: %w", name, err)
		}
	}
	return nil
}

func answersOnLocalhost(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(host) // a name gives the zero Addr, which matches nothing below
	return host == "" || host == "localhost" || host == "127.0.0.1" || ip == netip.IPv6Loopback() || ip.IsUnspecified()
}
