package admin

import (
	"context"

	"github.com/valyala/fasthttp"

	"relay/internal/httpd/auth"
	"relay/internal/job"
	"relay/internal/observe/audit"
)

// maxAuditedIDs is how many ids of a selection an entry lists.
const maxAuditedIDs = 20

// audit records an action of the caller's. selection says what it applied to, and
// must hold no payload or secret.
func (a *Admin) audit(c *fasthttp.RequestCtx, action, route string, count int, selection object) {
	a.opts.Audit.Record(auditEntry(c, action, route, count, selection))
}

func auditEntry(c *fasthttp.RequestCtx, action, route string, count int, selection object) audit.Entry {
	return audit.Entry{Actor: callerOf(c).Actor, Address: auth.Address(c), Action: action, Route: route, Count: count, Selection: selection}
}

// describe returns a selection as the audit shows it. The filters that may hold a
// person's data are named without their values.
func describe(s job.Selection) object {
	shown := object{}
	put := func(name string, given bool, value any) {
		if given {
			shown[name] = value
		}
	}
	put("status", s.Status != "", s.Status)
	put("status_code", s.StatusCode != nil, s.StatusCode)
	put("since", !s.Since.IsZero(), s.Since)
	put("until", !s.Until.IsZero(), s.Until)
	put("dead_since", !s.DeadSince.IsZero(), s.DeadSince)
	put("dead_until", !s.DeadUntil.IsZero(), s.DeadUntil)
	put("endpoint", s.Endpoint != "", s.Endpoint)
	put("trace_id", s.TraceID != "", s.TraceID)
	put("had_failure", s.HadFailure || s.NoFailure, s.HadFailure)
	put("tenant", s.NoTenant, "")
	put("limit", s.Limit > 0, s.Limit)
	put("ids", s.IDs != nil, s.IDs[:min(len(s.IDs), maxAuditedIDs)])
	put("more_ids", len(s.IDs) > maxAuditedIDs, len(s.IDs)-maxAuditedIDs)
	for name, value := range map[string]string{"q": s.Q, "text": s.Text, "key": s.Key, "tenant": s.Tenant} {
		put(name, value != "", job.Masked)
	}
	return shown
}

// describeReplay is describe, with the parts of the jobs that were edited.
func describeReplay(s job.Selection, edit job.Edit) object {
	shown := describe(s)
	if edit.Body != nil {
		shown["body_edited"] = true
	}
	if len(edit.Headers)+len(edit.Repeated) > 0 {
		shown["headers_edited"] = true
	}
	return shown
}

func (a *Admin) listAudit(ctx context.Context, c *fasthttp.RequestCtx) error {
	wanted := job.Page{Limit: defaultPageSize}
	if err := readQuery(c, nil, pageOptions(&wanted)); err != nil {
		return err
	}
	page, err := a.opts.Audit.List(ctx, wanted)
	if err != nil {
		return err
	}
	return reply(c, page)
}

func (a *Admin) login(c *fasthttp.RequestCtx) {
	actor, signedIn := a.opts.Guard.Login(c)
	if actor == "" {
		return
	}
	entry := audit.Entry{Actor: actor, Address: auth.Address(c), Action: audit.LoginFailed}
	if signedIn {
		entry.Action = audit.Login
	}
	a.opts.Audit.Record(entry)
}
