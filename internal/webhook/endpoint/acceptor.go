package endpoint

import (
	"context"

	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/store"
)

// Acceptor is the part of intake.Acceptor that a sweep uses. That package imports
// this one, to address jobs.
type Acceptor interface {
	Kill(ctx context.Context, c store.Catalog, route *routing.Route, s job.Selection, cause string) (int, error)
	CallBack(ctx context.Context, callbacks ...*job.Job) error
}
