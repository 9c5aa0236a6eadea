// Package routing holds the routes in force.
package routing

import "relay/internal/upstream"

type (
	// Route is a route in force.
	Route = upstream.Route
	// Table holds them.
	Table = upstream.Table
)

// NewTable returns the table for a configuration.
var NewTable = upstream.NewTable
