package endpoint

// Works reports whether the endpoint has had an attempt that succeeded, and none has failed since.
func (r *Registry) Works(route, id string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	e := r.find(name{route, id})
	if e == nil {
		return false
	}
	known := r.outcomesOf(e)
	return known.lastSuccess > known.enabledAt && known.failingSince == 0
}
