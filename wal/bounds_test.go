package wal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// logOfSegments leaves a closed log from which a segment has been dropped, and returns those that remain.
func logOfSegments(t *testing.T, dir string, opts Options) []File {
	l := open(t, dir, opts)
	for range 12 {
		l.put(strings.Repeat("x", 100))
	}
	check(t, l.DropOldest())
	check(t, l.Close())
	return l.Files()[1:]
}

func TestASegmentMissingAtEitherEndIsReportedOnce(t *testing.T) {
	t.Parallel()
	for name, pick := range map[string]func([]File) []File{
		"oldest": func(all []File) []File { return all[:1] },
		"newest": func(all []File) []File { return all[len(all)-1:] },
		"all":    func(all []File) []File { return all },
	} {
		dir, opts := t.TempDir(), Options{SegmentSize: 300}
		lost := pick(logOfSegments(t, dir, opts))
		for _, f := range lost {
			check(t, os.Remove(f.Path))
		}
		l := open(t, dir, opts)
		if d := l.report.Damage; len(d) == 0 || d[0].File != lost[0].Path || d[0].Records == 0 || d[len(d)-1].AtLeast != (name != "oldest") {
			t.Errorf("without %s the damage is %+v", name, d)
		}
		check(t, l.Close())
		if d := open(t, dir, opts).report.Damage; len(d) > 0 {
			t.Errorf("without %s a second start finds %+v", name, d)
		}
	}
}

func TestBoundsThatAreCutOrGarbledRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	dir, opts := t.TempDir(), Options{SegmentSize: 300}
	logOfSegments(t, dir, opts)
	path := filepath.Join(dir, markerFile)
	whole, err := os.ReadFile(path)
	check(t, err)
	for i := range whole {
		garbled := append([]byte{}, whole...)
		garbled[i] ^= 0x04
		for _, content := range [][]byte{whole[:i], garbled} {
			check(t, os.WriteFile(path, content, filePerms))
			found, err := Inspect(dir, opts, func(Pos, []byte) error { return nil })
			if err != nil || len(found.Damage) > 0 {
				t.Fatalf("with %x: %v, %+v", content, err, found.Damage)
			}
		}
	}
}

func TestNoWriteWaitsForASyncOfTheBounds(t *testing.T) {
	t.Parallel()
	syncs := 0
	l := open(t, t.TempDir(), Options{SegmentSize: 300, Disk: func(step Step, path string, do func() error) error {
		if step == StepSync && filepath.Base(path) == markerFile {
			syncs++
		}
		return do()
	}})
	atOpen := syncs
	for range 12 {
		l.put(strings.Repeat("x", 100))
	}
	if syncs != atOpen || l.Newest() == 0 {
		t.Errorf("%d new segments took %d syncs of the bounds", l.Newest(), syncs-atOpen)
	}
}
