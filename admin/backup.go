package admin

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"github.com/valyala/fasthttp"

	"relay/internal/store"
)

// backup streams a tar archive of the data folder.
func (a *Admin) backup(ctx context.Context, c *fasthttp.RequestCtx) error {
	if cfg := a.opts.Routes.Config(); !cfg.Admin.AllowBackup && cfg.Storage.PostgresURL == "" { // PostgreSQL refuses, and says why
		return refuse(fasthttp.StatusForbidden, "forbidden", "a backup holds callers' credentials, so it is off; set admin.allow_backup = true and reload")
	}
	err := download(ctx, c, "application/x-tar", "relay-backup.tar", func(ctx context.Context, w io.Writer) error {
		err := a.writeBackup(ctx, tar.NewWriter(w))
		if errors.Is(err, store.ErrNoBackup) {
			return refuse(fasthttp.StatusConflict, "no_backup", "%v", err)
		}
		if err != nil && ctx.Err() == nil {
			a.opts.Logger.Error("a backup was cut off", "err", err)
		}
		return err
	})
	if err == nil {
		a.audit(c, "backup", "", 0, nil)
	}
	return err
}

func (a *Admin) writeBackup(ctx context.Context, archive *tar.Writer) error {
	// The store is first, because a job moves from there to the request log.
	if err := a.opts.Store.Backup(ctx, archive); err != nil {
		return err
	}
	if err := a.opts.History.Backup(ctx, archive); err != nil {
		return err
	}
	return archive.Close()
}
