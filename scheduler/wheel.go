package scheduler

import "math/bits"

const (
	digitBits = 6
	buckets   = 1 << digitBits
	levels    = (64 + digitBits - 1) / digitBits // enough for any time
)

// wheel is a hierarchical timing wheel of entries, by their AtMs. Read a time as a
// number in base 64: an entry lies on the level of the highest digit in which its
// time differs from now, in the bucket for that digit. When time reaches a bucket, its
// entries fire or move down, so each is touched at most once per level. Empty
// stretches of time are skipped, not stepped through.
type wheel struct {
	entries  *slab[Entry]
	now      int64          // earlier than the time of every entry
	occupied [levels]uint64 // a bit for each bucket that is not empty
	buckets  [levels][buckets]list
}

// add takes an entry whose time is later than now.
func (w *wheel) add(slot Slot, now int64) {
	w.rewind(now)
	level, digit := w.locate(slot)
	w.buckets[level][digit].push(w.entries, slot)
	w.occupied[level] |= 1 << digit
}

func (w *wheel) remove(slot Slot) {
	level, digit := w.locate(slot)
	bucket := &w.buckets[level][digit]
	bucket.remove(w.entries, slot)
	if bucket.head == 0 {
		w.occupied[level] &^= 1 << digit
	}
}

// locate puts an entry that is firing, whose time is now, on the lowest level.
func (w *wheel) locate(slot Slot) (level int, digit int64) {
	at := w.entries.at(slot).AtMs
	level = (bits.Len64(uint64(at^w.now)|1) - 1) / digitBits
	return level, at >> (level * digitBits) % buckets
}

// earliest returns the first bucket that is not empty, and when time reaches it.
func (w *wheel) earliest() (level, digit int, start int64, ok bool) {
	for level, occupied := range w.occupied {
		if occupied != 0 {
			digit, shift := bits.TrailingZeros64(occupied), level*digitBits
			higher := w.now >> (shift + digitBits) << (shift + digitBits)
			return level, digit, higher | int64(digit)<<shift, true
		}
	}
	return 0, 0, 0, false
}

// advance moves time on to now. It fires the entries that are due, earliest first,
// and in the order added within a millisecond. fire must remove the entry.
func (w *wheel) advance(now int64, fire func(Slot)) {
	w.rewind(now)
	for {
		level, digit, start, ok := w.earliest()
		if !ok || start > now {
			w.now = now
			return
		}
		w.now = start
		bucket := &w.buckets[level][digit]
		if level == 0 {
			fire(bucket.head)
			continue
		}
		moving := *bucket
		*bucket = list{}
		w.occupied[level] &^= 1 << digit
		w.addAll(moving)
	}
}

// rewind sorts all entries anew if the clock has been set back.
func (w *wheel) rewind(now int64) {
	if now >= w.now {
		return
	}
	old := w.buckets
	*w = wheel{entries: w.entries, now: now}
	for level := range old {
		for _, bucket := range old[level] {
			w.addAll(bucket)
		}
	}
}

func (w *wheel) addAll(l list) {
	for slot := l.head; slot != 0; {
		next := w.entries.at(slot).next
		w.add(slot, w.now)
		slot = next
	}
}
