package local

import (
	"context"
	"time"

	"relay/internal/job"
	"relay/internal/store"
	"relay/wal"
)

// newItem bounds the wait of a job that is due after a backoff.
func newItem(j *job.Job) item {
	it := item{Job: j}
	if j.AttemptCount > 0 && !j.Due.IsZero() {
		it.maxWait = max(time.Until(j.Due), time.Millisecond)
	}
	return it
}

// Enqueue implements store.Queue. Once the jobs are on their way to the disk it waits
// for them whether or not ctx ends, so that what they hold stays counted by its caller.
func (s *Store) Enqueue(ctx context.Context, jobs []*job.Job, quota job.Quota) (receipts []job.Receipt, err error) {
	if s.isStalled() {
		return nil, unavailable(wal.ErrStalled)
	}
	s.Governor.Arrived(len(jobs))
	if needsSeveralWrites(jobs) {
		receipts, err = s.enqueueInParts(ctx, jobs, quota)
	} else {
		receipts, err = s.enqueueAtOnce(ctx, jobs, quota)
	}
	s.reportQuota(err)
	return receipts, err
}

func (s *Store) enqueueAtOnce(ctx context.Context, jobs []*job.Job, quota job.Quota) ([]job.Receipt, error) {
	size := 0
	for _, j := range jobs {
		size += (&item{Job: j}).size()
	}
	s.awaitThrottle(size)
	a := s.newAdmission(jobs, quota, size)
	for _, j := range jobs {
		it := newItem(j)
		a.encode(&it)
	}
	err := a.admit(ctx)
	if err == nil {
		err = a.await()
	}
	a.recycle()
	if err != nil {
		return nil, err
	}
	return a.receipts, nil
}

// admission decides which jobs of a batch are stored.
type admission struct {
	*batch
	quota    job.Quota
	receipts []job.Receipt
	repeats  map[int]int // for each job whose key an earlier one has, the index of that

	// What keeps the duplicates from being known without letting go of mu.
	unwritten job.ID      // a job that holds one of the keys, and is not durable yet
	unread    []job.Dedup // keys that delivered jobs hold
	delivered map[job.Digest]store.DeliveredKey
}

// newAdmission has room for records of the given size.
func (s *Store) newAdmission(jobs []*job.Job, quota job.Quota, size int) admission {
	return admission{batch: s.takeBatch(size), quota: quota, receipts: make([]job.Receipt, len(jobs)), repeats: repeatsIn(jobs)}
}

func repeatsIn(jobs []*job.Job) map[int]int {
	if len(jobs) == 1 {
		return nil
	}
	repeats, first := map[int]int{}, map[job.Dedup]int{}
	for i, j := range jobs {
		key := job.Dedup{Key: j.Dedup.Key, Inbound: j.Dedup.Inbound}
		switch earlier, seen := first[key]; {
		case j.Dedup.IsZero():
		case seen:
			repeats[i] = earlier
		default:
			first[key] = i
		}
	}
	return repeats
}

// admit enters and submits the jobs that are not duplicates, or none.
func (a *admission) admit(ctx context.Context) (err error) {
	for err == nil {
		a.mu.Lock()
		a.unwritten, a.unread = job.ID{}, nil
		err = a.findDuplicates()
		switch {
		case err != nil:
			a.unlock()
		case !a.unwritten.IsZero():
			err = a.awaitChange(ctx, a.unwritten, time.After(wal.StallAfter))
		case len(a.unread) > 0:
			a.unlock()
			err = a.readDelivered()
		default:
			if err = a.enterAll(); err == nil {
				a.submit()
			}
			a.unlock()
			return err
		}
	}
	return err
}

// findDuplicates fills in the receipts. It requires mu, as do holderOf and enterAll.
func (a *admission) findDuplicates() error {
	for i := range a.jobs {
		j := &a.jobs[i]
		a.receipts[i] = job.Receipt{ID: j.ID, Status: job.Queued}
		if j.Area == inDLQ {
			a.receipts[i].Status = job.Dead
		}
		if j.dedup.IsZero() {
			continue
		}
		var holder job.Receipt
		var content job.Digest
		if first, repeats := a.repeats[i]; repeats {
			holder, content = a.receipts[first], a.jobs[first].dedup.Content
		} else {
			holder, content = a.holderOf(j.dedup)
		}
		if holder.ID.IsZero() {
			continue
		}
		if content != j.dedup.Content && !j.dedup.Inbound {
			return &job.Refusal{Index: i, Err: job.ErrKeyReused}
		}
		a.receipts[i] = job.Receipt{ID: holder.ID, Status: holder.Status, Duplicate: true}
	}
	return nil
}

// holderOf returns who holds a key, and for what content. The receipt is zero if no
// one does, or if unwritten or unread now says why that is not known.
func (a *admission) holderOf(d job.Dedup) (job.Receipt, job.Digest) {
	keys, now := a.keySet(d), time.Now().UnixMilli()
	h, isCounted := keys.holders[d.Key]
	inWindow := h.untilMs > now
	if ref := a.notes[keys.noteKind][d.Key]; !inWindow && ref.untilMs > now {
		if key := a.delivered[d.Key]; key.Dedup.Until.UnixMilli() == ref.untilMs {
			status := job.Delivered
			if key.IsReplaced {
				status = job.Cancelled
			}
			return job.Receipt{ID: key.ID, Status: status}, key.Dedup.Content
		}
		a.unread = append(a.unread, d)
		return job.Receipt{}, job.Digest{}
	}
	if !isCounted {
		h = keys.lapsed[d.Key]
	}
	if h.id.IsZero() {
		return job.Receipt{}, job.Digest{}
	}
	switch _, e := a.sched.Lookup(h.id); {
	case e == nil: // it was damaged
	case !inWindow && (e.Area() != inQueue || e.IsDelivered()):
	case e.IsVisible() || e.IsDelivered():
		return job.Receipt{ID: h.id, Status: e.Status()}, h.content
	default:
		a.unwritten = h.id
	}
	return job.Receipt{}, job.Digest{}
}

func (a *admission) readDelivered() error {
	if a.delivered == nil {
		a.delivered = map[job.Digest]store.DeliveredKey{}
	}
	for _, d := range a.unread {
		n, err := a.readNote(a.keySet(d).noteKind, d.Key)
		if err != nil {
			return unavailable(err)
		} else if n != nil {
			a.delivered[d.Key] = deliveredKey(n)
		}
	}
	return nil
}

// enterAll gives each new job its entry and its key, or none of them.
func (a *admission) enterAll() error {
	newKeys := 0
	for i := range a.jobs {
		j := &a.jobs[i]
		if a.receipts[i].Duplicate {
			continue
		}
		if !j.dedup.IsZero() && !j.dedup.Inbound {
			newKeys++
		}
		if err := a.checkQuota(i, newKeys); err != nil {
			return err
		}
		a.enter(j)
	}
	for i := range a.jobs {
		if j := &a.jobs[i]; j.slot != 0 && !j.dedup.IsZero() {
			a.takeKey(j.ID, j.dedup)
			if j.dedup.Inbound {
				a.forgetEventIDs(a.quota.DedupKeys)
			}
		}
	}
	return nil
}

func (a *admission) removeEntered() {
	for i := range a.jobs {
		if j := &a.jobs[i]; j.slot != 0 {
			a.remove(j.slot)
			j.slot = 0
		}
	}
}
