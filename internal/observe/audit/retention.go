package audit

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"relay/internal/store"
)

// retentionSpan is how long one entry goes on counting what a route's retention discards.
const retentionSpan = time.Hour

// RecordRetention records that the route's retention has discarded count jobs, which died
// before a time. That may happen every few seconds, so it adds to a recent entry if it can.
func (l *Log) RecordRetention(ctx context.Context, route string, count int, deadUntil time.Time) {
	selection := map[string]any{"dead_until": deadUntil.UTC().Truncate(time.Millisecond)}
	if e, version, ok := l.recentRetention(route); ok {
		e.Count, e.Selection = e.Count+count, selection
		text, _ := json.Marshal(e) // as in Record
		if l.tables.Put(ctx, store.Row{Table: table, Key: e.ID.String(), Version: version, Value: text}) == nil {
			return
		}
	}
	l.Record(Entry{Actor: Retention, Action: "discard", Route: route, Count: count, Selection: selection})
}

func (l *Log) recentRetention(route string) (_ Entry, version uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range slices.Backward(l.stored[expiries]) {
		if time.Since(r.id.Time()) > retentionSpan {
			break
		}
		var e Entry
		if json.Unmarshal(r.entry, &e) == nil && e.Route == route {
			return e, r.version, true
		}
	}
	return Entry{}, 0, false
}
