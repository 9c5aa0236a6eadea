package intake

import (
	"context"
	"errors"
	"fmt"
	"time"

	"relay/internal/job"
	"relay/internal/observe/audit"
	"relay/internal/routing"
	"relay/internal/store"
)

// vendorReplayInterval keeps whoever has captured a signed event from sending it to the app without end.
const vendorReplayInterval = time.Minute

// Receive accepts the job of a vendor's verified event. A repeat of an event whose
// job is dead replays that job: it is what a vendor's "resend" button is pressed for.
func (a *Acceptor) Receive(ctx context.Context, route *routing.Route, event *[1]*job.Job) (job.Receipt, error) {
	receipts, err := a.Accept(ctx, route, event[:])
	if errors.Is(err, job.ErrQuota) { // its text names tenants, which are not a vendor's to know
		err = fmt.Errorf("%w: there is no room for the event, and relay's log says why; send it again later", job.ErrQuota)
	}
	if err != nil {
		return job.Receipt{}, err
	}
	receipt := receipts[0]
	if !receipt.Duplicate || receipt.Status != job.Dead {
		return receipt, nil
	}
	replayed, err := a.replayForVendor(ctx, receipt.ID)
	if replayed {
		receipt.Status = job.Queued
		a.Audit.Record(audit.Entry{Actor: "vendor", Action: "replay", Route: route.Name, Count: 1, Selection: map[string]any{"ids": []job.ID{receipt.ID}}})
		a.Logger.Info("replayed a dead event that its vendor sent again", "route", route.Name, "id", receipt.ID)
	}
	return receipt, err
}

// replayForVendor names each replay by its time. The job stores that name, so the
// interval holds across a fleet and restarts; and of two relays that read the same
// dead job, the store lets only one revive it.
func (a *Acceptor) replayForVendor(ctx context.Context, id job.ID) (replayed bool, err error) {
	dead, err := a.Store.Get(ctx, id)
	if errors.Is(err, job.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	now := time.Now()
	sinceLast := now.Sub(time.UnixMilli(int64(dead.Pace.Replay)))
	if dead.Status != job.Dead || sinceLast.Abs() < vendorReplayInterval {
		return false, nil
	}
	if dead.Endpoint != "" {
		if err := a.Endpoints.Refresh(ctx); err != nil {
			return false, err
		}
		if to := a.Endpoints.Of(&dead.Job); to == nil || to.Disabled {
			return false, nil
		}
	}
	dead.Revive(time.Time{}, job.Pace{Replay: uint64(now.UnixMilli())})
	n, err := a.Store.Revive(ctx, []*store.Stored{dead}, false)
	return n > 0, err
}
