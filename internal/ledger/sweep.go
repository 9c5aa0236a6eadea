package ledger

import (
	"runtime"
	"sync"

	"relay/internal/job"
)

// Sweep visits, with mu held, each element of a large map that mu guards. It
// lets others have mu every so often, so that intake never waits for all of it.
func Sweep[V any](mu *sync.Mutex, m map[job.Digest]V, visit func(job.Digest, V)) {
	mu.Lock()
	defer mu.Unlock()
	n := 0
	for key, value := range m {
		visit(key, value)
		if n++; n%chunkSize == 0 {
			mu.Unlock()
			runtime.Gosched()
			mu.Lock()
		}
	}
}
