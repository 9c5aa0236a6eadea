package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/valyala/fasthttp"

	"relay/internal/api"
)

func (a *Admin) listTenants(ctx context.Context, c *fasthttp.RequestCtx) error {
	limit := defaultPageSize
	if err := readQuery(c, options{"limit": limitOption(&limit, maxPageSize)}); err != nil {
		return err
	}
	route, err := a.routeInPath(ctx, c)
	if err != nil {
		return err
	}
	backlogs, err := a.opts.Store.Backlogs(ctx, route, nil)
	if err != nil {
		return err
	}
	// A tenant has a backlog for each of its endpoints.
	tenants, indexOf := []api.Tenant{}, map[string]int{}
	for _, b := range backlogs {
		i, seen := indexOf[b.Tenant]
		if !seen {
			i = len(tenants)
			indexOf[b.Tenant] = i
			tenants = append(tenants, api.Tenant{Name: b.Tenant})
		}
		tenants[i].Pending += b.Pending
		tenants[i].Delivering += b.Delivering
		tenants[i].Dead += b.Dead
	}
	slices.SortFunc(tenants, func(a, b api.Tenant) int {
		return cmp.Or(b.Pending-a.Pending, b.Dead-a.Dead, cmp.Compare(a.Name, b.Name))
	})
	return reply(c, object{"items": tenants[:min(limit, len(tenants))], "total": len(tenants)})
}
