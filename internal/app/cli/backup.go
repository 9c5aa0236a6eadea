package cli

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running relay's data folder as a tar archive",
		Long: `Save a running relay's data folder as a tar archive; - is standard output. FILE is
replaced only once the whole archive is on disk. It holds credentials, so only its
owner can read it, and relay needs admin.allow_backup = true.`,
		Example: `  relay backup relay.tar
  relay backup - | zstd > relay.tar.zst`,
		Args: wantArgs("a file, or - for standard output"),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			path, out := args[0], cmd.OutOrStdout()
			if path == "-" && isTerminal(out) {
				return usagef("an archive is not for a terminal; name a file, or redirect the output")
			}
			ctx, stop := untilSignal(cmd.Context()) // so that Ctrl-C leaves no partial file
			defer stop()
			var size byteCount
			download := func(w io.Writer) error {
				defer startProgress(cmd, func() string { return fmt.Sprintf("Saved %d MB", size.Load()/1e6) })()
				resp, err := c.Open(ctx, api.Get("/api/v1/backup"))
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				if err := copyArchive(io.MultiWriter(w, &size), resp.Body); err != nil {
					return fmt.Errorf("the backup is incomplete: %w", err)
				}
				return nil
			}
			if path == "-" {
				return download(out)
			}
			if err := replaceFile(path, download); err != nil {
				return err
			}
			return show(cmd, object{"status": "saved", "file": path, "bytes": size.Load()}, func(w io.Writer) {
				fmt.Fprintf(w, "Saved %d bytes to %s. To restore, unpack it into an empty data folder.\n", size.Load(), printable(path))
			})
		}),
	}
}

// copyArchive copies src, and fails unless it is a tar archive with something in it.
func copyArchive(dst io.Writer, src io.Reader) error {
	archive := tar.NewReader(io.TeeReader(src, dst))
	for files := 0; ; files++ {
		_, err := archive.Next()
		if errors.Is(err, io.EOF) && files > 0 {
			_, err = io.Copy(dst, src)
			return err
		}
		if err != nil {
			return err
		}
	}
}

// replaceFile gives path what write writes, durably, or leaves it as it was. Only its owner can read it.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; to write to a pipe or a device, use - and redirect the output", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	partial, err := os.CreateTemp(dir.Name(), filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(write(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}

// byteCount counts what is written to it.
type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
