package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sort"

	"relay/internal/job"
	"relay/internal/store/governor"
)

const (
	// scanStep is how many entries a scan looks at before it lets Add in.
	scanStep = 2048
	// searchReadBytes is how much of a file a search reads at once.
	searchReadBytes = 64 << 10
)

// Get returns the record of a finished request, if the log still has it.
func (l *Log) Get(id job.ID) (job.Record, bool) {
	r := reader{log: l}
	defer r.close()
	j, status, ok := decode(r.payload(id))
	if !ok {
		return job.Record{}, false
	}
	return j.Record(status), true
}

// List returns one page of the requests that f picks. It reads only that page
// from the disk, unless f asks for more than the index knows.
func (l *Log) List(ctx context.Context, f job.Filter, p job.Page) (job.Listing, error) {
	r := reader{log: l, steps: l.opts.Governor.Steps()}
	defer r.close()
	pager, isSearch := job.Pager{Page: p}, f.NeedsJob()
	if isSearch {
		r.readBytes = searchReadBytes
	}

	if err := l.each(ctx, &f, func(id job.ID) {
		if !isSearch || matches(&f, r.payload(id)) {
			pager.Offer(id)
		}
	}); err != nil {
		return job.Listing{}, err
	}

	r.readBytes = 0
	ids, listing := pager.Result()
	for _, id := range ids {
		if j, status, ok := decode(r.payload(id)); ok {
			listing.Items = append(listing.Items, j.Brief(status))
		}
	}
	return listing, nil
}

// Scan yields each request that f picks, without its headers or body.
func (l *Log) Scan(ctx context.Context, f job.Filter, yield func(*job.Job)) error {
	r := reader{log: l, readBytes: searchReadBytes, steps: l.opts.Governor.Steps()}
	defer r.close()
	err := l.each(ctx, &f, func(id job.ID) {
		if j, _, ok := decode(r.payload(id)); ok && f.Matches(&j) {
			yield(&j)
		}
	})
	if r.err != nil {
		return fmt.Errorf("%w: the request log: %w", job.ErrUnavailable, r.err)
	}
	return err
}

// each yields the ids that f allows, from the last that was added to the first.
func (l *Log) each(ctx context.Context, f *job.Filter, yield func(job.ID)) error {
	l.listing.RLock()
	defer l.listing.RUnlock()
	l.mu.Lock()
	n := l.index.next - 1
	l.mu.Unlock()
	var picked []job.ID
	for n > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		picked, n = l.scan(f, n, picked[:0])
		for _, id := range picked {
			yield(id)
		}
		if n > 0 {
			l.opts.Governor.Rest()
		}
	}
	return nil
}

// matches reports whether f picks the record. One that lacks the bytes of a value
// which must match exactly is not worth decoding.
func matches(f *job.Filter, payload []byte) bool {
	if !bytes.Contains(payload, []byte(cmp.Or(f.Key, f.TraceID, f.Endpoint, f.Tenant))) {
		return false
	}
	j, _, ok := decode(payload)
	return ok && f.Matches(&j)
}

// scan appends the ids that f allows among scanStep entries from number n down,
// and returns the number to go on from, or 0 at the end.
func (l *Log) scan(f *job.Filter, n uint64, picked []job.ID) ([]job.ID, uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range scanStep {
		if n < l.index.first {
			return picked, 0
		}
		if e := l.index.at(n); !e.gone && f.Allows(l.index.facts(e)) {
			picked = append(picked, e.id)
		}
		n--
	}
	return picked, n
}

// reader reads records for one goroutine, keeping the last file it used open.
type reader struct {
	log *Log
	// readBytes is how much to read at once. A search goes from new to old, so
	// what is read besides a record is what lies before it.
	readBytes uint64
	read      span // what was read last
	steps     governor.Steps
	file      *os.File
	fileStart uint64
	opened    []byte // memory for a decrypted payload
	err       error  // why a file that exists could not be read, if one could not
}

// payload returns the payload of a request's record, which is valid until the next
// call. It is nil if the request is unknown, or evicted or damaged since it was indexed.
func (r *reader) payload(id job.ID) []byte {
	from, to, in := r.locate(id)
	if from == to {
		return nil
	}
	r.steps.Did(int(to - from))
	if !r.read.holds(from) || to > r.read.end() {
		if err := r.readFile(in, min(from, max(in.start, to-min(to, r.readBytes))), to); err != nil {
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
				r.err = err
			}
			r.read = span{}
			return nil
		}
	}
	payload, ok := unframe(r.read.bytes[from-r.read.start:], from)
	if !ok {
		return nil
	}
	if r.log.opts.Keys != nil {
		if facts, sealed, isSealed := cutSealed(payload); isSealed {
			r.opened, _ = r.log.opts.Keys.Open(append(r.opened[:0], facts...), sealed, facts[:len(id)]) // nil if it fails
			return r.opened
		}
	}
	return payload
}

// locate returns where in the stream the record lies; the range is empty if there
// is none. It copies a record that is still in memory to r.read, and for any
// other returns the segment.
func (r *reader) locate(id job.ID) (from, to uint64, in segment) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.index.find(id)
	if e == nil {
		return 0, 0, in
	}
	from, to = e.pos, e.pos+uint64(e.size)
	for _, s := range [...]span{l.pending, l.writing} {
		if s.holds(from) {
			r.read = span{from, append(r.read.bytes[:0], s.bytes[from-s.start:to-s.start]...)}
			return from, to, in
		}
	}
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > from })
	if i == len(l.segments) {
		return 0, 0, in
	}
	return from, to, l.segments[i]
}

// readFile fills r.read with a stretch of the stream that lies in one segment.
func (r *reader) readFile(in segment, from, to uint64) (err error) {
	if r.file == nil || r.fileStart != in.start {
		r.close()
		if r.file, err = os.Open(r.log.path(in.start)); err != nil {
			return err
		}
		r.fileStart = in.start
	}
	size := int(to - from)
	r.read = span{from, slices.Grow(r.read.bytes[:0], size)[:size]}
	_, err = r.file.ReadAt(r.read.bytes, int64(headerSize)+int64(from-in.start))
	return err
}

func (r *reader) close() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}
