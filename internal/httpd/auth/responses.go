package auth

import (
	"slices"

	"relay/internal/job"
)

// ResponseRoutes returns the routes on which the caller has the right ReadResponse.
func (c *Caller) ResponseRoutes() job.RouteSet {
	if c.routes == nil && !c.readOnly {
		return c.AdminRoutes
	}
	return job.OnlyRoutes(slices.DeleteFunc(slices.Clone(c.routes), func(route string) bool { return c.lacks(ReadResponse, route) != "" }))
}
