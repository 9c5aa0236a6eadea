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

// adminPort is where a relay has its admin port.
type adminPort struct {
	listen   string // host:port or unix:PATH
	certFile string // empty unless it speaks TLS
}

// localAdmin returns the admin port of a relay that was started with this
// process's environment and folder.
func localAdmin() adminPort {
	port := configuredAdmin(defaultConfigPath())
	port.listen = cmp.Or(os.Getenv("RELAY_ADMIN_LISTEN"), port.listen, defaultAdminListen)
	// Go's listener on any wildcard takes IPv4, and a container may have no ::1.
	if host, number, err := net.SplitHostPort(port.listen); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		port.listen = net.JoinHostPort("127.0.0.1", number)
	}
	return port
}

// configuredAdmin returns what the file says of the admin port. An operator's shell
// rarely has the secrets that the whole file needs, and a liveness probe must
// not fail over a mistake in a route, so it reads those keys alone.
func configuredAdmin(path string) adminPort {
	var file struct {
		Admin struct {
			Listen string
			TLS    struct {
				CertFile string `toml:"cert_file"`
			}
		}
	}
	text, _ := os.ReadFile(path) // without a file, the defaults apply
	_ = toml.Unmarshal(text, &file)
	besideFile := func(name string) string {
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(filepath.Dir(path), name)
	}
	port := adminPort{os.ExpandEnv(file.Admin.Listen), besideFile(os.ExpandEnv(file.Admin.TLS.CertFile))}
	if cfg, err := config.Load(path); err == nil {
		port.listen = cfg.Admin.Listen
	} else if socket, ok := strings.CutPrefix(port.listen, "unix:"); ok {
		port.listen = "unix:" + besideFile(socket)
	}
	return port
}

// parseServer turns a URL, host:port or unix:PATH into the base of the API's
// URLs, and the socket to dial if there is one. scheme is for the forms that name none.
func parseServer(server, scheme string) (base, socket string, err error) {
	if path, ok := strings.CutPrefix(server, "unix:"); ok && path != "" {
		return scheme + "://localhost", path, nil
	}
	if !strings.Contains(server, "://") {
		server = scheme + "://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", "", usagef("the server must be a URL such as http://%s, with no credentials or query, or unix:PATH", defaultAdminListen)
	}
	return strings.TrimRight(u.String(), "/"), "", nil
}
