package http1

import (
	"testing"
	"time"
)

func TestAConnectionIsDroppedBeforeTheTimeThatItsServerNamed(t *testing.T) {
	for field, want := range map[string]time.Duration{
		"Keep-Alive: timeout=1":          500 * time.Millisecond,
		"Keep-Alive: timeout=2":          time.Second,
		"keep-alive: max=100, Timeout=5": 4 * time.Second,
		"Keep-Alive: timeout=600":        maxIdleTime,
		"Keep-Alive: timeout=soon":       maxIdleTime,
	} {
		r := canned(t, ok+field+"\r\nContent-Length: 0\r\n\r\n")
		before := time.Now()
		r.get()
		c := r.idle.get(r.to.Origin, before.Add(want-time.Nanosecond))
		if c == nil {
			t.Fatalf("with %s the connection goes before %v", field, want)
		}
		if r.idle.put(c); r.idle.get(r.to.Origin, time.Now().Add(want)) != nil || c.isAlive() {
			t.Errorf("with %s the connection stays past %v", field, want)
		}
	}
}

func TestABusyConnectionHasAMaximumAge(t *testing.T) {
	r := canned(t, ok+"Content-Length: 0\r\n\r\n")
	r.get()
	age, start := time.Duration(0), time.Now()
	for ; age <= maxConnAge; age += time.Second {
		c := r.idle.get(r.to.Origin, start.Add(age))
		if c == nil {
			break
		}
		c.renew(start.Add(age), -1)
		r.idle.put(c)
	}
	if age <= maxIdleTime || age > maxConnAge {
		t.Errorf("a connection used each second lasted %v", age)
	}
}

func TestLongIdleConnectionsAreClosed(t *testing.T) {
	r := canned(t, ok+"Content-Length: 0\r\n\r\n")
	r.get()
	c := r.idle.origins[r.to.Origin].conns[0]
	if r.idle.reap(c.expires.Add(-time.Second)); !c.isAlive() {
		t.Fatal("a fresh connection was closed")
	}
	if r.idle.reap(time.Now().Add(maxIdleTime)); c.isAlive() || r.idle.count > 0 || len(r.idle.origins) > 0 {
		t.Error("an old connection was kept")
	}
}
