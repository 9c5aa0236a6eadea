package admin

// helpFor describes a family of metrics, or returns "". The library that holds
// them has no place for a description.
func helpFor(family string) string {
	switch family {
	case "relay_ack_duration_seconds":
		return "Time from a job's arrival to its 202."
	case "relay_attempts_total":
		return "Attempts against upstreams: success, failure (a bad response), error (no response) or cancelled."
	case "relay_breaker_open":
		return "1 while the route's breaker is open or half open."
	case "relay_build_info":
		return "Always 1; the label is relay's version."
	case "relay_dlq_jobs":
		return "Jobs in the dead letter queue."
	case "relay_endpoints_disabled_total":
		return "Endpoints that were disabled, by reason: gone, failing or manual."
	case "relay_inbound_rejected_total":
		return "Vendors' webhooks that were refused, by reason."
	case "relay_jobs_accepted_total":
		return "Jobs accepted."
	case "relay_jobs_dead_total":
		return "Jobs that moved to the dead letter queue."
	case "relay_jobs_delivered_total":
		return "Jobs delivered."
	case "relay_jobs_pending":
		return "Jobs that are queued, delivering or retrying."
	case "relay_jobs_waiting":
		return "Pending jobs by what holds them back."
	case "relay_log_dropped_lines_total":
		return "Lines of the log that were lost because its destination was too slow or failed."
	case "relay_oldest_due_age_seconds":
		return "How long the longest waiting due job has been due."
	case "relay_oldest_pending_age_seconds":
		return "Time since the oldest pending job was accepted."
	case "relay_refused_total":
		return "Requests that relay itself turned down, by the error's code."
	case "relay_route_paused":
		return "1 while the route is paused."
	case "relay_storage_max_bytes":
		return "The setting storage.max_bytes."
	case "relay_storage_used_bytes":
		return "Bytes that count toward storage.max_bytes."
	case "relay_storage_writable":
		return "0 while storage cannot take new jobs."
	case "relay_upstream_duration_seconds":
		return "Duration of attempts against upstreams."
	case "relay_wal_bytes":
		return "Size of the logs of waiting and dead jobs on disk."
	case "relay_wal_damaged_records_total":
		return "Damaged records found in the logs."
	case "relay_wal_fsync_duration_seconds":
		return "Duration of the logs' syncs to disk."

	case "go_gc_cpu_seconds_total":
		return "CPU time spent collecting garbage."
	case "go_gc_duration_seconds":
		return "Pauses for garbage collection."
	case "go_gomaxprocs":
		return "Threads that may run Go code at once."
	case "go_goroutines":
		return "Goroutines that exist."
	case "go_info":
		return "Always 1; the label is Go's version."
	case "go_memstats_alloc_bytes", "go_memstats_heap_alloc_bytes":
		return "Bytes of heap objects not yet freed."
	case "go_memstats_alloc_bytes_total":
		return "Bytes allocated on the heap."
	case "go_memstats_heap_inuse_bytes":
		return "Bytes of the heap in use."
	case "go_memstats_heap_objects":
		return "Heap objects not yet freed."
	case "go_memstats_mallocs_total":
		return "Heap objects allocated."
	case "go_memstats_stack_inuse_bytes":
		return "Bytes of goroutine stacks."
	case "go_memstats_sys_bytes":
		return "Bytes that the runtime has obtained from the system."
	case "go_threads":
		return "Threads created."
	case "process_cpu_seconds_total":
		return "User and system CPU time."
	case "process_max_fds":
		return "Limit on open file descriptors."
	case "process_open_fds":
		return "Open file descriptors."
	case "process_resident_memory_bytes":
		return "Resident memory."
	case "process_start_time_seconds":
		return "When the process started, in seconds since the Unix epoch."
	case "process_virtual_memory_bytes":
		return "Virtual memory."
	}
	return ""
}
