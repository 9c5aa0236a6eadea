package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

const dialTimeout = 5 * time.Second

// client calls the admin port that the command line names.
type client struct {
	api.Client
	// localTLS is set if the server is the local relay, and speaks TLS.
	localTLS *tls.Config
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
	c := &client{Client: api.Client{
		Server: server, Base: base, Transport: transport,
		Key: cmp.Or(flagText(cmd, "key"), os.Getenv("RELAY_API_KEY")), Password: os.Getenv("RELAY_ADMIN_PASSWORD"),
	}}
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

// report makes a call and shows its reply: under --json as it came, and otherwise by forPeople.
func report[T any](cmd *cobra.Command, c *client, r api.Request, forPeople func(io.Writer, T)) error {
	var reply T
	raw, err := c.Call(cmd.Context(), r, &reply)
	if err != nil {
		return err
	}
	return show(cmd, raw, func(w io.Writer) { forPeople(w, reply) })
}
