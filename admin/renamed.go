package admin

import (
	"relay/internal/api"
	"relay/internal/job"
)

// The end-to-end tests still use these names.
type (
	Page         = api.Page[job.Record]
	Group        = api.Group
	Tenant       = api.Tenant
	Route        = api.Route
	Stats        = api.Stats
	StatsHistory = api.StatsHistory
)
