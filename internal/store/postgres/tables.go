package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"relay/internal/job"
	"relay/internal/store"
)

// watchers follow table_rows. Its versions commit in order, so all that a
// watcher needs to remember is the latest that it has heard of.
type watchers struct {
	reading sync.Mutex // held while changes are read and applied

	mu sync.Mutex // guards of
	of map[string]*watcher
}

type watcher struct {
	apply func(store.Row)
	heard atomic.Int64
}

func (ws *watchers) list() map[string]*watcher {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return maps.Clone(ws.of)
}

// positionsOf returns the tables' names, and how far each watcher has got.
func positionsOf(watchers map[string]*watcher) (names [][]byte, heard []int64) {
	for name, w := range watchers {
		names, heard = append(names, []byte(name)), append(heard, w.heard.Load())
	}
	return names, heard
}

// Watch implements store.Tables.
func (s *Store) Watch(ctx context.Context, table string, apply func(store.Row)) error {
	ws, w := &s.watchers, &watcher{apply: apply}
	ws.reading.Lock()
	defer ws.reading.Unlock()
	if err := s.catchUp(ctx, map[string]*watcher{table: w}); err != nil {
		return err
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.of[table] = w
	return nil
}

// A watcher that has heard of nothing need not hear of deletions.
const changesQuery = `
	SELECT r.* FROM unnest($1::bytea[], $2::bigint[]) w (name, heard), LATERAL (
		SELECT name, key, version, value, heard = 0 AND value IS NULL FROM table_rows
		WHERE name = w.name AND version > w.heard ORDER BY version OFFSET 0) r`

// catchUp applies what the watchers have not heard of. The caller holds reading.
//
// A row that cannot be decrypted stops its table there, and is an error: whoever calls
// Refresh is about to act on what the table lacks.
func (s *Store) catchUp(ctx context.Context, watchers map[string]*watcher) error {
	names, heard := positionsOf(watchers)
	var fault error
	err := s.each(ctx, s.work, "read tables", func(result pgx.CollectableRow) (err error) {
		var row tableRow
		var isNeedless bool
		if err := result.Scan(&row.Name, &row.Key, &row.Version, &row.Value, &isNeedless); err != nil {
			return err
		}
		r := store.Row{Table: string(row.Name), Key: string(row.Key), Version: uint64(row.Version)}
		w := watchers[r.Table]
		if w == nil {
			return nil
		}
		if r.Value, err = s.unbox(row.Value, r.Table, r.Key); err != nil {
			fault = unavailable(fmt.Errorf("read the table %s: %w", r.Table, err))
			delete(watchers, r.Table)
			return nil
		}
		if !isNeedless {
			w.apply(r)
		}
		w.heard.Store(row.Version)
		return nil
	}, changesQuery, names, heard)
	return cmp.Or(err, fault)
}

// Refresh implements store.Tables. The calls that arrive during one query share the next.
func (s *Store) Refresh(ctx context.Context) error { return s.refreshes.do(ctx, struct{}{}, 0) }

func (s *Store) readChanges([]struct{}) error {
	s.watchers.reading.Lock()
	defer s.watchers.reading.Unlock()
	return s.catchUp(s.life, s.watchers.list())
}

// watchTables refreshes whenever the poll finds a change.
func (s *Store) watchTables() {
	for s.wait(s.refreshWanted, nil) {
		if err := s.Refresh(s.life); err != nil && s.life.Err() == nil {
			s.complaints.Do(func() { s.opts.Logger.Warn("cannot read other relays' changes", "error", err) })
		}
	}
}

// put is one Put and, once its batch has committed, the database's answer.
type put struct {
	row       tableRow
	maxBytes  int64
	isWritten pgtype.Bool // null if it would pass maxBytes
}

func (c coder) encodeTableRow(r store.Row) tableRow {
	row := tableRow{Name: []byte(r.Table), Key: []byte(r.Key), Version: int64(r.Version)}
	if r.Value != nil {
		row.Value = c.box(r.Value, r.Table, r.Key)
	}
	return row
}

// Put implements store.Tables.
func (s *Store) Put(ctx context.Context, r store.Row) error {
	maxBytes, exceeded := r.Limit()
	p := &put{row: s.encodeTableRow(r), maxBytes: maxBytes}
	if err := s.puts.do(ctx, p, len(r.Value)); err != nil {
		return err
	}
	if !p.isWritten.Valid {
		return cmp.Or(s.explain(ctx, exceeded), error(exceeded))
	}
	if !p.isWritten.Bool {
		return job.ErrConflict
	}
	return nil
}

func (s *Store) putAll(batch []*put) error {
	rows, bounds := make([]tableRow, len(batch)), make([]int64, len(batch))
	for i, p := range batch {
		rows[i], bounds[i] = p.row, p.maxBytes
	}
	written, err := collect(s.life, s, s.work, "write tables", pgx.RowTo[pgtype.Bool], `SELECT unnest(put_table_rows($1, $2))`, rows, bounds)
	if err != nil {
		return err
	}
	for i, p := range batch {
		p.isWritten = written[i]
	}
	return s.Refresh(s.life)
}
