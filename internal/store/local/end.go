package local

import (
	"relay/internal/job"
	"relay/internal/store/datadir"
	"relay/scheduler"
	"relay/wal"
)

// ending says why an entry is ended.
type ending struct {
	id        job.ID
	key       job.Dedup // to free
	delivered bool      // a note goes on holding the key
	replaced  bool      // likewise
	moved     bool      // the job has an entry in another area, which is to be exposed
	note      note      // set by submitEnds
}

func endOfMove(id job.ID, key job.Dedup, from, to scheduler.Area) ending {
	if from == inQueue && to.IsDelivered() {
		return ending{id: id, key: key, delivered: true, moved: true}
	}
	return ending{id: id, moved: true}
}

// removal is one write of end records, which removes entries of one area.
type removal struct {
	*Store
	write     wal.Write
	area      scheduler.Area
	endings   []ending
	callbacks []item       // exposed at the moment when the entries go
	durable   func()       // if set, is called just before that, without mu
	result    chan<- error // if set, is told the write's
}

// submitEnds requires mu.
func (s *Store) submitEnds(r *removal, mode wal.Mode) error {
	r.Store, r.write = s, wal.Write{Records: make([]wal.Record, len(r.endings)), Mode: mode, Done: r.done}
	for i := range r.endings {
		end := &r.endings[i]
		if end.delivered || end.replaced {
			end.note = s.keyNote(end)
		}
		r.write.Records[i] = encodeEnd(end.id, end.note.seal(s.Keys))
	}
	return s.logs[r.area].Submit(&r.write)
}

func (r *removal) done(at []wal.Pos, err error) {
	if err == nil {
		if r.durable != nil {
			r.durable()
		}
		r.apply(at)
	}
	if r.result != nil {
		r.result <- err
	}
}

func (r *removal) apply(at []wal.Pos) {
	r.mu.Lock()
	defer r.unlock()
	for i := range r.endings {
		end := &r.endings[i]
		if end.note.kind != 0 && r.holds(end.id, end.key) { // an event's id may have been forgotten since
			r.applyNote(at[i], &end.note)
		}
		r.freeKey(end.id, end.key)
		r.dropLastResponse(r.area, end.id)
		freed, e := r.sched.Find(r.area, end.id)
		if e != nil {
			r.countGarbage(e.Bytes())
			r.remove(freed)
		}
		if end.moved {
			r.arrive(end.id, freed)
		}
	}
	r.exposeAll(r.callbacks)
}

// arrive exposes a job that has moved, in the slot that it had unless that is 0. It requires mu.
func (s *Store) arrive(id job.ID, freed scheduler.Slot) {
	slot, e := s.sched.Lookup(id)
	if e == nil || !e.IsArriving() { // a visible entry comes first, and is left alone
		return
	}
	area := e.Area()
	if freed != 0 {
		s.sched.Relocate(slot, freed)
	}
	s.expose(area, id)
}

// exposeAll requires mu.
func (s *Store) exposeAll(items []item) {
	for i := range items {
		s.expose(items[i].area(), items[i].ID)
	}
}

// move takes jobs that are being changed or settled to the area that the items now belong in,
// and exposes the callbacks with them. An error means that they have not moved. On
// success they have moved for good, but while the source's log fails, readers still
// see them there. Like endChanging, it waits for as long as the disk takes.
func (s *Store) move(items []item, from scheduler.Area, callbacks []item) error {
	r := &removal{area: from, callbacks: callbacks, endings: make([]ending, len(items))}
	for i := range items {
		items[i].version++
		if from == inQueue && items[i].response == nil && !items[i].isRecent {
			last, err := s.wholeResponse(items[i].ID)
			if err != nil {
				return err
			}
			items[i].response = last
		}
		r.endings[i] = endOfMove(items[i].ID, items[i].Dedup, from, items[i].area())
	}
	if err := s.repairOtherLogs(from, items[0].area()); err != nil {
		return err
	}
	mode := wal.Once
	if from == inDLQ && s.Governor.IsBusy() { // a replay, beside new jobs
		mode = wal.Unhurried
	}
	if err := s.writeHidden(items, mode); err != nil {
		return err
	}
	s.forceEnds(r) // if the log closes first, recovery finishes the move
	return nil
}

// forceEnds writes ends that cannot be called off, and waits for the first try. While
// the disk fails they are tried again, for as long as the log is open.
func (s *Store) forceEnds(r *removal) {
	if len(r.endings) == 0 {
		return
	}
	s.mu.Lock()
	_ = s.submitEnds(r, wal.Lazy)
	s.unlock()
	_ = s.logs[r.area].Flush()
}

// endChanging durably removes jobs that are being changed, and frees their dedup keys. durable,
// if set, is called between the sync and their removal.
func (s *Store) endChanging(area scheduler.Area, changing []item, durable func()) error {
	r := &removal{area: area, durable: durable, endings: make([]ending, len(changing))}
	for i, it := range changing {
		r.endings[i] = ending{id: it.ID, key: it.Dedup}
	}

	return s.writeEnds(r)
}

// writeEnds writes ends that are called off if the disk fails.
func (s *Store) writeEnds(r *removal) error {
	result := make(chan error, 1)
	r.result = result
	write := func() error {
		if err := s.repairOtherLogs(r.area, r.area); err != nil {
			return err
		}
		s.mu.Lock()
		err := s.submitEnds(r, wal.Once)
		s.unlock()
		if err != nil {
			return err
		}
		return <-result
	}
	if err := write(); !datadir.IsFull(err) {
		return err
	}
	return write() // the first found the disk full, and so freed the reserve
}

// repairOtherLogs precedes a change to the logs of a and b. A move that failed may have left
// a later version of the job in another log, which would undo the change after a crash.
func (s *Store) repairOtherLogs(a, b scheduler.Area) error {
	for area := range scheduler.Areas {
		if area != a && area != b {
			if err := s.logs[area].Repair(); err != nil {
				return err
			}
		}
	}
	return nil
}
