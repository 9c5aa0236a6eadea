package logwriter

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"
)

// Settings are a logger's format and level, which may change while it is in use.
// The zero value gives text, from the level info up.
type Settings struct {
	JSON  atomic.Bool
	Level slog.LevelVar
}

// NewLogger returns a logger to w that follows s.
func NewLogger(w io.Writer, s *Settings) *slog.Logger {
	options := &slog.HandlerOptions{Level: &s.Level}
	return slog.New(handler{s, slog.NewTextHandler(w, options), slog.NewJSONHandler(w, options)})
}

// handler keeps a handler ready for each format, and passes a record to the one in force.
type handler struct {
	settings   *Settings
	text, json slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if h.settings.JSON.Load() {
		return h.json.Handle(ctx, r)
	}
	return h.text.Handle(ctx, r)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.settings, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs)}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.settings, h.text.WithGroup(name), h.json.WithGroup(name)}
}
