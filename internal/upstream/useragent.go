package upstream

// UserAgent returns how relay names itself, as relay/VERSION.
func (t *Table) UserAgent() string { return t.userAgent }
