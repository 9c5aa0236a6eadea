package local

import (
	"os"

	"relay/internal/store/datadir"
	"relay/scheduler"
	"relay/wal"
)

// Damage is a stretch of a log that was once synced and is now unreadable.
type Damage = wal.Damage

// Report is what the next start would find in a data folder.
type Report struct {
	Waiting   int            `json:"waiting"`
	Dead      int            `json:"dead"`
	Kept      int            `json:"kept"`
	Rows      map[string]int `json:"-"` // by table
	Damage    []Damage       `json:"damage"`
	TornBytes int64          `json:"torn_bytes"` // of writes that were never acknowledged
}

// Verify checks every record in a stopped relay's data folder. It writes nothing, and
// needs no encryption key.
func Verify(dir string) (Report, error) {
	f, err := datadir.OpenReadOnly(dir)
	if err != nil {
		return Report{}, err
	}
	defer f.Close()
	found, err := newStore(f, Options{}).survey(wal.Options{})
	if err != nil {
		return Report{}, err
	}
	var jobs [scheduler.Areas]int
	for _, slot := range found.slots() {
		if stands, _ := found.standing(slot); stands == slot {
			jobs[found.sched.At(slot).Area()]++
		}
	}
	report := Report{Waiting: jobs[inQueue], Dead: jobs[inDLQ], Kept: jobs[inKept], Rows: map[string]int{}, Damage: []Damage{}}
	for key := range found.notes[noteRow] {
		report.Rows[found.names[key]]++
	}
	for _, s := range found.surveys {
		report.Damage, report.TornBytes = append(report.Damage, s.Damage...), report.TornBytes+s.TornBytes
	}
	return report, nil
}

// logsFile is empty, and says that the folder has had all its logs. Without it, one that
// has been deleted whole would pass for one that an earlier format or a crash never made.
const logsFile = "LOGS"

// noteLogs needs no sync and no success: without the file, less is seen and nothing is wrong.
func (r *recovery) noteLogs() { _ = os.WriteFile(r.folder.Path(logsFile), nil, 0o600) }

// findMissingLogs adds them to the surveys' damage.
func (r *recovery) findMissingLogs() {
	if _, err := os.Stat(r.folder.Path(logsFile)); err != nil {
		return
	}
	for i, l := range r.logs {
		if s := r.surveys[i]; s.IsEmpty() && len(s.Damage) == 0 {
			s.Damage = []Damage{{File: r.folder.Path(l.name), Records: 1}}
		}
	}
}
