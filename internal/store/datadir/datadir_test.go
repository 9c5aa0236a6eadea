package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOneProcessOwnsAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "there")
	first, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, open := range []func(string) (*Folder, error){Open, OpenReadOnly} {
		if _, err := open(dir); err == nil || !strings.Contains(err.Error(), "in use by another relay") {
			t.Fatalf("a second open gave %v", err)
		}
	}
	first.Close()
	second, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}

func TestAFormatThatIsNotOursIsRefusedUntouched(t *testing.T) {
	for text, want := range map[string]string{fmt.Sprintf(formatLine, Format+1): "run a newer relay", "hello": "should read like"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FormatFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Open(dir)
		files, _ := os.ReadDir(dir)
		after, _ := os.ReadFile(filepath.Join(dir, FormatFile))
		if err == nil || !strings.Contains(err.Error(), want) || len(files) != 1 || string(after) != text {
			t.Errorf("%q: got %v, and the folder holds %v", text, err, files)
		}
	}
}

func TestAReserveThatDoesNotFitIsAShortageUntilOneDoes(t *testing.T) {
	f, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if f.Reserve(1 << 60); f.HasRoom() || !IsFull(f.Shortage()) {
		t.Fatalf("the shortage is %v", f.Shortage())
	}
	f.Reserve(1000)
	if info, err := os.Stat(f.Path(reserveFile)); !f.HasRoom() || err != nil || info.Size() != 1000 {
		t.Fatalf("the shortage is %v, and the reserve %v, %v", f.Shortage(), info, err)
	}
}
