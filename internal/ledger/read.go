package ledger

import (
	"errors"

	"relay/internal/codec"
	"relay/internal/job"
	"relay/wal"
)

// Load reads a job, and returns it with its entry as that stood. A job that is
// not there, is not visible or turns out to be damaged is job.ErrNotFound.
func (l *Ledger) Load(id job.ID) (Item, Entry, error) {
	it, e, err := l.load(id)
	if err == nil && !e.Phase.IsVisible() {
		err = job.ErrNotFound
	}
	return it, e, err
}

func (l *Ledger) load(id job.ID) (Item, Entry, error) {
	for {
		l.Mu.Lock()
		_, found := l.Find(id)
		if found == nil || found.Phase == Ended {
			l.Mu.Unlock()
			return Item{}, Entry{}, job.ErrNotFound
		}
		e := *found
		l.Mu.Unlock()

		var rec record
		at := e.job
		err := l.read(at, &rec)
		if err == nil && e.progress.Size > 0 {
			at = e.progress
			err = l.overlayProgress(at, &rec)
		}
		if errors.Is(err, wal.ErrDamaged) {
			l.forgetDamaged(id, at)
			continue
		}
		if err != nil {
			return Item{}, e, err
		}
		it, err := rec.item()
		if !e.IsDead() {
			it.Due = codec.FromMillis(e.AtMs) // which recovery may have brought forward
		}
		return it, e, err
	}
}

func (l *Ledger) read(at wal.Pos, rec *record) error {
	payload, err := l.log.Read(at)
	if err != nil {
		return err
	}
	return rec.decode(payload)
}

func (l *Ledger) overlayProgress(at wal.Pos, rec *record) error {
	var latest record
	err := l.read(at, &latest)
	rec.progress = latest.progress
	return err
}

// forgetDamaged deals with a record of the job that could not be read. Mostly
// compaction has just moved it, and there is nothing to do. If the index still
// points to it, it is lost: a job record with its job, a progress record with
// only the latest attempts.
func (l *Ledger) forgetDamaged(id job.ID, at wal.Pos) {
	l.Mu.Lock()
	_, e := l.Find(id)
	if e == nil || e.Phase == Ended || e.job != at && e.progress != at {
		l.Mu.Unlock()
		return
	}
	route, lost := l.Route(e), "the job's latest attempts"
	if e.job == at {
		lost = "the job"
		l.hide(e)
	} else {
		l.relocate(e, e.job, wal.Pos{})
	}
	endJob := e.job == at
	l.Mu.Unlock()

	// The copy is made first, since ending the job lets its segment be dropped.
	err := l.log.SetAside(at)
	l.Logger.Error("a record is damaged; what remains of it is in damaged/", "id", id, "route", route, "lost", lost, "copy_error", err)
	l.OnDamage(1)
	l.Mu.Lock()
	defer l.Mu.Unlock()
	if _, e := l.Find(id); e != nil && endJob {
		_ = l.EndSoon(e, nil, true) // if the log is closed, the next start finds the damage
	}
}
