package store

// SmallBodyBytes is the largest body that Catalog.Peek returns whole.
const SmallBodyBytes = 32 << 10
