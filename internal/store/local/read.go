package local

import (
	"context"
	"errors"

	"relay/internal/job"
	"relay/scheduler"
	"relay/wal"
)

// get reads the job as readers see it, and returns it with its entry as that stood.
func (s *Store) get(id job.ID) (item, scheduler.Entry, error) {
	for {
		e, ok := s.visibleEntry(id)
		if !ok {
			return item{}, e, job.ErrNotFound
		}
		it, err := s.load(&e)
		if !errors.Is(err, job.ErrNotFound) { // else it may have moved to another area
			return it, e, err
		}
	}
}

func (s *Store) visibleEntry(id job.ID) (scheduler.Entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, e := s.sched.Lookup(id); e != nil && e.IsVisible() {
		return *e, true
	}
	return scheduler.Entry{}, false
}

// load reads the job of which e is a copy, and updates e if its records have moved.
// A job that has left its area, or turns out to be damaged, is job.ErrNotFound.
func (s *Store) load(e *scheduler.Entry) (item, error) {
	for {
		var rec record
		at, err := s.readJob(e, &rec)
		if err == nil {
			return rec.loaded()
		}
		if err := s.afterFailedJobRead(e.Area(), e.ID, at, err); err != nil {
			return item{}, err
		}
		s.mu.Lock()
		_, now := s.sched.Find(e.Area(), e.ID)
		same := now != nil && now.Version == e.Version && !now.IsDelivered()
		if same {
			*e = *now
		}
		s.mu.Unlock()
		if !same {
			return item{}, job.ErrNotFound
		}
	}
}

// loaded returns the job of an opened record that holds its latest progress.
func (rec *record) loaded() (item, error) {
	rec.progress.limitWait()
	return rec.item()
}

// readJob reads and opens a job's record, and lays its latest progress over it. With
// an error it returns the position that it failed at.
func (s *Store) readJob(e *scheduler.Entry, rec *record) (wal.Pos, error) {
	if err := s.readOpened(e.Area(), e.Record, rec); err != nil || e.Area() != inQueue || e.Addition.Size == 0 {
		return e.Record, err
	}
	var latest record
	err := s.readOpened(inQueue, e.Addition, &latest)
	rec.progress, rec.attempts = latest.progress, latest.attempts
	rec.boundTo, rec.hasProgress = latest.boundTo, true
	return e.Addition, err
}

func (s *Store) readOpened(area scheduler.Area, at wal.Pos, rec *record) error {
	if err := s.logs[area].read(at, rec); err != nil {
		return err
	}
	return rec.open(s.Keys, new([]byte))
}

func (l *journal) read(at wal.Pos, rec *record) error {
	payload, err := l.Read(at)
	if err != nil {
		return err
	}
	return rec.decode(payload)
}

// afterFailedRead returns nil if the reader should look the record up again, or else
// why it cannot be read. Mostly compaction has just moved it. If it is still live and
// fails its checksum, its bytes are saved aside, and only then is it given up.
//
// isLive and giveUp are called with mu held. giveUp says what was lost, for the log.
func (s *Store) afterFailedRead(l *journal, at wal.Pos, cause error, isLive func() bool, giveUp func() []any) error {
	s.mu.Lock()
	live := isLive()
	s.mu.Unlock()
	switch {
	case !live:
		return nil
	case !errors.Is(cause, wal.ErrDamaged):
		return cause
	}
	err := s.bounded(context.Background(), func() error { return l.SetAside(at) })
	var lost []any
	s.mu.Lock()
	if !isLive() {
		err = nil
	} else if err == nil {
		lost = giveUp()
	}
	s.unlock()
	if lost != nil {
		s.Logger.Error("a record is damaged; what remains of it is in damaged/", lost...)
		s.damaged.Inc()
	}
	return err
}

// afterFailedJobRead is afterFailedRead for either of a job's records.
func (s *Store) afterFailedJobRead(area scheduler.Area, id job.ID, at wal.Pos, cause error) error {
	isLive := func() bool { return s.isLive(s.logs[area], source{id: id, at: at}) }
	return s.afterFailedRead(s.logs[area], at, cause, isLive, func() []any {
		slot, e := s.sched.Find(area, id)
		lost := []any{"id", id, "route", s.sched.Partition(e).Route, "lost"}
		if e.Addition == at {
			s.setRecords(slot, e.Record, wal.Pos{})
			return append(lost, "the job's latest attempts, or its response")
		}
		s.remove(slot)
		s.dropLastResponse(area, id)
		// The end keeps an earlier copy of the record from coming back. If the log is
		// closed, the next start finds the damage.
		_ = s.logs[area].Submit(&wal.Write{Records: []wal.Record{encodeEnd(id, note{})}, Mode: wal.Persistent, Done: func([]wal.Pos, error) {}})
		return append(lost, "the job")
	})
}
