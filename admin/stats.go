package admin

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
	"relay/internal/observe/stats"
)

// Stats is the reply to GET /api/v1/stats. Its counts are this process's since
// it started.
type Stats struct {
	Version         string    `json:"version"`
	Time            time.Time `json:"time"`
	StorageWritable bool      `json:"storage_writable"`
	stats.Counts
	AckSeconds stats.Buckets `json:"ack_seconds"`
}

func (a *Admin) stats(_ context.Context, c *fasthttp.RequestCtx) error {
	counters, routes := a.opts.Routes.Counters, callerOf(c).AdminRoutes
	ack := counters.Ack.Read()
	if routes != "" {
		clear(ack.Counts) // they are those of all routes together
	}
	return reply(c, Stats{
		Version: a.opts.Version, Time: time.Now().UTC().Truncate(time.Millisecond),
		StorageWritable: a.opts.Metrics.GetOrCreateGauge("relay_storage_writable", nil).Get() == 1, // the store's
		Counts:          counters.Total(routes), AckSeconds: ack,
	})
}

// StatsHistory is the reply to GET /api/v1/stats/history.
type StatsHistory struct {
	StepMs int64         `json:"step_ms"`
	Points []stats.Point `json:"points"`
}

func (a *Admin) statsHistory(ctx context.Context, c *fasthttp.RequestCtx) error {
	var route string
	var since time.Time
	err := readQuery(c, nil, options{
		"route": func(value string) error { route = value; return nil },
		"since": func(value string) (err error) { since, err = parseTime("since", value); return err },
	})
	if err != nil {
		return err
	}
	if err := a.checkRoute(ctx, route); err != nil {
		return err
	}
	routes := callerOf(ctx).AdminRoutes
	if route != "" {
		routes = job.OnlyRoutes([]string{route})
	}
	return reply(c, StatsHistory{stats.Step.Milliseconds(), a.opts.StatsHistory.Points(routes, since)})
}
