package dlq

import (
	"context"
	"time"

	"relay/internal/config"
	"relay/internal/job"
	"relay/internal/store"
)

// Kill moves the route's selected waiting jobs to the DLQ, with a cause and no
// attempt, and counts them. Each makes the callback that a death does.
func Kill(ctx context.Context, c store.Catalog, route *config.Route, s job.Selection, cause string) (int, error) {
	s.Route = route.Name
	entries, err := Select(ctx, c, s, job.WaitingStatuses()...)
	if err != nil {
		return 0, err
	}
	return holdingBack(ctx, c, entries, func(batch []store.Entry) (int, error) {
		jobs, err := c.Load(ctx, batch)
		if err != nil {
			return 0, err
		}
		deaths := make([]store.Death, len(jobs))
		for i, j := range jobs {
			j.Due, j.DeadAt, j.DeathCause = time.Time{}, time.Now(), cause
			deaths[i] = store.Death{Job: j, Callback: route.Callback(&j.Job, job.Dead)}
		}
		return c.Kill(ctx, deaths)
	})
}
