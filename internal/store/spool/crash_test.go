package spool

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"relay/internal/job"
	"relay/internal/store/crypt"
	"relay/internal/store/datadir"
)

var histories = flag.Int("histories", 25, "how many seeded histories the crash model runs")

// Each history is a few processes on one disk. Each process takes jobs from several callers, erases
// and rekeys, until the power fails or it is stopped. The seed cannot fix how the callers interleave.
func TestCrashesAndLateCommitsLoseRepeatAndReorderNoJob(t *testing.T) {
	t.Parallel()
	for seed := range *histories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &model{
					t: t, world: &world{rng: rand.New(rand.NewPCG(uint64(seed), 0)), rows: map[job.ID]*spoolRow{}},
					jobs: map[job.ID]*modelJob{}, image: map[string][]byte{},
				}
				for range 6 {
					m.runUntilItEnds()
				}
				m.runCalmly()
				m.check()
			})
		})
	}
}

type model struct {
	*world
	t     *testing.T
	image map[string][]byte
	keys  [][crypt.KeySize]byte

	// world.mu guards these.
	clock int // orders the callers' steps
	jobs  map[job.ID]*modelJob
}

type modelJob struct {
	offered, acknowledged int // by the model's clock; 0 is never
	mayBeErased           bool
	isErased              bool // the spool said that the database has never seen it
}

func (m *model) start(steps int) (*process, *Spool, func()) {
	p := &process{world: m.world, dir: m.t.TempDir(), stepsLeft: steps, synced: maps.Clone(m.image)}
	folder, err := datadir.Open(p.dir)
	m.must(err)
	for name, content := range m.image {
		m.must(os.MkdirAll(folder.Path(dirName), 0o700))
		m.must(os.WriteFile(filepath.Join(folder.Path(dirName), name), content, 0o600))
	}
	found, err := Verify(p.dir)
	m.must(err)
	if len(found.Damage) > 0 {
		m.t.Fatalf("a crash passes for damage: %+v", found.Damage)
	}
	s, err := Open(folder, Options{
		MaxBytes: func() int64 { return 8 << 10 }, Keys: crypt.NewKeyring(m.keys), Metrics: metrics.NewSet(), Logger: slog.New(slog.DiscardHandler),
		segmentSize: 1 << 10, disk: p.disk,
	})
	if s != nil {
		s.Start(p, p.move)
	} else if steps < 0 || errors.Is(err, crypt.ErrCannotOpen) {
		m.t.Fatal(err)
	}
	return p, s, func() {
		if s != nil {
			_ = s.Close() // the disk may be failing
		}
		m.must(folder.Close())
		m.mu.Lock()
		defer m.mu.Unlock()
		if p.image == nil {
			p.image = readFiles(folder.Path(dirName))
		}
		m.image = p.image
	}
}

func (m *model) must(err error) {
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *model) runUntilItEnds() {
	if m.intN(3) == 0 {
		m.keys = append([][crypt.KeySize]byte{{byte(m.intN(256)), byte(m.clock)}}, m.keys...)
	}
	p, s, end := m.start(1 + m.intN(150))
	defer end()
	if s == nil {
		return
	}
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for i := 0; i < 20 && !p.isDead(); i++ {
				m.offer(p, s)
				time.Sleep(m.millis(300))
			}
		})
	}
	for i := 0; i < 10 && !p.isDead(); i++ {
		time.Sleep(m.millis(1000))
		switch m.intN(4) {
		case 0:
			m.erase(p, s)
		case 1:
			if s.Rewrite(m.t.Context(), func(int64, int64) {}) == nil && !p.isDead() {
				m.keys = m.keys[:min(1, len(m.keys))]
			}
		default:
			m.mu.Lock()
			m.isAway = m.rng.IntN(3) == 0
			m.mu.Unlock()
		}
	}
	callers.Wait()
}

func (m *model) offer(p *process, s *Spool) {
	jobs := make([]*job.Job, 1+m.intN(4))
	m.mu.Lock()
	for i := range jobs {
		id := job.NewID(time.Now())
		m.clock++
		jobs[i], m.jobs[id] = &job.Job{ID: id, Route: "mail", Request: job.Request{Body: []byte(bodyOf(id))}}, &modelJob{offered: m.clock}
	}
	m.mu.Unlock()
	_, err := s.Offer(m.t.Context(), jobs, p.write)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range jobs {
		clear(j.Body) // as a caller's buffer is used again
		if err == nil && p.image == nil {
			m.clock++
			m.jobs[j.ID].acknowledged = m.clock
		}
	}
}

func (m *model) erase(p *process, s *Spool) {
	entries := s.snapshot()
	if len(entries) == 0 {
		return
	}
	id := entries[m.intN(len(entries))].id
	n, isAll, err := s.Erase(m.t.Context(), job.Selection{IDs: []job.ID{id}})
	m.mu.Lock()
	m.jobs[id].mayBeErased = m.jobs[id].mayBeErased || n > 0 || err != nil
	m.jobs[id].isErased = isAll && err == nil && p.image == nil
	m.mu.Unlock()
	if err != nil || s.Rewrite(m.t.Context(), func(int64, int64) {}) != nil || p.isDead() {
		return
	}
	for name, content := range readFiles(filepath.Join(p.dir, dirName)) {
		if bytes.Contains(content, []byte(bodyOf(id))) {
			m.t.Errorf("the erased job %s is still in %s", id, name)
		}
	}
}

func (m *model) runCalmly() {
	m.mu.Lock()
	m.isCalm, m.isAway = true, false
	m.mu.Unlock()
	p, s, end := m.start(-1)
	defer end()
	m.late.Wait()
	// A late fence may fail one move, or send one more job through the spool.
	_ = s.catchUp(m.t.Context())
	for range 3 {
		m.must(s.catchUp(m.t.Context()))
		time.Sleep(time.Second)
		m.offer(p, s)
	}
	last := &job.Job{ID: job.NewID(time.Now())}
	last.Body = []byte(bodyOf(last.ID))
	if spooled, err := s.Offer(m.t.Context(), []*job.Job{last}, p.write); spooled || err != nil {
		m.t.Errorf("with nothing wrong and nothing left, a job was spooled (%t) or refused: %v", spooled, err)
	}
	if tickets := m.rows[s.id].tickets; len(tickets) != 1 {
		m.t.Errorf("the database has %d tickets, want only the last job's", len(tickets))
	}
	for name, content := range readFiles(filepath.Join(p.dir, dirName)) {
		if bytes.Contains(content, []byte("mail")) {
			m.t.Errorf("the spool is empty, and %s still has a job", name)
		}
	}
}

func (m *model) check() {
	m.late.Wait()
	seen, latestOffer := map[job.ID]bool{}, 0
	for _, id := range m.stored[:len(m.stored)-1] {
		switch j := m.jobs[id]; {
		case seen[id]:
			m.t.Errorf("%s was stored twice", id)
		case j.isErased:
			m.t.Errorf("%s was stored, though it was erased", id)
		case j.acknowledged == 0:
		case j.acknowledged < latestOffer:
			m.t.Errorf("%s was stored after a job that was offered once it had been acknowledged", id)
		default:
			latestOffer = max(latestOffer, j.offered)
		}
		seen[id] = true
	}
	for id, j := range m.jobs {
		if j.acknowledged > 0 && !j.mayBeErased && !seen[id] {
			m.t.Errorf("%s was acknowledged, and is lost", id)
		}
	}
}
