package history

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"relay/internal/job"
	"relay/internal/store"
)

const (
	// rewriteBytes is how much a rewrite copies before it syncs. With what Add
	// encodes meanwhile it stays well below maxBuffered.
	rewriteBytes = 1 << 20
	// stepTimeout bounds the wait for one step of a rewrite or a backup.
	stepTimeout = 20 * time.Second
)

// Forget removes requests from the log. Their bytes stay until the next Rewrite.
func (l *Log) Forget(ids []job.ID) {
	for batch := range slices.Chunk(ids, scanStep) {
		l.mu.Lock()
		for _, id := range batch {
			if e := l.index.find(id); e != nil {
				e.gone = true
			}
		}
		l.mu.Unlock()
	}
}

// Rewrite copies the requests that the log holds to its end, under the first
// encryption key, and deletes the files that they were in. So it leaves no byte
// of a forgotten or evicted request, and none under another key.
//
// It runs on a full disk too, in the room that the folder's reserve has left, since
// it deletes about as much as it writes, a step later.
//
// If it is interrupted some requests are in the log twice, and the later counts. If a
// write fails, the copies wait in memory and their old files stay.
func (l *Log) Rewrite(ctx context.Context, report store.Report) error {
	var old segment // the stretch of the stream to be rid of
	if err := l.inWriter(ctx, func() error {
		l.rewriting = true
		err := l.writePending()
		l.closeFile()
		l.mu.Lock()
		defer l.mu.Unlock()
		old = (segment{l.pending.start, l.pending.start})
		if len(l.segments) > 0 {
			old.start = l.segments[0].start
		}
		return err
	}); err != nil {
		return err
	}
	for reached := old.start; reached < old.end; {
		// A list goes through the index from new to old, and would miss a request that moved behind it.
		l.listing.Lock()
		err := l.inWriter(ctx, func() (err error) {
			reached, err = l.copyOldest(old.end)
			return err
		})
		l.listing.Unlock()
		if err != nil {
			return err
		}
		report(int64(reached-old.start), int64(old.end-old.start))
	}
	return l.inWriter(ctx, func() error { return l.removeBefore(old.end) })
}

// copyOldest moves a batch of the oldest entries before end to the end of the
// stream, and returns the position up to which none is left.
func (l *Log) copyOldest(end uint64) (reached uint64, _ error) {
	var batch []entry
	reached = end
	l.mu.Lock()
	for n, size := l.index.first, 0; n < l.index.next && l.index.at(n).pos < end; n++ {
		e := l.index.at(n)
		if size >= rewriteBytes {
			reached = e.pos
			break
		}
		if !e.gone {
			batch, size = append(batch, *e), size+int(e.size)
		}
	}
	l.mu.Unlock()

	l.rewriting = true
	r := reader{log: l}
	defer r.close()
	for _, e := range batch {
		j, status, ok := decode(r.payload(e.id))
		if r.err != nil {
			return 0, r.err
		}
		l.mu.Lock()
		if now := l.index.find(e.id); ok && now != nil && now.pos == e.pos {
			l.add(&j, status)
		}
		l.mu.Unlock()
	}
	if err := l.writePending(); err != nil {
		return 0, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.index.evictBefore(reached)
	return reached, nil
}

// removeBefore deletes, durably, every file that starts before end.
func (l *Log) removeBefore(end uint64) error {
	l.prune()
	dir, err := os.Open(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names { // prune gives up on a file that it cannot delete
		if start, ok := parseSegmentName(name); ok && start < end {
			err = errors.Join(err, os.Remove(l.path(start)))
		}
	}
	return errors.Join(err, dir.Sync())
}

// Backup writes the log's files, in a folder of the name that its own has.
func (l *Log) Backup(ctx context.Context, archive *tar.Writer) error {
	var segments []segment
	if err := l.inWriter(ctx, func() error {
		l.flush() // a full disk is no reason to go without a backup
		segments = slices.Clone(l.segments)
		return nil
	}); err != nil {
		return err
	}
	folder := filepath.Base(l.dir) + "/"
	if err := store.Archive(archive, folder, 0, nil); err != nil {
		return err
	}
	for _, s := range segments {
		data, err := os.ReadFile(l.path(s.start))
		if errors.Is(err, fs.ErrNotExist) { // its requests have been evicted since
			continue
		} else if err != nil {
			return err
		}
		size := min(len(data), headerSize+int(s.end-s.start)) // the last may end in half of a later write
		if err := store.Archive(archive, folder+segmentName(s.start), int64(size), l.opts.Governor.Reader(bytes.NewReader(data))); err != nil {
			return err
		}
	}
	return nil
}

// inWriter runs step on the goroutine that owns the files. After an error the step may still be running.
func (l *Log) inWriter(ctx context.Context, step func() error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stepTimeout, errors.New("the disk does not answer"))
	defer cancel()
	done := make(chan error, 1)
	select {
	case l.steps <- func() { done <- step() }:
		select {
		case err = <-done:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	case <-l.stopped:
		err = errors.New("it is closed")
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: the request log: %w", job.ErrUnavailable, err)
	}
	return nil
}
