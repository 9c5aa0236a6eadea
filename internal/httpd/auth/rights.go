package auth

import (
	"fmt"
	"slices"

	"relay/internal/config"
	"relay/internal/job"
)

// Right is what a call needs of its caller. Nobody has the zero Right.
type Right uint8

const (
	// These concern one route.

	Submit          Right = iota + 1 // sync calls, jobs, batches and events
	ReadJob                          // a job's record, by the app's own call
	ReadResponse                     // a kept response, which is not masked
	ReadEndpoints                    // endpoints, without their secrets
	ManageEndpoints                  // endpoints' secrets, and every change to one

	// These are the admin API's. A call keeps to the caller's AdminRoutes.

	View    // requests, routes and counts
	Operate // replay, discard, cancel, erase, pause and resume

	// These concern all routes at once.

	ReadAudit
	Maintain // reload, rekey and backup
)

// Caller is who made a request, and what they may do.
type Caller struct {
	Actor       string       // the key's name, "password" or "dev-mode"
	AdminRoutes job.RouteSet // the routes whose requests and counts exist for it

	routes          []string // that it may use; nil is all
	admin, readOnly bool
}

// These two may do everything.
var (
	passwordCaller = &Caller{Actor: "password", admin: true}
	devModeCaller  = &Caller{Actor: "dev-mode", admin: true}
)

func keyCaller(key config.APIKey) *Caller {
	c := &Caller{Actor: key.Name, routes: key.Routes, admin: key.Admin, readOnly: key.ReadOnly}
	if key.AdminRoutes != nil {
		c.AdminRoutes = job.OnlyRoutes(key.AdminRoutes)
	}
	return c
}

// May reports whether the caller has a right on a route.
func (c *Caller) May(right Right, route string) bool { return c.lacks(right, route) == "" }

// lacks says why the caller does not have a right, or returns "". Rights
// are decided nowhere else.
func (c *Caller) lacks(right Right, route string) string {
	var needs struct{ write, admin, use, thisRoute, allRoutes bool }
	switch right {
	case Submit:
		needs.use, needs.write = true, true
	case ReadJob:
		needs.use, needs.thisRoute = true, true
	case ReadResponse, ManageEndpoints:
		needs.use, needs.thisRoute, needs.write = true, true, true
	case ReadEndpoints:
		needs.use, needs.thisRoute = !c.admin, true
	case View:
		needs.admin = true
	case Operate:
		needs.admin, needs.write = true, true
	case ReadAudit:
		needs.admin, needs.allRoutes = true, true
	case Maintain:
		needs.admin, needs.allRoutes, needs.write = true, true, true
	default:
		return "nobody may make this call"
	}
	var reason string
	switch {
	case needs.admin && !c.admin:
		reason = "is not an admin key; use one that has admin = true in relay.toml"
	case needs.write && c.readOnly:
		reason = "is read-only; use one without read_only = true in relay.toml"
	case needs.use && c.routes != nil && !slices.Contains(c.routes, route):
		reason = "may not use this route; add the route to the key's routes in relay.toml, and reload"
	case needs.thisRoute && !c.AdminRoutes.Has(route):
		reason = "is limited to other routes; add the route to the key's admin_routes in relay.toml, and reload"
	case needs.allRoutes && c.AdminRoutes != "":
		reason = "is limited to some routes, and this call concerns all; use an admin key without admin_routes"
	default:
		return ""
	}
	return fmt.Sprintf("the API key %q %s", c.Actor, reason)
}

// ResponseRoutes returns the routes on which the caller has the right ReadResponse.
func (c *Caller) ResponseRoutes() job.RouteSet {
	if c.routes == nil && !c.readOnly {
		return c.AdminRoutes
	}
	return job.OnlyRoutes(slices.DeleteFunc(slices.Clone(c.routes), func(route string) bool { return c.lacks(ReadResponse, route) != "" }))
}
