package endpoint_test

import (
	"relay/internal/intake"
	"relay/internal/webhook/endpoint"
)

// The package's own tests cannot import intake, which imports it.
func init() {
	endpoint.AcceptorFor = func(o endpoint.Options) endpoint.Acceptor {
		return &intake.Acceptor{Routes: o.Routes, Store: o.Store}
	}
}
