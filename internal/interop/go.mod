module relay/internal/interop

go 1.26.0

require relay v0.0.0

require (
	github.com/oklog/ulid/v2 v2.1.2 // indirect
	golang.org/x/net v0.65.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace relay => ../..
