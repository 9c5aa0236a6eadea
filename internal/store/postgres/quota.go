package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"relay/internal/job"
)

// explain fills in who holds the room, and logs the refusal. Refusals that come
// together share one query, so that a flood of them costs the database little.
func (s *Store) explain(ctx context.Context, e *job.QuotaError) error {
	if e.Limit != job.DedupKeys {
		if err := s.refusals.do(ctx, e, 0); err != nil {
			return err
		}
	}
	s.quotaLog.Report(s.opts.Logger, e, s.largestTenant)
	return nil
}

const (
	// The columns of a job.Footprint, over backlog_parts.
	holdingColumns = `coalesce(sum(bytes - dead_bytes - kept_bytes), 0)::bigint,
		coalesce(sum(dead_bytes), 0)::bigint, coalesce(sum(kept_bytes), 0)::bigint`

	usageQuery = `
		SELECT every.*, of_route.*, of_tenant.*, (SELECT coalesce(sum(bytes), 0)::bigint FROM totals WHERE status = 'endpoint'),
			coalesce((SELECT route FROM route_parts GROUP BY route ORDER BY sum(bytes) DESC LIMIT 1), '')
		FROM unnest($1::text[], $2::bytea[]) WITH ORDINALITY h (route, tenant, ordinal), (SELECT ` + holdingColumns + ` FROM route_parts) every,
			LATERAL (SELECT ` + holdingColumns + ` FROM route_parts WHERE route = h.route) of_route,
			LATERAL (SELECT ` + holdingColumns + ` FROM backlog_parts WHERE route = h.route AND tenant = h.tenant) of_tenant
		ORDER BY ordinal`

	largestQuery = `SELECT route, tenant, ` + holdingColumns + ` FROM backlog_parts WHERE $1 IN ('', route)
		GROUP BY route, tenant ORDER BY sum(bytes) DESC LIMIT 1`
)

func (s *Store) explainAll(batch []*job.QuotaError) error {
	routes, tenants := make([]string, len(batch)), make([][]byte, len(batch))
	for i, e := range batch {
		routes[i], tenants[i] = asText(e.For.Route), []byte(e.For.Tenant)
	}
	next := 0
	return s.each(s.life, s.work, "read the totals", func(r pgx.CollectableRow) error {
		u := &batch[next].Usage
		next++
		return r.Scan(&u.All.Waiting, &u.All.Dead, &u.All.Kept, &u.OfRoute.Waiting, &u.OfRoute.Dead, &u.OfRoute.Kept,
			&u.OfTenant.Waiting, &u.OfTenant.Dead, &u.OfTenant.Kept, &u.Endpoints, &u.LargestRoute)
	}, usageQuery, routes, tenants)
}

// largestTenant returns zeros if it fails. That is logged, and so is the refusal, without a name.
func (s *Store) largestTenant(route string) (h job.RouteTenant, held job.Footprint) {
	var tenant []byte
	_ = s.each(s.life, s.work, "find the largest holder", func(r pgx.CollectableRow) error {
		return r.Scan(&h.Route, &tenant, &held.Waiting, &held.Dead, &held.Kept)
	}, largestQuery, asText(route))
	h.Tenant = string(tenant)
	return h, held
}
