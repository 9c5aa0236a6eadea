package local

import (
	"errors"
	"slices"
	"sync"

	"relay/internal/job"
	"relay/internal/store/governor"
	"relay/scheduler"
	"relay/wal"
)

// source names a record by what memory must hold for it to be live.
type source struct {
	at       wal.Pos
	id       [16]byte // the job's, or the note's key
	noteKind byte     // 0 for a job's record or response

	isJob    bool    // its copy is a job record, into which the job's progress is folded
	progress wal.Pos // as it was then
}

func sourceOf(at wal.Pos, rec *record) source {
	if rec.note.kind != 0 {
		return source{at: at, id: rec.note.key, noteKind: rec.note.kind}
	}
	return source{at: at, id: rec.id}
}

// isLive requires mu.
func (s *Store) isLive(l *journal, from source) bool {
	if from.noteKind != 0 {
		return s.notes[from.noteKind][from.id].at == from.at
	}
	_, e := s.sched.Find(l.area, from.id)
	switch {
	case e == nil || e.IsDelivered():
		return false
	case from.isJob && l.area == inQueue:
		return e.Record == from.at && e.Addition == from.progress
	}
	return e.Record == from.at || e.Addition == from.at
}

// compaction copies the live records of one segment to the tail of its log.
type compaction struct {
	*Store
	log        *journal
	batchBytes int64
	steps      governor.Steps
	mode       wal.Mode

	// The batch at hand.
	records []wal.Record
	sources []source
	bytes   int64
	copies  *[]byte // holds the records that are copied as they are
}

// copyBuffers keeps compaction from making as much garbage in memory as it copies.
var copyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// setPace sizes the next batch. Small ones keep the syncs of new jobs short. While any log
// is behind, compaction gives way to nothing: that log waits for its turn, and intake,
// which is throttled, for the round to end.
func (c *compaction) setPace() {
	c.mu.Lock()
	behind := c.isBehind()
	c.mu.Unlock()
	c.batchBytes, c.steps, c.mode = min(governor.StepBytes, c.segmentSize), c.Governor.Steps(), wal.Once
	switch busy, shared := c.Governor.IsBusy(), c.log.area == inQueue; {
	case behind || !shared && !busy:
		c.batchBytes, c.steps = c.segmentSize, governor.Steps{}
	case shared && busy:
		c.mode = wal.Unhurried
	}
}

// vacate leaves nothing live in the segment, but for what changed meanwhile,
// which is left for the next call.
func (c *compaction) vacate(segment uint32) error {
	if err := c.log.ScanOldest(c.copyIfLive); err != nil {
		return err
	}
	if err := c.commit(); err != nil {
		return err
	}
	// The jobs that were not copied for being delivered go once their ends are durable.
	if err := c.log.Flush(); err != nil {
		return err
	}
	c.mu.Lock()
	left := c.log.live[segment].bytes
	c.mu.Unlock()
	if left == 0 {
		return nil
	}
	return c.readRemaining(segment)
}

