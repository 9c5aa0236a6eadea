package upstream

// Idle is routing.Idle, for callers that have yet to follow its move.
const Idle = "idle"
