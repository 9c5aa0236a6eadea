package store

import (
	"log/slog"
	"sync"
	"time"

	"relay/internal/job"
)

// QuotaLog logs that a store is refusing work, once a minute for each limit. It names
// the largest holder, which a caller is not told. The zero value is ready for use.
type QuotaLog struct {
	mu     sync.Mutex
	logged [job.Limits]time.Time
}

// Report calls largest only if it logs. largest searches one route, or all if given "".
func (l *QuotaLog) Report(logger *slog.Logger, e *job.QuotaError, largest func(route string) (job.RouteTenant, job.Footprint)) {
	if !l.isDue(e.Limit) {
		return
	}
	logger = logger.With("route", e.For.Route, "error", e)
	if e.Limit != job.DedupKeys && e.Limit != job.TenantBytes {
		var within string
		if e.Limit == job.RouteBytes {
			within = e.For.Route
		}
		if h, held := largest(within); held.Bytes() > 0 {
			logger = logger.With("largest_route", h.Route, "largest_tenant", h.Tenant,
				"its_waiting_bytes", held.Waiting, "its_dead_bytes", held.Dead, "its_kept_bytes", held.Kept)
		}
	}
	logger.Warn("a quota is reached, and requests are refused")
}

func (l *QuotaLog) isDue(limit job.Limit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.logged[limit]) < time.Minute {
		return false
	}
	l.logged[limit] = time.Now()
	return true
}
