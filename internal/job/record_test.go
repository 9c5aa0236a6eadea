package job

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestARecordWrittenInPiecesIsTheSameJSON(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"", "short", strings.Repeat("é😀\"\x00<a", 3000), strings.Repeat("\xff\x00", 15_000)} {
		j := &Job{ID: NewID(time.Now()), Request: Request{Header: Header("Authorization: hush\r\n"), Body: []byte(body)}}
		want, _ := json.Marshal(j.Record(Queued))
		var got strings.Builder
		if err := j.Record(Queued).WriteWithRequest(&got, j); err != nil || got.String() != string(want)+"\n" {
			t.Errorf("%v: got %.400s, want %.400s", err, &got, want)
		}
	}
}
