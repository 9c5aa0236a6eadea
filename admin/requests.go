package admin

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

func (a *Admin) listRequests(ctx context.Context, c *fasthttp.RequestCtx) error {
	page := job.Page{Limit: defaultPageSize}
	filter, err := parseQuery(c, &page)
	if err != nil {
		return err
	}
	listing, err := a.requests.List(ctx, filter, page)
	if err != nil {
		return err
	}
	if err := a.explain(ctx, listing.Items); err != nil {
		return err
	}
	return replyPage(c, listing)
}

func replyPage(c *fasthttp.RequestCtx, l job.Listing) error {
	cursor := ""
	if l.More && len(l.Items) > 0 {
		cursor = l.Items[len(l.Items)-1].ID.String()
	}
	return reply(c, object{"items": append([]job.Record{}, l.Items...), "total": l.Total, "next_cursor": cursor})
}

func (a *Admin) getRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	id, err := idInPath(c)
	if err != nil {
		return err
	}
	record, err := a.requests.Get(ctx, id)
	if err != nil {
		return err
	}
	records := []job.Record{record}
	if err := a.explain(ctx, records); err != nil {
		return err
	}
	return reply(c, records[0])
}

func (a *Admin) replayRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	id, err := idInPath(c)
	if err != nil {
		return err
	}
	edit, err := a.readEdit(c)
	if err != nil {
		return err
	}
	count, err := a.opts.Store.Replay(ctx, job.Selection{IDs: []job.ID{id}}, job.Replay{Edit: edit})
	if err != nil {
		return err
	}
	if count == 0 {
		return a.conflict(ctx, id, "not_in_dlq", "only a job in the DLQ can be replayed")
	}
	a.opts.Logger.Info("replayed a dead job", "id", id, "body_edited", edit.Body != nil, "headers_edited", len(edit.Headers))
	return reply(c, object{"status": "requeued", "request_id": id, "attempt_count": 0})
}

func (a *Admin) readEdit(c *fasthttp.RequestCtx) (edit job.Edit, err error) {
	maxBody := a.opts.Routes.Config().Server.MaxBodyBytes
	// In a JSON string, each quote and line break of the body takes two bytes.
	err = readFields(c, 2*maxBody+bodyAllowance, func(name string, value json.RawMessage) error {
		switch name {
		case "body":
			return decodeField(name, value, &edit.Body, "a string")
		case "headers":
			return decodeHeaders(value, &edit)
		}
		return invalid("%.40q is not known here; an edit takes body and headers", name)
	})
	if err == nil && edit.Body != nil && int64(len(*edit.Body)) > maxBody {
		err = refuse(fasthttp.StatusRequestEntityTooLarge, "body_too_large",
			"the edited body has %d bytes and server.max_body_bytes is %d", len(*edit.Body), maxBody)
	}
	return edit, err
}

func decodeHeaders(value json.RawMessage, edit *job.Edit) error {
	const maxHeaderBytes = 32 << 10 // as at intake
	if len(value) > maxHeaderBytes {
		return invalid("headers must be at most %d bytes", maxHeaderBytes)
	}
	var headers map[string]*string // in a plain string a null would be "", which deletes the header
	if err := decodeField("headers", value, &headers, "an object whose values are strings"); err != nil {
		return err
	}
	edit.Headers = make(map[string]string, len(headers))
	for name, text := range headers {
		if text == nil {
			return invalid(`headers: %.80q is null; give it a value, or "" to delete it`, name)
		}
		edit.Headers[name] = *text
	}
	if err := edit.Validate(); err != nil {
		return invalid("%v", err)
	}
	return nil
}

func (a *Admin) cancelRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	id, err := idInPath(c)
	if err != nil {
		return err
	}
	err = a.opts.Store.Cancel(ctx, id)
	if errors.Is(err, job.ErrNotFound) || errors.Is(err, job.ErrNotWaiting) {
		return a.conflict(ctx, id, "not_waiting", "only a queued or retrying job can be cancelled")
	}
	if err != nil {
		return err
	}
	a.opts.Logger.Info("cancelled a job", "id", id)
	return reply(c, object{"status": job.Cancelled, "request_id": id})
}

// conflict says why an action passed a request by: it is unknown, or breaks the rule.
func (a *Admin) conflict(ctx context.Context, id job.ID, code, rule string) error {
	record, err := a.requests.Get(ctx, id)
	if err != nil {
		return err
	}
	return refuse(fasthttp.StatusConflict, code, "request %s has status %s; %s", id, record.Status, rule)
}

func idInPath(c *fasthttp.RequestCtx) (job.ID, error) {
	text, _ := c.UserValue("id").(string)
	id, err := job.ParseID(text)
	if err != nil {
		return id, refuse(fasthttp.StatusNotFound, "unknown_id", "%v", err)
	}
	return id, nil
}
