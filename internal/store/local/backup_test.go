package local

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"relay/internal/job"
)

// descriptorsIn counts this process's open files in dir.
func descriptorsIn(t *testing.T, dir string) (n int) {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Skip("needs /proc")
	}
	for _, fd := range open {
		if path, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(path, dir) {
			n++
		}
	}
	return n
}

func TestABackupOpensOneFileAtATimeAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	const segments = 40
	b := openBench(t, t.TempDir(), Options{segmentSize: 4 << 10})
	for range segments {
		b.put(newJob("mail", strings.Repeat("x", 5<<10)))
	}
	before := descriptorsIn(t, b.dir)
	pr, pw := io.Pipe()
	go func() {
		archive := tar.NewWriter(pw)
		check(b.Backup(b.ctx, archive))
		pw.CloseWithError(archive.Close())
	}()
	var backup bytes.Buffer
	must(io.CopyN(&backup, pr, 8<<10))
	if more := descriptorsIn(t, b.dir) - before; more > 1 {
		t.Errorf("it has %d files open", more)
	}
	check(b.Scrub(b.ctx, ignoreProgress))
	must(io.Copy(&backup, pr))
	if got := must(openBench(t, restore(t, &backup), Options{}).List(b.ctx, job.Filter{}, job.Page{Limit: 1})).Total; got != segments {
		t.Errorf("it holds %d jobs", got)
	}

	wantNoTemp := func() {
		t.Helper()
		if left := must(filepath.Glob(filepath.Join(b.dir, "TEMP-*"))); len(left) > 0 {
			t.Errorf("%q is left", left)
		}
	}
	wantNoTemp()
	must(b.folder.MakeTemp()) // as a crash leaves it
	b.reopen()
	wantNoTemp()
}
