package stats

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

// Histogram counts durations in buckets. Unlike those of the metrics library, its
// counts can be read.
type Histogram struct {
	name   string
	bounds []float64       // in seconds, rising
	counts []atomic.Uint64 // for each bound, then for what is above the last
	sum    atomic.Int64    // in microseconds
}

// Buckets has a cumulative count for each upper bound, then the total.
type Buckets struct {
	Bounds []float64 `json:"bounds"`
	Counts []uint64  `json:"counts"`
}

func newHistogram(set *metrics.Set, name string, bounds []float64) *Histogram {
	h := &Histogram{name: name, bounds: bounds, counts: make([]atomic.Uint64, len(bounds)+1)}
	set.RegisterMetricsWriter(h.writePrometheus)
	return h
}

// UpdateDuration counts the time since start.
func (h *Histogram) UpdateDuration(start time.Time) {
	d := time.Since(start)
	i, _ := slices.BinarySearch(h.bounds, d.Seconds())
	h.counts[i].Add(1)
	h.sum.Add(d.Microseconds())
}

// Read returns the counts so far.
func (h *Histogram) Read() Buckets {
	b, total := Buckets{Bounds: h.bounds}, uint64(0)
	for i := range h.counts {
		total += h.counts[i].Load()
		b.Counts = append(b.Counts, total)
	}
	return b
}

func (h *Histogram) writePrometheus(w io.Writer) {
	b := h.Read()
	total := b.Counts[len(b.Bounds)]
	metrics.WriteMetadataIfNeeded(w, h.name, "histogram")
	for i, bound := range b.Bounds {
		fmt.Fprintf(w, "%s_bucket{le=\"%v\"} %d\n", h.name, bound, b.Counts[i])
	}
	fmt.Fprintf(w, "%s_bucket{le=\"+Inf\"} %d\n", h.name, total)
	fmt.Fprintf(w, "%s_sum %g\n%s_count %d\n", h.name, float64(h.sum.Load())/1e6, h.name, total)
}
