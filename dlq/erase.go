package dlq

import (
	"cmp"
	"context"
	"slices"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

// clockSkew is how far the clocks of a fleet, and so the times in its ids, may differ.
const clockSkew = 5 * time.Minute

// RequestLog holds the finished requests that a store does not.
type RequestLog interface {
	// Scan yields each request that f picks.
	Scan(ctx context.Context, f job.Filter, yield func(*job.Job)) error
	Forget(ids []job.ID)
}

// Eraser removes requests in every state, from a store and from the request log.
// The bytes that they leave behind are for store.Upkeep.Scrub.
type Eraser struct {
	Store interface {
		store.Catalog
		store.Upkeep
	}
	Log RequestLog
}

// Select returns the selected requests, oldest first.
func (e Eraser) Select(ctx context.Context, s job.Selection) ([]store.Entry, error) {
	if err := e.Store.CatchUp(ctx); err != nil {
		return nil, err
	}
	// The store is first, because a job moves from there to the log.
	var found collector
	if err := e.Store.Scan(ctx, s, found.add); err != nil {
		return nil, err
	}
	wanted := setOf(s.IDs)
	if err := e.Log.Scan(ctx, s.Filter, func(j *job.Job) {
		if s.IDs == nil || wanted[j.ID] {
			found.add(store.Entry{ID: j.ID, Route: j.Route, OutcomeUnknown: j.OutcomeUnknown})
		}
	}); err != nil {
		return nil, err
	}
	return found.oldest(s.Limit), nil
}

// Erase removes the requests that Select returned for s, and the callbacks about them
// or about any others that s would pick. It counts the former, even with an error.
// Like Cancel, it takes the newest first.
func (e Eraser) Erase(ctx context.Context, s job.Selection, entries []store.Entry, report store.Report) (int, error) {
	start, isSubject := time.Now(), subjects(s, store.IDs(entries))
	release, err := e.Store.HoldBack(ctx, entries)
	if err != nil {
		return 0, err
	}
	defer release()

	// The callbacks go first: once a job is gone, a repeat of an interrupted call might not find them.
	if err := e.eraseCallbacks(ctx, time.Time{}, isSubject); err != nil {
		return 0, err
	}
	slices.Reverse(entries)
	removed := 0
	erased, err := action(func(batch []store.Entry) (int, error) {
		n, err := e.remove(ctx, batch)
		removed += n
		report(int64(removed), int64(len(entries)))
		return n, err
	}).on(ctx, entries)
	if err != nil || erased == 0 {
		return erased, err
	}
	return erased, e.eraseCallbacks(ctx, start.Add(-clockSkew), isSubject) // of the jobs that ended meanwhile
}

// subjects returns the test of whether an erasure covers what a callback reports on.
// selected is sorted.
//
// A callback can outlive its job, so the selection is also tried on what the callback
// says of it. That tells nothing if it asks about what may have changed since, such
// as a status, or for only the oldest.
func subjects(s job.Selection, selected []job.ID) func(*job.Job) bool {
	tells, wanted := s.IsLasting() && s.Limit == 0, setOf(s.IDs)
	return func(j *job.Job) bool {
		subject := j.Reported()
		if subject == nil {
			return false
		}
		if _, isSelected := slices.BinarySearchFunc(selected, subject.ID, job.ID.Compare); isSelected {
			return true
		}
		made := cmp.Or(subject.ID, j.ID) // an endpoint has no such id
		return tells && (s.IDs == nil || wanted[subject.ID]) && s.Allows(job.Facts{ID: made, Route: subject.Route}) && s.Matches(subject)
	}
}

// eraseCallbacks removes those that were made since a time, and that pick accepts.
func (e Eraser) eraseCallbacks(ctx context.Context, since time.Time, pick func(*job.Job) bool) error {
	var found collector
	if err := e.Store.ScanCallbacks(ctx, since, pick, found.add); err != nil {
		return err
	}
	if err := e.Log.Scan(ctx, job.Filter{Since: since}, func(j *job.Job) {
		if pick(j) {
			found.add(store.Entry{ID: j.ID, Route: j.Route})
		}
	}); err != nil {
		return err
	}
	_, err := holdingBack(ctx, e.Store, found.oldest(0), func(batch []store.Entry) (int, error) { return e.remove(ctx, batch) })
	return err
}

// remove counts all of a batch unless it fails, since some may be only in the request log.
func (e Eraser) remove(ctx context.Context, batch []store.Entry) (int, error) {
	if n, err := e.Store.Erase(ctx, batch); err != nil {
		return n, err
	}
	e.Log.Forget(store.IDs(batch))
	return len(batch), nil
}

func setOf(ids []job.ID) map[job.ID]bool {
	set := make(map[job.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
