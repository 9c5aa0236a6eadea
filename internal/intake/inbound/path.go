package inbound

import (
	"strings"

	"relay/internal/config"
)

// RouteIn reports whether path is that of a webhook, and returns its route if there is one.
//
// The URL was typed into a vendor's form, and a vendor follows no redirect. So slips
// that leave no doubt are passed over: capitals, "webhooks", and a slash, a space or a
// full stop at the end. path comes from fasthttp, which has merged doubled slashes.
func RouteIn(cfg *config.Config, path string) (route string, isWebhook bool) {
	path = strings.TrimRight(path, "/. \t\r\n")
	slash := strings.LastIndexByte(path, '/')
	prefix, name := path[:slash+1], path[slash+1:]
	if !strings.EqualFold(prefix, "/api/v1/webhook/") && !strings.EqualFold(prefix, "/api/v1/webhooks/") {
		return "", false
	}
	if r := cfg.Routes[name]; r != nil {
		return r.Name, true
	}
	for other := range cfg.Routes {
		if !strings.EqualFold(other, name) {
			continue
		}
		if route != "" {
			return "", true
		}
		route = other
	}
	return route, true
}
