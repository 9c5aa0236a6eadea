package intake

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/config"
	"relay/internal/httpd"
	"relay/internal/job"
)

// Build finishes a job that an app has committed to the outbox, and reports whether this
// relay has its route. j comes with its id, route, method, path and body. The store
// then takes the job in the transaction that deletes its row.
//
// It is too late to refuse the job. So its controls are judged as of its id's time,
// and one that cannot be used sends the job to the DLQ, with the cause. An error is
// the store's, and no fault of the job.
func (a *Acceptor) Build(ctx context.Context, j *job.Job, headers map[string]string) (hasRoute bool, err error) {
	method, path := j.Method, j.Path
	j.Mode, j.Method, j.Path = job.Async, fasthttp.MethodPost, ""
	d := NewDraft(j, j.ID.Time())
	d.dropsUnknown = true // relay.send refuses them, but once did not, and its row may have waited since
	err = d.setUnparsedTarget(method, path)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		err = cmp.Or(err, d.addUnparsedField([]byte(name), []byte(headers[name])))
	}
	d.endFields()
	d.defaultUserAgent(a.Routes.UserAgent())

	route, hasRoute := a.Routes.Config().Routes[j.Route]
	if !hasRoute {
		route = &config.Route{Name: j.Route, DedupWindow: config.DefaultDedupWindow}
		if d.endpoint != "" {
			route.Endpoints = new(config.Endpoints)
		}
	}
	now, window := time.Now(), route.DedupWindow
	err = cmp.Or(err, a.address(ctx, route, &d))
	if fault, isBad := errors.AsType[*httpd.Error](err); isBad {
		j.DeadAt, j.DeathCause = now, job.Clip("relay.send was given what relay cannot send: "+fault.Message, job.MaxErrorBytes)
		window = 0 // a corrected job may use the key
	} else if err != nil {
		return hasRoute, err
	}
	d.Finish(route, now, window)
	return hasRoute, nil
}
