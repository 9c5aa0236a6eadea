package scheduler

import (
	"hash/maphash"
	"math/bits"

	"relay/internal/job"
)

const (
	pageBuckets = 512
	idsPerPage  = 2 * pageBuckets // the index grows at this load, and shrinks at a quarter of it
)

// idIndex finds a job's slot by its id. It is a hash table whose chains run through the
// entries, so a job costs it only half a bucket, four bytes; a Go map takes about sixteen.
//
// It grows and shrinks a page at a time, by linear hashing, and so never rehashes more
// than a few thousand ids at once: a new last page takes over half the ids of its parent,
// the page whose number is the same but for the top bit.
type idIndex struct {
	entries  *slab[Entry]
	pages    []*bucketPage
	len      int
	reserved int // it keeps room for so many ids, however few it has
}

type bucketPage [pageBuckets]bucket

type bucket struct {
	first Slot
	// filter is a Bloom filter of the ids that the chain has held since it was last empty.
	// It spares most searches for a new id the chain, each step of which is a cache miss.
	filter uint32
}

// parentOf requires a page other than 0.
func parentOf(page int) int { return page &^ (1 << (bits.Len(uint(page)) - 1)) }

// locate returns the bucket that an id belongs in, and the id's two bits of its filter.
// There must be a page.
func (x *idIndex) locate(id job.ID) (b *bucket, filterBits uint32) {
	hash, last := maphash.Comparable(hashSeed, id), len(x.pages)-1
	page := int(hash>>32) & (1<<bits.Len(uint(last)) - 1)
	if page > last {
		page = parentOf(page)
	}
	return &x.pages[page][hash%pageBuckets], 1<<(hash>>16%32) | 1<<(hash>>24%32)
}

// find returns 0 if no entry has the id.
func (x *idIndex) find(id job.ID) Slot {
	if x.len == 0 {
		return 0
	}
	b, filterBits := x.locate(id)
	if b.filter&filterBits != filterBits {
		return 0
	}
	slot := b.first
	for slot != 0 && x.entries.at(slot).ID != id {
		slot = x.entries.at(slot).chain
	}
	return slot
}

func (x *idIndex) add(slot Slot) {
	x.len++
	if x.len > len(x.pages)*idsPerPage {
		x.grow()
	}
	x.link(slot)
}

func (x *idIndex) remove(slot Slot) {
	e := x.entries.at(slot)
	b, _ := x.locate(e.ID)
	link := &b.first
	for *link != slot {
		link = &x.entries.at(*link).chain
	}
	*link = e.chain
	if b.first == 0 {
		b.filter = 0
	}
	x.len--
	if max(4*x.len, x.reserved) < (len(x.pages)-1)*idsPerPage {
		x.shrink()
	}
}

// reserve leaves just enough pages for n ids, or for those it has if they are more.
func (x *idIndex) reserve(n int) {
	x.reserved = n
	pages := max(1, (max(n, x.len)+idsPerPage-1)/idsPerPage)
	for len(x.pages) < pages {
		x.grow()
	}
	for len(x.pages) > pages {
		x.shrink()
	}
}

func (x *idIndex) grow() {
	x.pages = append(x.pages, new(bucketPage))
	if last := len(x.pages) - 1; last > 0 {
		x.rehash(x.pages[parentOf(last)])
	}
}

func (x *idIndex) shrink() {
	last := len(x.pages) - 1
	page := x.pages[last]
	x.pages[last], x.pages = nil, x.pages[:last]
	x.rehash(page)
}

// link puts an entry at the head of its chain.
func (x *idIndex) link(slot Slot) {
	e := x.entries.at(slot)
	b, filterBits := x.locate(e.ID)
	e.chain, b.first = b.first, slot
	b.filter |= filterBits
}

// rehash empties a page, and links its entries where they now belong. It walks the
// chains breadth first, so that the processor can wait for many entries at once.
func (x *idIndex) rehash(page *bucketPage) {
	slots := make([]Slot, 0, 3*idsPerPage) // on the stack; a page about to be split holds up to two loads
	for _, b := range page {
		if b.first != 0 {
			slots = append(slots, b.first)
		}
	}
	for i := 0; i < len(slots); i++ {
		if next := x.entries.at(slots[i]).chain; next != 0 {
			slots = append(slots, next)
		}
	}
	clear(page[:])
	for _, slot := range slots {
		x.link(slot)
	}
}