// readRemaining reads what memory still has in the segment. A scan passes over damaged
// records, and reading them is what saves them aside and gives them up.
func (c *compaction) readRemaining(segment uint32) error {
	for _, e := range c.entriesIn(c.log.area, func(e *scheduler.Entry) bool {
		return e.Record.Segment == segment || e.Addition.Segment == segment
	}) {
		for _, at := range []wal.Pos{e.Record, e.Addition} {
			if at.Size == 0 || at.Segment != segment {
				continue
			}
			if _, err := c.log.Read(at); err != nil {
				if err := c.afterFailedJobRead(c.log.area, e.ID, at, err); err != nil {
					return err
				}
			}
		}
	}
	for kind := range byte(noteKinds) {
		if c.logOfNote(kind) != c.log {
			continue
		}
		for _, key := range c.noteKeys(kind, func(ref noteRef) bool { return ref.at.Segment == segment }) {
			if _, err := c.readNote(kind, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// entriesIn returns a copy of each of the area's entries that pick accepts.
func (s *Store) entriesIn(area scheduler.Area, pick func(*scheduler.Entry) bool) (entries []scheduler.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := 0; n < s.sched.Pages(); n++ {
		for _, e := range s.sched.Page(n) {
			if e.Area() == area && pick(e) {
				entries = append(entries, *e)
			}
		}
		s.yield()
	}
	return entries
}

// copyIfLive copies a record as it is, unless it has progress to fold in or is not
// under the present key. It passes over progress records: a live one's job record is
// no later, so it is in this segment too.
func (c *compaction) copyIfLive(at wal.Pos, payload []byte) error {
	c.steps.Did(len(payload))
	var rec record
	if err := rec.decode(payload); err != nil || rec.kind == kindProgress || rec.kind == kindEnd && rec.note.kind == 0 {
		return err
	}
	needsSealing := !rec.isUnder(c.Keys)
	rec.note.open(c.Keys)
	from := sourceOf(at, &rec)
	var e scheduler.Entry
	c.mu.Lock()
	live := c.isLive(c.log, from)
	if live && rec.kind == kindJob {
		_, found := c.sched.Find(c.log.area, rec.id)
		e, from.isJob = *found, true
	}
	c.mu.Unlock()

	switch {
	case !live:
		return nil
	case rec.note.kind == noteRow && needsSealing:
		row, err := decodeRow(rec.note, c.Keys)
		if err != nil {
			return err
		}
		return c.add(new(encodeRow(row, c.Keys)).encode(), from)
	case rec.note.kind == noteResponse && needsSealing:
		response, err := decodeResponse(rec.note.value, c.Keys)
		if err != nil {
			return err
		}
		return c.add(c.lastResponseNote(from.id, response), from)
	case rec.note.kind != 0:
		return c.add(new(rec.note.seal(c.Keys)).encode(), from)
	case rec.kind == kindResponse && needsSealing:
		response, err := decodeResponse(payload, c.Keys)
		if err != nil {
			return err
		}
		return c.add(setSeq(encodeResponse(rec.id, response, c.Keys), rec.seq), from)
	case rec.kind == kindJob && (needsSealing || c.log.area == inQueue && e.Addition.Size > 0):
		it, err := c.load(&e)
		if errors.Is(err, job.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		from.progress = e.Addition
		return c.add(setSeq(appendJob(wal.NewRecord(it.size()), &it, c.Keys), rec.seq), from)
	}
	return c.add(c.copyOf(payload), from)
}

// copyOf returns a record that is good until the next commit.
func (c *compaction) copyOf(payload []byte) wal.Record {
	start, size := len(*c.copies), wal.Overhead+len(payload)
	*c.copies = slices.Grow(*c.copies, size)[:start+size]
	return append(wal.RecordIn((*c.copies)[start:]), payload...)
}

func (c *compaction) add(r wal.Record, from source) error {
	c.records, c.sources = append(c.records, r), append(c.sources, from)
	c.bytes += r.Size()
	if c.bytes < c.batchBytes {
		return nil
	}
	return c.commit()
}

func (c *compaction) commit() error {
	err := c.log.Commit(wal.Write{Records: c.records, Mode: c.mode, Recheck: c.recheck, Done: c.repoint})
	c.records, c.sources, c.bytes, *c.copies = c.records[:0], c.sources[:0], 0, (*c.copies)[:0]
	c.setPace()
	return err
}

// recheck runs in the log's writer. Without it, a copy could land after the
// end of its job and bring the job back.
func (c *compaction) recheck(i int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isLive(c.log, c.sources[i])
}

// repoint points memory to the copies.
func (c *compaction) repoint(at []wal.Pos, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, copied := range at {
		from := c.sources[i]
		if copied.Size == 0 || !c.isLive(c.log, from) {
			continue
		}
		if from.noteKind != 0 {
			c.setNote(from.noteKind, from.id, noteRef{c.notes[from.noteKind][from.id].untilMs, copied})
			continue
		}
		switch slot, e := c.sched.Find(c.log.area, from.id); {
		case !from.isJob:
			c.setRecords(slot, e.Record, copied)
		case c.log.area == inQueue:
			c.setRecords(slot, copied, wal.Pos{})
		default:
			c.setRecords(slot, copied, e.Addition)
		}
	}
}
