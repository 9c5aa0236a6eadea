//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A report prints Markdown as the results come, and keeps the targets for the end.
type report struct {
	out      io.Writer
	unjudged bool // the run is too small to meet or miss anything
	isClosed bool // nobody reads out any more
	targets  [][]any
}

func (r *report) heading(title string) {
	_, err := fmt.Fprintf(r.out, "\n### %s\n", title)
	r.isClosed = err != nil
}

func (r *report) note(format string, args ...any) { fmt.Fprintf(r.out, "\n"+format+"\n", args...) }

// table begins a table, to be followed by its rows.
func (r *report) table(columns ...string) {
	fmt.Fprintf(r.out, "\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func (r *report) row(cells ...any) {
	for _, cell := range cells {
		fmt.Fprintf(r.out, "| %s ", format(cell))
	}
	fmt.Fprintln(r.out, "|")
}

func (r *report) atLeast(measure string, got, bound float64, unit string) {
	r.target(measure, "at least "+strconv.FormatFloat(bound, 'f', -1, 64)+unit, number(got)+unit, got >= bound)
}

func (r *report) under(measure string, got, bound float64, unit string) {
	r.target(measure, "under "+strconv.FormatFloat(bound, 'f', -1, 64)+unit, number(got)+unit, got < bound)
}

func (r *report) target(measure, target, got string, met bool) {
	verdict := "**missed**"
	switch {
	case strings.HasPrefix(got, unknown):
		got, verdict = unknown, "not measured"
	case r.unjudged:
		verdict = "not judged"
	case met:
		verdict = "met"
	}
	r.targets = append(r.targets, []any{measure, target, got, verdict})
}

func (r *report) printTargets() {
	r.heading("Targets")
	r.table("measure", "target", "result", "verdict")
	for _, target := range r.targets {
		r.row(target...)
	}
}

// A ratio prints with a multiplication sign.
type ratio float64

const unknown = "n/a"

func format(cell any) string {
	switch v := cell.(type) {
	case sample:
		if len(v) < 2 {
			return number(v.median())
		}
		return fmt.Sprintf("%s (%s to %s)", number(v.median()), number(slices.Min(v)), number(slices.Max(v)))
	case ratio:
		return number(float64(v)) + "×"
	case float64:
		return number(v)
	case int:
		return thousands(v)
	}
	return fmt.Sprint(cell)
}

// number keeps about three digits, and all before the point.
func number(v float64) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return unknown
	case size < 0.1:
		return fmt.Sprintf("%.3f", v)
	case size < 10:
		return fmt.Sprintf("%.2f", v)
	case size < 100:
		return fmt.Sprintf("%.1f", v)
	}
	return thousands(int(math.Round(v)))
}

func thousands(n int) string {
	if n > -1000 && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), max(n, -n)%1000)
}

func sizeName(size int) string {
	if size < kib {
		return fmt.Sprintf("%d B", size)
	}
	return fmt.Sprintf("%d KiB", size/kib)
}
