package inbound

// Connections is no longer used.
type Connections struct{}
