// Package dlq is the dead letter queue: jobs that never succeeded, kept until
// an operator replays or discards them.
//
// It has a log of its own, so that the queue's compaction does not copy cold
// dead letters again and again.
package dlq

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"relay/internal/job"
	"relay/internal/ledger"
)

// Queue is the ledger of dead letters.
type Queue struct {
	*ledger.Ledger
}

// Open recovers the dead letters in dir.
func Open(dir string, o ledger.Options) (Queue, error) {
	l, err := ledger.Open(dir, o)
	return Queue{l}, err
}

// letter names one death of one job. Replayed and dead again, the job has a
// higher version, which is how a bulk action leaves it alone.
type letter struct {
	id      job.ID
	version uint32
}

// pick returns the selected letters, oldest first.
func (q Queue) pick(ctx context.Context, s job.Selection) ([]letter, error) {
	var letters []letter
	add := func(_ string, e *ledger.Entry) { letters = append(letters, letter{e.ID, e.Version}) }
	if err := q.search(ctx, s, add); err != nil {
		return nil, err
	}
	slices.SortFunc(letters, func(a, b letter) int { return a.id.Compare(b.id) })
	letters = slices.Compact(letters)
	if s.Limit > 0 && len(letters) > s.Limit {
		letters = letters[:s.Limit]
	}
	return letters, nil
}

// search visits the letters of s, less its limit.
func (q Queue) search(ctx context.Context, s job.Selection, visit func(string, *ledger.Entry)) error {
	if s.IDs == nil {
		return q.Search(ctx, s.Filter, visit)
	}
	for _, id := range s.IDs {
		route, e, ok := q.peek(id)
		if !ok {
			continue
		}
		if picked, err := q.Picks(ctx, &s.Filter, route, &e); err != nil {
			return err
		} else if picked {
			visit(route, &e)
		}
	}
	return nil
}

func (q Queue) peek(id job.ID) (route string, e ledger.Entry, ok bool) {
	q.Mu.Lock()
	defer q.Mu.Unlock()
	if _, e := q.Find(id); e != nil && e.Phase.IsVisible() {
		return q.Route(e), *e, true
	}
	return "", ledger.Entry{}, false
}

// Summarize groups the selected letters by route and status code, largest group first.
func (q Queue) Summarize(ctx context.Context, s job.Selection) ([]job.Group, error) {
	groups, places := []job.Group{}, map[job.Group]int{}
	count := func(route string, e *ledger.Entry) {
		cause := job.Group{Route: route, StatusCode: int(e.StatusCode)}
		i, seen := places[cause]
		if !seen {
			i, places[cause], groups = len(groups), len(groups), append(groups, cause)
		}
		groups[i].Count++
		if e.OutcomeUnknown() {
			groups[i].OutcomeUnknown++
		}
	}
	var err error
	if s.IDs == nil && s.Limit == 0 {
		err = q.Search(ctx, s.Filter, count)
	} else {
		var letters []letter
		letters, err = q.pick(ctx, s)
		for _, l := range letters {
			if route, e, ok := q.peek(l.id); ok {
				count(route, &e)
			}
		}
	}
	slices.SortFunc(groups, func(a, b job.Group) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Route, b.Route), a.StatusCode-b.StatusCode)
	})
	return groups, err
}

// Export yields the record of each letter that f picks, oldest first.
func (q Queue) Export(ctx context.Context, f job.Filter, yield func(job.Record) error) error {
	letters, err := q.pick(ctx, job.Selection{Filter: f})
	if err != nil {
		return err
	}
	for _, l := range letters {
		it, _, err := q.Load(l.id)
		if errors.Is(err, job.ErrNotFound) {
			continue
		}
		if err == nil {
			err = cmp.Or(yield(it.Record(job.Dead)), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
