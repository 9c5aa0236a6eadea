package store

// These say how much memory a reader of a store needs.
const (
	// SmallBodyBytes is the largest body that Catalog.Peek returns whole.
	SmallBodyBytes = 32 << 10
	// ResponsePieceBytes is the most of its body that a ResponseStream holds.
	ResponsePieceBytes = 256 << 10
)
