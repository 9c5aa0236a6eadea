package logwriter

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

func TestAStalledReaderLosesOnlyTheCountedLinesAndKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		w := New(pipe, metrics.NewSet())
		const total, lineBytes = 10_000, 1000
		line := func(i int) string { return fmt.Sprintf("%0*d\n", lineBytes-1, i) }
		for i := range total {
			fmt.Fprint(w, line(i))
			synctest.Wait()
		}
		go func() {
			w.Close()
			pipe.Close()
		}()
		got, _ := io.ReadAll(reader)

		kept := 1 + maxQueuedBytes/lineBytes
		var want strings.Builder
		for i := range kept {
			want.WriteString(line(i))
		}
		if string(got) != want.String() || int(w.dropped.Get()) != total-kept {
			t.Errorf("read %d lines and counted %d as dropped, want the first %d and the rest", len(got)/lineBytes, w.dropped.Get(), kept)
		}
	})
}

func TestCloseGivesUpOnAStalledReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		defer reader.Close()
		w, began := New(pipe, metrics.NewSet()), time.Now()
		fmt.Fprintln(w, "never read")
		w.Close()
		if waited := time.Since(began); waited != closeTimeout {
			t.Errorf("Close took %v, want %v", waited, closeTimeout)
		}
	})
}

// smallDisk takes bytes until it has no room.
type smallDisk struct {
	room int
	text string
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n := min(len(p), d.room)
	d.text, d.room = d.text+string(p[:n]), d.room-n
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestTheLogGoesOnWithAFreshLineOnceAFullDiskHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &smallDisk{room: 6}
		w := New(disk, metrics.NewSet())
		for _, line := range []string{"one", "two", "three"} {
			fmt.Fprintln(w, line)
			synctest.Wait()
		}
		disk.room = 100
		fmt.Fprintln(w, "four")
		w.Close()
		if disk.text != "one\ntw\nfour\n" || w.dropped.Get() != 2 {
			t.Errorf("the disk holds %q, and %d lines count as dropped", disk.text, w.dropped.Get())
		}
	})
}
