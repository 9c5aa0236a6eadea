package local

import (
	"cmp"
	"errors"

	"relay/internal/job"
	"relay/internal/store/codec"
	"relay/scheduler"
	"relay/wal"
)

// batch writes new entries: accepted jobs, callbacks, or jobs that move. Each area
// that it has jobs for gets one write, and so one sync. Batches are pooled, since
// every 202 takes one.
type batch struct {
	*Store
	jobs    []encodedJob
	buf     []byte // holds the job records
	hidden  bool   // someone else exposes the jobs, once they are durable
	mode    wal.Mode
	writes  [scheduler.Areas]wal.Write
	result  chan error // one for each write, and errStillWriting before it if that stalls
	pending int        // results that are yet to be received
}

type encodedJob struct {
	scheduler.Job
	order            job.Digest
	dedup            job.Dedup
	replace          job.Replace // set by plan
	record, response wal.Record
	slot             scheduler.Slot // 0 unless it has been entered
	seq              uint64         // its number in the order of acceptance, from then on
}

// takeBatch returns an empty batch with room for items of this size.
func (s *Store) takeBatch(size int) *batch {
	b, _ := s.batches.Get().(*batch)
	if b == nil {
		b = s.newBatch()
	}
	if cap(b.buf) < size {
		b.buf = make([]byte, 0, size)
	}
	return b
}

func (s *Store) newBatch() *batch {
	b := &batch{Store: s, result: make(chan error, 2*scheduler.Areas)}
	for area := range scheduler.Areas {
		b.writes[area].OnStall = func() { b.result <- errStillWriting }
		b.writes[area].Done = func(at []wal.Pos, err error) {
			s.mu.Lock()
			defer s.unlock()
			b.written(area, at, err)
		}
	}
	return b
}

// recycle leaves alone a batch whose write is still under way.
func (b *batch) recycle() {
	if b.pending == 0 && cap(b.buf) <= maxPooledBytes {
		b.reset()
		b.batches.Put(b)
	}
}

func (b *batch) reset() {
	clear(b.jobs)
	b.jobs, b.buf, b.hidden, b.mode = b.jobs[:0], b.buf[:0], false, wal.Once
	for area := range b.writes {
		clear(b.writes[area].Records)
		b.writes[area].Records = b.writes[area].Records[:0]
	}
}

// encode adds a job to the batch, with its response if it has one.
func (b *batch) encode(it *item) {
	it.hasResponse = it.response != nil
	record := appendJob(wal.RecordIn(b.buf[len(b.buf):][:it.size()]), it, b.Keys)
	b.buf = b.buf[:len(b.buf)+min(len(record), it.size())]
	j := encodedJob{order: it.OrderDigest(), dedup: it.Dedup, record: record, Job: scheduler.Job{
		ID: it.ID, Partition: it.Partition(), Area: it.area(), Version: it.version, Size: record.Size(), ExpiresMs: codec.Millis(it.ExpiresAt),
		KeyHash: scheduler.Hash(it.Key), TraceHash: scheduler.Hash(it.TraceID), Progress: it.progress().inArea(it.area(), codec.CeilMillis(it.keptUntil)),
		DiedOfExpiry: it.DiedOfExpiry(),
	}}
	if it.response != nil {
		j.response = encodeResponse(it.ID, it.response, b.Keys)
	}
	b.jobs = append(b.jobs, j)
}

// enter gives a job its entry, unless the area has one with its id. It requires mu,
// as do submit and written.
func (b *batch) enter(j *encodedJob) {
	if _, e := b.sched.Find(j.Area, j.ID); e == nil {
		b.lastSeq++
		j.slot, j.seq = b.sched.Add(&j.Job), b.lastSeq
		b.sched.JoinOrder(j.slot, j.order)
	}
}

// submit hands the records of the entered jobs to their logs.
func (b *batch) submit() {
	for i := range b.jobs {
		if j := &b.jobs[i]; j.slot != 0 && j.record != nil {
			w := &b.writes[j.Area]
			w.Records = append(w.Records, setSeq(j.record, j.seq))
			if j.response != nil {
				w.Records = append(w.Records, setSeq(j.response, j.seq))
			}
		}
	}
	for area := range scheduler.Areas {
		if w := &b.writes[area]; len(w.Records) > 0 {
			w.Mode = b.mode
			b.pending++
			if err := b.logs[area].Submit(w); err != nil {
				b.written(area, nil, err)
			}
		}
	}
}

// errStillWriting is no write's result: it says that one has stalled, and its result is yet to come.
var errStillWriting = errors.New("the write has stalled")

// await waits for the submitted writes, unless one stalls.
func (b *batch) await() (err error) {
	for ; b.pending > 0; b.pending-- {
		failure := <-b.result
		if errors.Is(failure, errStillWriting) {
			return unavailable(wal.ErrStalled)
		}
		err = cmp.Or(err, unavailable(failure))
	}
	return err
}

// awaitThroughStalls waits for the submitted writes for as long as the disk takes.
func (b *batch) awaitThroughStalls() (err error) {
	for b.pending > 0 {
		if result := <-b.result; !errors.Is(result, errStillWriting) {
			err = cmp.Or(err, result)
			b.pending--
		}
	}
	return err
}

// written takes in the result of one area's write.
func (b *batch) written(area scheduler.Area, at []wal.Pos, err error) {
	for i := range b.jobs {
		j := &b.jobs[i]
		switch {
		case j.slot == 0 || j.Area != area:
			continue
		case err != nil:
			b.remove(j.slot)
			if !b.hidden {
				b.freeKey(j.ID, j.dedup)
			}
			continue
		case j.response != nil:
			b.setRecords(j.slot, at[0], at[1])
			at = at[2:]
		default:
			b.setRecords(j.slot, at[0], wal.Pos{})
			at = at[1:]
		}
		if !b.hidden {
			b.sched.Expose(j.slot)
			b.notify(j.ID)
		}
	}
	b.result <- err
}

// writeHidden makes items durable, whatever the quotas, and leaves them for the caller
// to expose. It waits for as long as the disk takes.
func (s *Store) writeHidden(items []item, mode wal.Mode) error {
	b := s.takeBatch(sizeOf(items))
	defer b.recycle()
	b.hidden, b.mode = true, mode
	for i := range items {
		b.encode(&items[i])
	}
	s.mu.Lock()
	for i := range b.jobs {
		b.enter(&b.jobs[i])
	}
	b.submit()
	s.unlock()
	return b.awaitThroughStalls()
}

func sizeOf(items []item) (size int) {
	for i := range items {
		size += items[i].size()
	}
	return size
}
