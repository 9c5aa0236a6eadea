package mixed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

// checkRound checks all that the round touched, and after the last round everything.
// Nothing else runs meanwhile.
func (r *run) checkRound() {
	var due []*customer
	for _, c := range r.customers {
		if !c.failed && (c.activeIn == r.round || r.round == *rounds-1) {
			due = append(due, c)
		}
	}
	for _, c := range due {
		c.check("at rest", (*customer).settle)
		c.check("keys", (*customer).reuseKey)
	}
	r.operate("callbacks", func(c *customer) {
		c.await("the callbacks to be delivered", func() (string, bool) {
			pending := c.routesOn(nil)[callbackRoute].Pending
			return fmt.Sprint(pending, " are pending"), pending == 0
		})
	})
	stored := r.storedBytes()
	for _, c := range due {
		c.check("callbacks", (*customer).checkCallbacks)
		c.check("erased bytes", func(c *customer) { c.checkAbsent(stored, c.gone...) })
	}
	if r.keys != nil {
		r.operate("encryption", func(c *customer) { c.checkAbsent(stored, `{"mark":`) })
	}
	for _, b := range r.backups {
		b.owner.check("restore", func(c *customer) { c.checkBackup(b) })
	}
	r.backups = nil
	if !r.t.Failed() { // or the model has lost count
		r.operate("backlogs", (*customer).checkBacklogs)
	}
	if !r.t.Failed() && r.calm.Load() && !leftOut("counters") {
		r.operate("counters", (*customer).checkCounters)
	}
}

func (c *customer) check(name string, check func(*customer)) {
	if !c.failed {
		c.do("check: "+name, 0, check)
	}
}

// checkAbsent fails if a file or a table has any of the texts.
func (c *customer) checkAbsent(stored map[string][]byte, texts ...string) {
	for _, text := range texts {
		for place, content := range stored {
			if at := bytes.Index(content, []byte(text)); at >= 0 {
				c.fail("%q is still in %s: %q", text, place, content[max(0, at-150):min(len(content), at+250)])
			}
		}
	}
}

// storedBytes returns the content of each file in the data folders, and of each table.
func (r *run) storedBytes() map[string][]byte {
	stored := map[string][]byte{}
	var err error
	for _, relay := range r.relays {
		err = errors.Join(err, readFiles(relay.DataDir, stored))
	}
	if r.db != nil {
		err = errors.Join(err, r.withDatabase(func(ctx context.Context, conn *pgx.Conn) error { return readTables(ctx, conn, stored) }))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return stored
}

func readFiles(dir string, into map[string][]byte) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == "damaged": // has writes that a kill tore, and erasure says that it does not cover them
			return fs.SkipDir
		case !entry.IsDir():
			into[path], err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) { // compaction goes on
			return nil
		}
		return err
	})
}

func readTables(ctx context.Context, conn *pgx.Conn, into map[string][]byte) error {
	rows, _ := conn.Query(ctx, "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname = 'relay'")
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for i := 0; err == nil && i < len(tables); i++ {
		var content bytes.Buffer
		_, err = conn.PgConn().CopyTo(ctx, &content, "COPY "+tables[i]+" TO STDOUT (FORMAT binary)")
		into["the table "+strings.TrimPrefix(tables[i], "relay.")] = content.Bytes()
	}
	return err
}
