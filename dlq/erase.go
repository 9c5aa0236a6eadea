package dlq

import (
	"bytes"
	"context"
	"errors"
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

// Erase removes requests that Select returned, and the callbacks about them. It
// counts the former, even with an error.
func (e Eraser) Erase(ctx context.Context, entries []store.Entry, report store.Report) (erased int, err error) {
	if len(entries) == 0 {
		return 0, nil
	}
	release, err := e.Store.HoldBack(ctx, entries)
	if err != nil {
		return 0, err
	}
	defer release()
	// The callbacks go first: once a job is gone, a repeat of an interrupted call could not find them.
	start, subjects := time.Now(), setOf(idsOf(entries))
	if err := e.eraseCallbacks(ctx, subjects, entries[0].ID.Time()); err != nil {
		return 0, err
	}
	for rest := entries; len(rest) > 0; {
		batch := firstBatch(rest)
		if err := e.remove(ctx, batch); err != nil {
			return erased, err
		}
		erased, rest = erased+len(batch), rest[len(batch):]
		report(int64(erased), int64(len(entries)))
	}
	return erased, e.eraseCallbacks(ctx, subjects, start) // of the jobs that ended meanwhile
}

// eraseCallbacks removes those that were made since a time, about the subjects.
func (e Eraser) eraseCallbacks(ctx context.Context, subjects map[job.ID]bool, since time.Time) error {
	var found collector
	s := job.Selection{Filter: job.Filter{Since: since.Add(-clockSkew)}}
	if err := e.Store.Scan(ctx, s, found.add); err != nil {
		return err
	}
	var callbacks []store.Entry
	note := func(j *job.Job) {
		if subjects[subjectOf(j)] {
			callbacks = append(callbacks, store.Entry{ID: j.ID, Route: j.Route})
		}
	}
	for later := found.oldest(0); len(later) > 0; {
		batch := firstBatch(later)
		jobs, err := e.load(ctx, batch)
		if err != nil {
			return err
		}
		for _, j := range jobs {
			note(&j.Job)
		}
		later = later[len(batch):]
	}
	if err := e.Log.Scan(ctx, s.Filter, note); err != nil {
		return err
	}
	for batch := range slices.Chunk(callbacks, batchJobs) {
		if err := e.remove(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// load is Load, but also returns the jobs that have moved since they were found.
func (e Eraser) load(ctx context.Context, batch []store.Entry) ([]*store.Stored, error) {
	jobs, err := e.Store.Load(ctx, batch)
	if err != nil || len(jobs) == len(batch) {
		return jobs, err
	}
	loaded := map[job.ID]bool{}
	for _, j := range jobs {
		loaded[j.ID] = true
	}
	for _, entry := range batch {
		if loaded[entry.ID] {
			continue
		}
		if j, err := e.Store.Get(ctx, entry.ID); err == nil {
			jobs = append(jobs, j)
		} else if !errors.Is(err, job.ErrNotFound) {
			return nil, err
		}
	}
	return jobs, nil
}

func (e Eraser) remove(ctx context.Context, batch []store.Entry) error {
	_, err := e.Store.Erase(ctx, batch)
	if err == nil {
		e.Log.Forget(idsOf(batch))
	}
	return err
}

// subjectOf returns the id of the job that a callback is about, or the zero id. A
// callback stored by an older relay names it only at the start of its body.
func subjectOf(j *job.Job) job.ID {
	if rest, isRecord := bytes.CutPrefix(j.Body, []byte(`{"id":"`)); j.IsCallback && j.Subject.IsZero() && isRecord {
		text, _, _ := bytes.Cut(rest, []byte(`"`))
		id, _ := job.ParseID(string(text))
		return id
	}
	return j.Subject
}

func idsOf(entries []store.Entry) []job.ID {
	ids := make([]job.ID, len(entries))
	for i, e := range entries {
		ids[i] = e.ID
	}
	return ids
}

func setOf(ids []job.ID) map[job.ID]bool {
	set := make(map[job.ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
