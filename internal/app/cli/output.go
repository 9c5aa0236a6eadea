package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// object is a small JSON value, sent or printed.
type object map[string]any

// show prints v under --json, and otherwise lets forPeople print.
func show(cmd *cobra.Command, v any, forPeople func(w io.Writer)) error {
	w := bufio.NewWriter(cmd.OutOrStdout())
	if !flagIsOn(cmd, "json") {
		forPeople(w)
		return w.Flush()
	}
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%s\n", printableJSON(text))
	return w.Flush()
}

// printable spells out, as a Go string would, whatever a terminal might act on
// or hide: control characters, direction overrides and bytes that are not UTF-8.
func printable(s string) string { return escapeExcept(s, "") }

// printableLines is printable for text whose line breaks and tabs should stay.
func printableLines(s string) string { return escapeExcept(s, "\n\t") }

func escapeExcept(s, kept string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		text := s[:size]
		if !utf8.ValidString(text) || !strconv.IsGraphic(r) && !strings.ContainsRune(kept, r) {
			text = strings.Trim(strconv.Quote(text), `"`)
		}
		b.WriteString(text)
		s = s[size:]
	}
	return b.String()
}

// printableJSON escapes the controls that JSON lets stand in a string, which
// are those from DEL up. The value is unchanged.
func printableJSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < 0x7f || strconv.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// table lines up cells, each of which it makes printable.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmp.Or(printable(fmt.Sprint(cell)), "-")
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// flush ignores an error, which show's writer keeps and reports.
func (t table) flush() { _ = t.w.Flush() }

// counted returns "1 job" or "2 jobs".
func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// roughly gives a duration in its two largest units.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// shorten cuts s to at most limit characters.
func shorten(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}

// timestamp gives t as the filters take it, or "" for nil.
func timestamp(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
