package ledger

import (
	"errors"

	"relay/internal/job"
	"relay/wal"
)

// Claim runs a write of about so many bytes, or says why the disk has no room for it.
type Claim func(bytes int64, write func() error) error

// Compact frees the oldest segment, if that is worth what must be copied from
// it, and reports whether it did anything. If the disk is short of space, nearly
// any garbage is worth it. One goroutine at a time may call it.
func (l *Ledger) Compact(short bool, claim Claim) (bool, error) {
	oldest, sealed := l.log.Oldest()
	l.Mu.Lock()
	live, garbage := l.usage()
	toCopy, behind := l.live[oldest].bytes, l.IsBehind()
	l.Mu.Unlock()

	// All garbage may lie behind all live data. Starting at half leaves time to
	// copy the latter before garbage outweighs it.
	tolerated := live/2 + 2*l.SegmentSize
	if short {
		tolerated = l.SegmentSize / 16
	}
	switch {
	case sealed && toCopy == 0:
		return true, l.log.DropOldest()
	case garbage <= tolerated:
		return false, nil
	case !sealed:
		return true, l.log.Rotate()
	}
	// Small batches keep the syncs that acknowledgements share short. Large
	// ones are for when compaction is falling behind.
	c := compaction{Ledger: l, batchBytes: l.SegmentSize / 32}
	if behind {
		c.batchBytes = l.SegmentSize
	}
	return true, claim(toCopy, func() error { return c.vacate(oldest) })
}

// IsBehind reports whether garbage is on its way to outweigh the live
// data. Requires Mu, as does usage.
func (l *Ledger) IsBehind() bool {
	live, garbage := l.usage()
	return garbage > live*3/4+3*l.SegmentSize
}

func (l *Ledger) usage() (live, garbage int64) {
	return l.liveBytes, l.log.Bytes() - l.liveBytes
}

// compaction copies the live records of one segment to the tail.
type compaction struct {
	*Ledger
	batchBytes int64

	records []wal.Record
	sources []source
	bytes   int64
}

// source says what a copy was made from: a job's two records, or a note.
type source struct {
	id            job.ID
	job, progress wal.Pos
	noteKey       job.Digest
	note          wal.Pos
}

// vacate leaves nothing live in the segment, but for what changed meanwhile,
// which is left for the next call.
func (c *compaction) vacate(segment uint32) error {
	if err := c.log.ScanOldest(c.copyIfLive); err != nil {
		return err
	}
	// This also flushes the ends of the jobs that were not copied for having one.
	if err := c.flush(); err != nil {
		return err
	}
	c.Mu.Lock()
	left := c.live[segment].bytes
	c.Mu.Unlock()
	if left == 0 {
		return nil
	}
	return c.probe(segment)
}

// probe reads what the index still has in the segment. A scan passes over
// damaged records, and reading them is what gives them up.
func (c *compaction) probe(segment uint32) error {
	for _, e := range c.All() {
		if e.job.Segment == segment {
			if _, _, err := c.load(e.ID); err != nil && !errors.Is(err, job.ErrNotFound) {
				return err
			}
		}
	}
	var keys []job.Digest
	c.eachNote(func(key job.Digest, ref noteRef) {
		if ref.at.Segment == segment {
			keys = append(keys, key)
		}
	})
	for _, key := range keys {
		if _, _, err := c.Note(key); err != nil {
			return err
		}
	}
	return nil
}

// copyIfLive passes over progress records: a live one's job record is no later,
// so it is in this segment too, and the two are folded into one.
func (c *compaction) copyIfLive(at wal.Pos, payload []byte) error {
	var rec record
	if err := rec.decode(payload); err != nil {
		return err
	}
	switch {
	case rec.kind == kindJob:
		return c.copyJob(at, &rec)
	case rec.hasNote:
		c.Mu.Lock()
		live := c.notes[rec.note.Key].at == at
		c.Mu.Unlock()
		if live {
			return c.add(encodeNote(rec.note), source{noteKey: rec.note.Key, note: at})
		}
	}
	return nil
}

func (c *compaction) copyJob(at wal.Pos, rec *record) error {
	from := source{id: rec.id, job: at}
	c.Mu.Lock()
	_, e := c.Find(rec.id)
	live := e != nil && e.job == at && e.Phase != Ended
	if live {
		from.progress = e.progress
	}
	c.Mu.Unlock()
	if !live {
		return nil
	}
	if from.progress.Size > 0 {
		if err := c.overlayProgress(from.progress, rec); errors.Is(err, wal.ErrDamaged) {
			c.forgetDamaged(rec.id, from.progress)
			return nil
		} else if err != nil {
			return err
		}
	}
	it, err := rec.item()
	if err != nil {
		return err
	}
	return c.add(encodeJob(it, rec.seq), from)
}

func (c *compaction) add(r wal.Record, from source) error {
	c.records, c.sources = append(c.records, r), append(c.sources, from)
	if c.bytes += r.Size(); c.bytes < c.batchBytes {
		return nil
	}
	return c.commit()
}

func (c *compaction) flush() error {
	if err := c.commit(); err != nil {
		return err
	}
	return c.log.Flush()
}

func (c *compaction) commit() error {
	err := c.log.Commit(wal.Write{Records: c.records, Recheck: c.recheck, Done: c.adopt})
	c.records, c.sources, c.bytes = c.records[:0], c.sources[:0], 0
	return err
}

// recheck runs in the log's writer. Without it, a copy could land after the
// end of its job and bring the job back.
func (c *compaction) recheck(i int) bool {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	return c.isCurrent(&c.sources[i])
}

// isCurrent requires Mu.
func (c *compaction) isCurrent(from *source) bool {
	if from.note.Size > 0 {
		return c.notes[from.noteKey].at == from.note
	}
	_, e := c.Find(from.id)
	return e != nil && e.job == from.job && e.progress == from.progress
}

// adopt points the index to the copies.
func (c *compaction) adopt(at []wal.Pos, _ error) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	for i, copied := range at {
		from := &c.sources[i]
		switch {
		case copied.Size == 0 || !c.isCurrent(from):
		case from.note.Size > 0:
			ref := c.notes[from.noteKey]
			c.replace(&ref.at, copied)
			c.notes[from.noteKey] = ref
		default:
			_, e := c.Find(from.id)
			c.relocate(e, copied, wal.Pos{})
		}
	}
}
