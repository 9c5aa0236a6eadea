package scheduler

import (
	"math/bits"
	"slices"
)

const (
	digitBits = 6
	buckets   = 1 << digitBits
	levels    = (64 + digitBits - 1) / digitBits // enough for any tick
)

// Wheel is a hierarchical timing wheel. Read a tick as a number in base 64: a
// ticket lies on the level of the highest digit in which its due tick differs
// from now, in the bucket for that digit. When time reaches a bucket, its
// tickets fire or move down, so each is touched at most once per level. Empty
// stretches of time are skipped, not stepped through.
//
// The zero Wheel is empty and stands at tick 0.
type Wheel struct {
	now      uint64
	size     int
	occupied [levels]uint64 // a bit for each bucket that is not empty
	buckets  [levels][buckets][]timed
}

type timed struct {
	due    uint64
	ticket Ticket
}

// Len returns how many tickets wait.
func (w *Wheel) Len() int { return w.size }

// Add makes t fire at the tick due, or at the next tick if that has passed.
func (w *Wheel) Add(due uint64, t Ticket) {
	w.place(timed{max(due, w.now+1), t})
	w.size++
}

func (w *Wheel) place(t timed) {
	level := (bits.Len64(t.due^w.now) - 1) / digitBits
	digit := t.due >> (level * digitBits) % buckets
	w.buckets[level][digit] = append(w.buckets[level][digit], t)
	w.occupied[level] |= 1 << digit
}

// Next returns the first tick at which Advance has work. No ticket is due earlier.
func (w *Wheel) Next() (tick uint64, ok bool) {
	_, _, tick, ok = w.earliest()
	return tick, ok
}

func (w *Wheel) earliest() (level, digit int, start uint64, ok bool) {
	for level, occupied := range w.occupied {
		if occupied != 0 {
			digit, shift := bits.TrailingZeros64(occupied), level*digitBits
			higher := w.now >> (shift + digitBits) << (shift + digitBits)
			return level, digit, higher | uint64(digit)<<shift, true
		}
	}
	return 0, 0, 0, false
}

// Advance moves time on to now and fires the tickets that are due, earliest
// first, and in the order added within a tick. fire may call Add.
func (w *Wheel) Advance(now uint64, fire func(Ticket)) {
	for {
		level, digit, start, ok := w.earliest()
		if !ok || start > now {
			w.now = max(w.now, now)
			return
		}
		bucket := w.buckets[level][digit]
		w.buckets[level][digit] = nil
		w.occupied[level] &^= 1 << digit
		w.now = start
		for _, t := range bucket {
			if t.due > start {
				w.place(t)
				continue
			}
			w.size--
			fire(t.ticket)
		}
	}
}

// Purge removes the void tickets.
func (w *Wheel) Purge(isVoid func(Ticket) bool) {
	for level := range w.buckets {
		for digit, bucket := range w.buckets[level] {
			kept := slices.Clone(slices.DeleteFunc(bucket, func(t timed) bool { return isVoid(t.ticket) }))
			w.buckets[level][digit] = kept
			w.size -= len(bucket) - len(kept)
			if len(kept) == 0 {
				w.occupied[level] &^= 1 << digit
			}
		}
	}
}
