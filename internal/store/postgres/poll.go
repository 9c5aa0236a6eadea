package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	pollEvery  = 400 * time.Millisecond
	sweepEvery = time.Second // at most
)

// poll is all that an idle relay asks of the database: one transaction that renews
// its leases and looks for work. The renewal is a write even when there are no
// leases, so the poll also tells when an outage begins and ends.
func (s *Store) poll() {
	for s.life.Err() == nil {
		err := s.pollOrReconnect()
		switch {
		case s.life.Err() != nil:
		case err != nil:
			if s.outage.Swap(new(unavailable(err))) == nil {
				s.opts.Logger.Error("PostgreSQL is away; jobs get 503 until it is back", "error", err)
			}
		case s.outage.Swap(nil) != nil:
			s.opts.Logger.Info("PostgreSQL is back")
			s.refusing.Store(false)
			signal(s.due.rescanWanted)
		}
		s.due.add(s.cursors.reset()...)
		s.sleep(min(pollEvery, s.opts.Lease/4))
	}
}

// pollOrReconnect tries again on a new connection after a quick failure, since a broken
// connection is no outage: the server may have ended that one, or be back already.
func (s *Store) pollOrReconnect() error {
	began := time.Now()
	err := s.pollOnce()
	if err == nil {
		return nil
	}
	// The other connections may be as dead, or lead to a server that is now a standby.
	s.pools.each((*pgxpool.Pool).Reset)
	if s.outage.Load() != nil || time.Since(began) > s.opts.Timeout/10 {
		return err
	}
	if err = s.pollOnce(); err == nil {
		s.refusing.Store(false)
	}
	return err
}

const pollQuery = `
	SELECT (SELECT version FROM relay_schema), ARRAY(SELECT route FROM paused_routes), (SELECT bytes FROM usage),
		needs_sweep($3), (SELECT min(seq) FROM outbox) IS NOT NULL,
		EXISTS (SELECT FROM unnest($1::bytea[], $2::bigint[]) w (name, heard)
		        WHERE heard < (SELECT version FROM table_rows WHERE name = w.name ORDER BY version DESC LIMIT 1))`

func (s *Store) pollOnce() error {
	ctx, cancel := context.WithTimeout(s.life, s.opts.Timeout)
	defer cancel()
	var batch pgx.Batch
	ids, tokens := s.leases.list()
	batch.Queue(`SELECT renew_leases($1, $2, $3)`, ids, tokens, s.opts.Lease)
	if s.keys != nil { // a relay that lacks the key takes it off the list while nothing is stored under it
		batch.Queue(registerKey, s.currentKey())
	}
	names, heard := positionsOf(s.watchers.list())
	batch.Queue(pollQuery, names, heard, s.opts.HistoryEntries).QueryRow(s.readPoll)
	s.due.queueSearch(&batch, commitSlack+pollEvery)
	return s.polling.SendBatch(ctx, &batch).Close()
}

func (s *Store) readPoll(r pgx.Row) error {
	var (
		version                     int
		usedBytes                   int64
		paused                      []string
		canSweep, hasOutbox, hasNew bool
	)
	err := r.Scan(&version, &paused, &usedBytes, &canSweep, &hasOutbox, &hasNew)
	if err = cmp.Or(err, checkVersion(version)); err != nil {
		return err
	}
	s.usedBytes.Store(usedBytes)
	s.due.setPaused(paused)
	for c, isWanted := range map[chan struct{}]bool{s.sweepWanted: canSweep, s.outboxWanted: hasOutbox, s.refreshWanted: hasNew} {
		if isWanted {
			signal(c)
		}
	}
	return nil
}

// sweep does this relay's share of the fleet's upkeep, whenever the poll finds some.
func (s *Store) sweep() {
	for s.wait(s.sweepWanted, nil) {
		for more := true; more; {
			var routes []string
			scan := func(r pgx.CollectableRow) error { return r.Scan(&routes, &more) }
			if s.each(s.life, s.work, "sweep", scan, `SELECT * FROM sweep($1)`, s.opts.HistoryEntries) != nil {
				break
			}
			for _, route := range routes {
				s.opts.Logger.Warn("leases expired; their jobs are due again", "route", route)
				s.due.searchIn(0)
			}
		}
		s.sleep(min(sweepEvery, s.opts.Lease/2))
	}
}
