package scheduler

// arity is how many children a slot has in a timeHeap. Each level of a large heap
// costs a wait for memory, in which the times of four entries arrive as soon as two.
const arity = 4

// timeHeap orders slots by a time, earliest first, at four bytes each. It is not on
// container/heap, which would allocate for each slot that goes in or out.
type timeHeap struct{ slots slotArray }

// timeline says what time a slot has in a timeHeap, and remembers where it lies there.
type timeline interface {
	timeOf(Slot) int64
	setIndex(Slot, int)
}

func (h *timeHeap) len() int { return h.slots.len }

// at returns the slot at index i. The earliest is at 0.
func (h *timeHeap) at(i int) Slot { return *h.slots.at(i) }

func (h *timeHeap) push(t timeline, slot Slot) {
	h.slots.push(slot)
	h.sift(t, h.len()-1, slot)
}

func (h *timeHeap) remove(t timeline, i int) {
	if last := h.slots.pop(); i < h.len() {
		h.sift(t, i, last)
	}
}

// sift puts slot in the hole at i, once that has moved up or down as far as it must.
func (h *timeHeap) sift(t timeline, i int, slot Slot) {
	at := t.timeOf(slot)
	fillHole := func(with Slot) {
		*h.slots.at(i) = with
		t.setIndex(with, i)
	}
	for ; i > 0 && t.timeOf(h.at((i-1)/arity)) > at; i = (i - 1) / arity {
		fillHole(h.at((i - 1) / arity))
	}
	for {
		next, earliest := i, at
		for child, end := h.children(i); child < end; child++ {
			if childAt := t.timeOf(h.at(child)); childAt < earliest {
				next, earliest = child, childAt
			}
		}
		if next == i {
			break
		}
		fillHole(h.at(next))
		i = next
	}
	fillHole(slot)
}

// children returns the range of indexes just below i, which may be empty.
func (h *timeHeap) children(i int) (first, end int) {
	return arity*i + 1, min(arity*(i+1)+1, h.len())
}

// upTo yields the slots at and below index i whose time is at most limit, and looks
// at few others. It reports whether yield asked for more.
func (h *timeHeap) upTo(t timeline, i int, limit int64, yield func(Slot) bool) bool {
	if i >= h.len() || t.timeOf(h.at(i)) > limit {
		return true
	}
	more := yield(h.at(i))
	for child, end := h.children(i); more && child < end; child++ {
		more = h.upTo(t, child, limit, yield)
	}
	return more
}
