package mixed

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"relay/internal/testkit/relaytest"
)

// backup is an archive, and the jobs that one customer had at rest while it was made.
type backup struct {
	archive []byte
	owner   *customer
	jobs    []job
}

func (c *customer) backUp() {
	if c.db != nil {
		return
	}
	c.submitBatch()
	c.settle()
	b := backup{owner: c, archive: c.ask(request{method: http.MethodGet, path: "/api/v1/backup"}, http.StatusOK).body}
	for _, j := range c.jobs {
		b.jobs = append(b.jobs, *j)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backups = append(c.backups, b)
}

// checkBackup starts a relay on the archive. It has none of the routes, and so sends nothing.
func (c *customer) checkBackup(b backup) {
	keys := slices.Clone(c.keys)
	if len(keys) > 0 {
		keys = append(keys, keys[0]-1) // the key may have changed since
	}
	restored := &relay{Relay: relaytest.New(c.t, keysTOML(keys)+"[routes.other]\nurl = \""+c.upstream.url+"\"\n")}
	if err := unpack(b.archive, restored.DataDir); err != nil {
		c.fail("unpack the backup: %v", err)
	}
	restored.Start()
	defer os.RemoveAll(restored.DataDir)
	defer restored.Kill()

	records := c.list(restored)
	for _, j := range b.jobs {
		record, found := records[j.id]
		switch {
		case j.route == vendorRoute:
		case j.isStored() && (stateOf(record.Status) != j.may || strings.TrimSpace(record.Preview) != encode(j.script)):
			c.fail("%v was %v at the backup, and was restored as %+v", &j, j.may, record)
		case j.isStored() && j.is(delivered):
			c.checkResponse(restored, &j)
		case j.is(endedOnRequest) && found && stateOf(record.Status) != j.may:
			c.fail("%v was %v before the backup, and was restored as %+v", &j, j.may, record)
		}
	}
}

func unpack(archive []byte, dir string) error {
	files := tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		path := filepath.Join(dir, header.Name)
		content, err := io.ReadAll(files)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
}
