package scheduler

import (
	"maps"
	"math/bits"
)

// All containers here give their memory back as they empty. Their zero values are empty.

// table is a map that shrinks, which Go's own never do. Read m directly.
type table[K comparable, V any] struct {
	m    map[K]V
	peak int
}

func (t *table[K, V]) put(key K, value V) {
	if t.m == nil {
		t.m = map[K]V{}
	}
	t.m[key] = value
	t.peak = max(t.peak, len(t.m))
}

func (t *table[K, V]) delete(key K) {
	delete(t.m, key)
	if isMostlyEmpty(len(t.m), t.peak) {
		t.m, t.peak = maps.Collect(maps.All(t.m)), len(t.m)
	}
}

// isMostlyEmpty reports whether a container is worth copying to a smaller one.
func isMostlyEmpty(used, room int) bool { return room > 256 && used < room/16 }

const chunkSize = 1024

// chunk is two allocations, since the runtime rounds a large one up to pages of 8 KB.
// The values fill theirs exactly, and taken would add a page to them.
type chunk[T any] struct {
	values *[chunkSize]T
	taken  *[chunkSize / 64]uint64
}

// slab holds values in numbered slots, from 1. It grows a chunk at a time, so that
// nothing is ever copied, and fills the lowest free slot first.
type slab[T any] struct {
	chunks []chunk[T] // zero where one is empty
	used   []uint16   // slots of each chunk
	open   int        // no chunk below this has room
	spare  chunk[T]   // spares a size that hovers at a chunk's edge an allocation per value
}

func (s *slab[T]) at(slot Slot) *T { return &s.chunks[(slot-1)/chunkSize].values[(slot-1)%chunkSize] }

func (s *slab[T]) add() (Slot, *T) {
	for s.open < len(s.used) && s.used[s.open] == chunkSize {
		s.open++
	}
	if s.open == len(s.used) {
		s.chunks, s.used = append(s.chunks, chunk[T]{}), append(s.used, 0)
	}
	i := 0
	if taken := s.chunks[s.open].taken; taken != nil {
		for ^taken[i/64] == 0 {
			i += 64
		}
		i += bits.TrailingZeros64(^taken[i/64])
	}
	slot := Slot(s.open*chunkSize + i + 1)
	return slot, s.take(slot)
}

// take fills a slot that is free, and has been in use or is the lowest.
func (s *slab[T]) take(slot Slot) *T {
	n, i := int((slot-1)/chunkSize), (slot-1)%chunkSize
	if s.used[n] == 0 {
		if s.spare.values == nil {
			s.spare = chunk[T]{new([chunkSize]T), new([chunkSize / 64]uint64)}
		}
		s.chunks[n], s.spare = s.spare, chunk[T]{}
	}
	s.chunks[n].taken[i/64] |= 1 << (i % 64)
	s.used[n]++
	return &s.chunks[n].values[i]
}

func (s *slab[T]) remove(slot Slot) {
	n, i := int((slot-1)/chunkSize), (slot-1)%chunkSize
	c := s.chunks[n]
	clear(c.values[i : i+1])
	c.taken[i/64] &^= 1 << (i % 64)
	s.open = min(s.open, n)
	s.used[n]--
	if s.used[n] == 0 {
		s.chunks[n], s.spare = chunk[T]{}, c
	}
}

const pageSlots = 1024

// slotArray is a []Slot in pages. A slice of millions would stop its owner for
// milliseconds whenever it was copied to grow or shrink.
type slotArray struct {
	pages []*[pageSlots]Slot
	len   int
}

func (a *slotArray) at(i int) *Slot { return &a.pages[uint(i)/pageSlots][uint(i)%pageSlots] }

func (a *slotArray) push(slot Slot) {
	if a.len == len(a.pages)*pageSlots {
		a.pages = append(a.pages, new([pageSlots]Slot))
	}
	*a.at(a.len) = slot
	a.len++
}

// pop keeps up to two pages of room, for a length that hovers at a page's edge.
func (a *slotArray) pop() Slot {
	a.len--
	if last := len(a.pages) - 1; a.len == (last-1)*pageSlots {
		a.pages[last], a.pages = nil, a.pages[:last]
	}
	return *a.at(a.len)
}

// list is a doubly linked list of entries. An entry is in one list at most.
type list struct{ head, tail Slot }

func (l *list) push(entries *slab[Entry], slot Slot) {
	e := entries.at(slot)
	e.prev, e.next = l.tail, 0
	if l.tail == 0 {
		l.head = slot
	} else {
		entries.at(l.tail).next = slot
	}
	l.tail = slot
}

func (l *list) remove(entries *slab[Entry], slot Slot) {
	e := entries.at(slot)
	if e.prev == 0 {
		l.head = e.next
	} else {
		entries.at(e.prev).next = e.next
	}
	if e.next == 0 {
		l.tail = e.prev
	} else {
		entries.at(e.next).prev = e.prev
	}
}
