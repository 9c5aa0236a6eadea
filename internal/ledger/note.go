package ledger

import (
	"errors"
	"time"

	"relay/internal/job"
	"relay/wal"
)

// Note is a small fact that a ledger keeps beside its jobs, through compaction,
// until it expires or a later note has the same key.
type Note struct {
	Kind  byte // the owner's to define
	Key   job.Digest
	Until time.Time // a note that has expired deletes the one before
	Value []byte
}

// noteRef is what memory holds of a note.
type noteRef struct {
	untilMs int64
	at      wal.Pos
	kind    byte
}

// applyNote requires Mu.
func (l *Ledger) applyNote(at wal.Pos, n Note) {
	l.dropNote(n.Key)
	if n.Until.After(time.Now()) {
		ref := noteRef{untilMs: n.Until.UnixMilli(), kind: n.Kind}
		l.replace(&ref.at, at)
		l.notes[n.Key] = ref
	}
}

// dropNote requires Mu.
func (l *Ledger) dropNote(key job.Digest) {
	if ref, ok := l.notes[key]; ok {
		l.replace(&ref.at, wal.Pos{})
		delete(l.notes, key)
	}
}

// SetNote makes n durable.
func (l *Ledger) SetNote(n Note) error {
	records := []wal.Record{encodeNote(n)}
	return l.log.Commit(wal.Write{Records: records, Done: func(at []wal.Pos, err error) {
		if err == nil {
			l.applyAll(at, records)
		}
	}})
}

// HasNote reports whether a note with this key is in force. Requires Mu.
func (l *Ledger) HasNote(key job.Digest) bool {
	ref, ok := l.notes[key]
	return ok && ref.untilMs > time.Now().UnixMilli()
}

// NoteCount returns the number of notes, some of which may just have expired. Requires Mu.
func (l *Ledger) NoteCount() int { return len(l.notes) }

// NoteKeys returns the keys of the notes of one kind.
func (l *Ledger) NoteKeys(kind byte) (keys []job.Digest) {
	l.eachNote(func(key job.Digest, ref noteRef) {
		if ref.kind == kind {
			keys = append(keys, key)
		}
	})
	return keys
}

// Note reads the note with this key, and reports whether there is one.
func (l *Ledger) Note(key job.Digest) (Note, bool, error) {
	for {
		l.Mu.Lock()
		ref, ok := l.notes[key]
		l.Mu.Unlock()
		if !ok {
			return Note{}, false, nil
		}
		var rec record
		if err := l.read(ref.at, &rec); !errors.Is(err, wal.ErrDamaged) {
			return rec.note, err == nil, err
		}
		l.Mu.Lock()
		lost := l.notes[key].at == ref.at // if not, compaction has moved it
		if lost {
			l.dropNote(key)
		}
		l.Mu.Unlock()
		if lost {
			l.Logger.Error("a record is damaged; what remains of it is in damaged/",
				"lost", "a dedup key or a pause", "copy_error", l.log.SetAside(ref.at))
			l.OnDamage(1)
		}
	}
}

// ExpireNotes forgets the notes whose time is over.
func (l *Ledger) ExpireNotes() {
	now := time.Now().UnixMilli()
	l.eachNote(func(key job.Digest, ref noteRef) {
		if ref.untilMs <= now {
			l.dropNote(key)
		}
	})
}

func (l *Ledger) eachNote(visit func(job.Digest, noteRef)) { Sweep(l.Mu, l.notes, visit) }
