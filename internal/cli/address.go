package cli

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"relay/internal/config"
)

const defaultAdminListen = "127.0.0.1:8081"

// localAdmin returns where a relay that was started with this process's
// environment and folder has its admin port: host:port or unix:PATH.
func localAdmin() string {
	listen := os.Getenv("RELAY_ADMIN_LISTEN")
	if listen == "" {
		listen = cmp.Or(configuredAdmin(defaultConfigPath()), defaultAdminListen)
	}
	// Go's listener on any wildcard takes IPv4, and a container may have no ::1.
	if host, port, err := net.SplitHostPort(listen); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listen
}

// configuredAdmin returns the file's admin.listen, or "". An operator's shell
// rarely has the secrets that the whole file needs, and a liveness probe must
// not fail over a mistake in a route, so it falls back on that one key.
func configuredAdmin(path string) string {
	if cfg, err := config.Load(path); err == nil {
		return cfg.Admin.Listen
	}
	var file struct{ Admin struct{ Listen string } }
	if _, err := toml.DecodeFile(path, &file); err != nil {
		return ""
	}
	listen := os.ExpandEnv(file.Admin.Listen)
	if socket, ok := strings.CutPrefix(listen, "unix:"); ok && !filepath.IsAbs(socket) {
		return "unix:" + filepath.Join(filepath.Dir(path), socket)
	}
	return listen
}

// parseServer turns a URL, host:port or unix:PATH into the base of the API's
// URLs, and the socket to dial if there is one.
func parseServer(server string) (base, socket string, err error) {
	if path, ok := strings.CutPrefix(server, "unix:"); ok && path != "" {
		return "http://localhost", path, nil
	}
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", "", usagef("the server must be a URL such as http://%s, with no credentials or query, or unix:PATH", defaultAdminListen)
	}
	return strings.TrimRight(u.String(), "/"), "", nil
}
