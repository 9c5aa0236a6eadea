package endpoint

// AcceptorFor returns the real acceptor for the routes and the store of o.
var AcceptorFor func(o Options) Acceptor
