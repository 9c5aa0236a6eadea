package history

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"relay/internal/job"
	"relay/internal/store/crypt"
)

func keyring(firstBytes ...byte) *crypt.Keyring {
	var keys [][crypt.KeySize]byte
	for _, b := range firstBytes {
		keys = append(keys, [crypt.KeySize]byte{b})
	}
	return crypt.NewKeyring(keys)
}

func contents(t *testing.T, dir string) string {
	t.Helper()
	var all []byte
	paths, _ := files(t, dir)
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		all = append(all, data...)
	}
	return string(all)
}

func rewrite(t *testing.T, l *Log) {
	t.Helper()
	if err := l.Rewrite(t.Context(), func(int64, int64) {}); err != nil {
		t.Fatal(err)
	}
}

func TestARewriteEncryptsAnOldLogAndFreesAnOldKey(t *testing.T) {
	dir, secret := folderWith(t, fixture(t)), withAttributes()
	l := open(t, dir, Options{Entries: 10, Keys: keyring(1)})
	l.Add(secret, job.Discarded)
	rewrite(t, l)
	l.Close()
	before := contents(t, dir)
	for _, clear := range []string{"order-order", "/send/", `{"ok":true}`, "timeout", "expired"} {
		if strings.Contains(before, clear) {
			t.Errorf("%q is in clear", clear)
		}
	}
	for _, keys := range []*crypt.Keyring{nil, keyring(2)} {
		if _, err := Open(dir, Options{Entries: 10, Keys: keys}); !errors.Is(err, crypt.ErrCannotOpen) || contents(t, dir) != before {
			t.Errorf("without its key, Open gives %v", err)
		}
	}

	l = open(t, dir, Options{Entries: 10, Keys: keyring(2, 1)})
	rewrite(t, l)
	l.Close()
	l = open(t, dir, Options{Entries: 10, Keys: keyring(2)})
	if got, _ := l.Get(secret.ID); intact(t, l) != 3 || !reflect.DeepEqual(got, secret.Record(job.Discarded)) {
		t.Errorf("after the rotation the record is %+v", got)
	}
	if found := list(t, l, job.Filter{Key: secret.Key}, job.Page{Limit: 5}); found.Total != 1 {
		t.Errorf("a search by key finds %d", found.Total)
	}
}

// fill adds requests of 1 KiB, slowly enough that none is dropped.
func fill(t *testing.T, l *Log, from, to int) {
	for n := from; n < to; n++ {
		if l.Add(call(n, fmt.Sprintf("<%d>%1000s", n, "")), job.Delivered); n%500 == 0 {
			if err := l.inWriter(t.Context(), l.writePending); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestARewriteLeavesNoByteOfForgottenOrEvictedRequests(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{Entries: 5000})
	fill(t, l, 0, 5010)
	l.Forget([]job.ID{call(10, "").ID, call(2500, "").ID, call(5009, "").ID})
	var wg sync.WaitGroup
	wg.Go(func() {
		for range 20 {
			if n := total(t, l); n != 4997 {
				t.Errorf("during the rewrite %d requests are listed", n)
			}
		}
	})
	rewrite(t, l)
	wg.Wait()
	all := contents(t, dir)
	l.Close()
	l = open(t, dir, Options{Entries: 5000})
	for _, n := range []int{9, 10, 2500, 5009} {
		if strings.Contains(all, fmt.Sprintf("<%d>", n)) || has(l, n) {
			t.Errorf("request %d is left", n)
		}
	}
	if n := total(t, l); n != 4997 {
		t.Errorf("%d requests are left", n)
	}
}

func TestAnInterruptedRewriteLosesNothing(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{Entries: 10_000})
	fill(t, l, 0, 4000)
	ctx, cancel := context.WithCancel(t.Context())
	_ = l.Rewrite(ctx, func(int64, int64) { cancel() })
	l.Close()
	l = open(t, dir, Options{Entries: 10_000})
	var wg sync.WaitGroup
	wg.Go(func() { fill(t, l, 4000, 5000) })
	rewrite(t, l)
	if wg.Wait(); total(t, l) != 5000 {
		t.Errorf("%d requests are left", total(t, l))
	}
}

func TestARewriteOnAFullDiskKeepsAllInNewFiles(t *testing.T) {
	dir := folderWith(t, fixture(t))
	before, _ := filepath.Glob(filepath.Join(dir, "*.log"))
	l := open(t, dir, Options{Entries: 10, HasRoom: func() bool { return false }})
	rewrite(t, l)
	l.Close()
	if _, err := os.Stat(before[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the old file gives %v", err)
	}
	if n := intact(t, open(t, dir, Options{Entries: 10})); n != 3 {
		t.Errorf("%d requests are intact", n)
	}
}

func TestABackupHoldsWhatWasAddedBeforeIt(t *testing.T) {
	l, restored := open(t, filepath.Join(t.TempDir(), "history"), Options{Entries: 5000}), t.TempDir()
	fill(t, l, 0, 3000)
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	if err := errors.Join(l.Backup(t.Context(), w), w.Close()); err != nil {
		t.Fatal(err)
	}
	r := tar.NewReader(&packed)
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		if data, _ := io.ReadAll(r); h.Typeflag == tar.TypeReg {
			_ = os.WriteFile(filepath.Join(restored, strings.TrimPrefix(h.Name, "history/")), data, 0o600)
		}
	}
	if n := total(t, open(t, restored, Options{Entries: 5000})); n != 3000 {
		t.Errorf("%d requests were restored", n)
	}
}

func TestARewriteThatCannotWriteLosesNothing(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		dir := t.TempDir()
		l := open(t, dir, Options{Entries: 5000})
		fill(t, l, 0, 501)
		l.mu.Lock()
		obstacle := l.path(l.pending.end()) // a directory where the next file must go
		l.mu.Unlock()
		if err := os.Mkdir(obstacle, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := l.Rewrite(t.Context(), func(int64, int64) {}); !errors.Is(err, job.ErrUnavailable) {
			t.Fatalf("Rewrite = %v", err)
		}
		if restarts {
			l.Close()
		}
		if err := os.Remove(obstacle); err != nil {
			t.Fatal(err)
		}
		if restarts {
			l = open(t, dir, Options{Entries: 5000})
		}
		rewrite(t, l)
		l.Close()
		if n := total(t, open(t, dir, Options{Entries: 5000})); n != 501 {
			t.Errorf("with a restart %v, %d requests are left", restarts, n)
		}
	}
}
