package ledger

import (
	"relay/internal/job"
	"relay/wal"
)

// Add makes a new job durable and exposes it.
//
// admit is called with Mu held and the size of the job's record, and may refuse
// it. If it does not, settled is called with Mu held and the write's result, at
// the moment when the job is exposed or known to be lost. Both may be nil.
func (l *Ledger) Add(it Item, admit func(size int64) error, settled func(size int64, err error)) error {
	a := l.newAddition()
	defer a.recycle()
	a.record[0], a.settled = appendJob(a.record[0].Reuse(int(it.Size())), it, 0), settled

	l.Mu.Lock()
	if admit != nil {
		if err := admit(a.record[0].Size()); err != nil {
			l.Mu.Unlock()
			return err
		}
	}
	if err := l.submitJobs(&a.write); err != nil {
		a.finish(err)
	}
	l.Mu.Unlock()
	l.log.Attend()
	return <-a.result
}

// addition is the memory of one Add. It is pooled, since every 202 takes one.
type addition struct {
	*Ledger
	write   wal.Write
	record  [1]wal.Record
	settled func(size int64, err error)
	result  chan error
}

func (l *Ledger) newAddition() *addition {
	a, _ := l.additions.Get().(*addition)
	if a == nil {
		a = &addition{Ledger: l, result: make(chan error, 1)}
		a.write = wal.Write{Records: a.record[:], Attended: true, Done: a.done}
	}
	return a
}

func (a *addition) done(at []wal.Pos, err error) {
	a.Mu.Lock()
	defer a.Mu.Unlock()
	if err == nil {
		slot, _ := a.applyOwn(at[0], a.record[0])
		a.expose(slot)
	}
	a.finish(err)
}

func (a *addition) finish(err error) {
	if a.settled != nil {
		a.settled(a.record[0].Size(), err)
	}
	a.result <- err
}

func (a *addition) recycle() {
	const maxPooled = 128 << 10
	if a.settled = nil; cap(a.record[0]) <= maxPooled {
		a.additions.Put(a)
	}
}

// submitJobs numbers w's job records and submits them. Requires Mu, which makes
// the numbers follow the log's order.
func (l *Ledger) submitJobs(w *wal.Write) error {
	for _, r := range w.Records {
		l.lastSeq++
		setSeq(r, l.lastSeq)
	}
	return l.log.Submit(w)
}

// Move takes jobs, which the caller has Held or Leased, to dst as the items
// describe them. An error means that they have not moved. On success they have
// moved for good, but while this ledger's disk fails they are not exposed yet.
func (l *Ledger) Move(items []Item, dst *Ledger) error {
	ids, records := make([]job.ID, len(items)), make([]wal.Record, len(items))
	for i, it := range items {
		it.Version++
		ids[i], records[i] = it.ID, encodeJob(it, 0)
	}
	result := make(chan error, 1)
	l.Mu.Lock()
	err := dst.submitJobs(&wal.Write{Records: records, Done: func(at []wal.Pos, err error) {
		if err == nil {
			dst.applyAll(at, records)
		}
		result <- err
	}})
	l.Mu.Unlock()
	if err == nil {
		err = <-result
	}
	if err == nil {
		l.handOver(ids, dst)
	}
	return err
}

// handOver is the second half of a move: it ends the jobs here, and then exposes them in dst.
func (l *Ledger) handOver(ids []job.ID, dst *Ledger) {
	if len(ids) == 0 {
		return
	}
	records := make([]wal.Record, len(ids))
	for i, id := range ids {
		records[i] = encodeEnd(id, nil)
	}
	// No error needs handling: the write is retried for as long as the log is
	// open, and after that Reconcile finishes the move.
	_ = l.log.Submit(&wal.Write{Records: records, Persistent: true, Lazy: true, Done: func(at []wal.Pos, err error) {
		if err != nil {
			return
		}
		l.Mu.Lock()
		defer l.Mu.Unlock()
		for i, id := range ids {
			l.applyOwn(at[i], records[i])
			if slot, e := dst.Find(id); e != nil && e.Phase == Arriving {
				dst.expose(slot)
			}
		}
	}})
	_ = l.log.Flush()
}

// End durably removes jobs that the caller has Held, and tells gone of each
// between the sync and its removal.
//
// A failed move may have left a later version of a job in other, which would
// bring the job back after a crash. So other has to be healed first.
func (l *Ledger) End(items []Item, other *Ledger, gone func(*job.Job)) error {
	if err := other.Heal(); err != nil {
		return err
	}
	records := make([]wal.Record, len(items))
	for i, it := range items {
		records[i] = encodeEnd(it.ID, nil)
	}
	return l.log.Commit(wal.Write{Records: records, Done: func(at []wal.Pos, err error) {
		if err != nil {
			return
		}
		for _, it := range items {
			gone(it.Job)
		}
		l.applyAll(at, records)
	}})
}

// EndSoon hides a job at once, and removes it when that is durable, leaving the
// note if there is one. Unless urgent, it waits a little to share a sync.
// Requires Mu.
func (l *Ledger) EndSoon(e *Entry, note *Note, urgent bool) error {
	l.hide(e)
	records := []wal.Record{encodeEnd(e.ID, note)}
	return l.log.Submit(&wal.Write{Records: records, Persistent: true, Lazy: !urgent, Done: func(at []wal.Pos, err error) {
		if err == nil {
			l.applyAll(at, records)
		}
	}})
}

// UpdateSoon records a Leased job's progress with the next sync. Then it calls
// synced, with Mu held.
func (l *Ledger) UpdateSoon(it Item, synced func(Slot)) error {
	r := encodeProgress(it)
	return l.log.Submit(&wal.Write{Records: []wal.Record{r}, Persistent: true, Lazy: true, Done: func(at []wal.Pos, err error) {
		if err != nil {
			return
		}
		l.Mu.Lock()
		defer l.Mu.Unlock()
		if slot, e := l.applyOwn(at[0], r); e != nil && e.Phase == Leased {
			synced(slot)
		}
	}})
}

func (l *Ledger) applyAll(at []wal.Pos, records []wal.Record) {
	l.Mu.Lock()
	defer l.Mu.Unlock()
	for i, r := range records {
		l.applyOwn(at[i], r)
	}
}
