package config

import "slices"

// IsOpenToAll reports whether every API key may use the route, so that its name is
// no secret from any caller.
func (c *Config) IsOpenToAll(route string) bool {
	allows := func(routes []string) bool { return routes == nil || slices.Contains(routes, route) }
	return !slices.ContainsFunc(c.APIKeys, func(k APIKey) bool { return !allows(k.Routes) || !allows(k.AdminRoutes) })
}
