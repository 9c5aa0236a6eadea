package fleetrate

import (
	"math"
	"testing"
)

func TestTheRateIsDividedByWant(t *testing.T) {
	for name, c := range map[string]struct {
		want   float64
		others []standing
		share  float64
	}{
		"alone":                       {0, nil, 1},
		"all idle":                    {0, []standing{{Has: 0.25}, {Has: 0.25}, {Has: 0.25}}, 0.25},
		"all busy":                    {1, []standing{{Wants: 1, Has: 0.5}}, 0.5},
		"the only busy one":           {1, []standing{{Has: 0.05}}, 0.95},
		"idle beside a busy one":      {0, []standing{{Wants: 1, Has: 0.95}}, 0.05},
		"beside one that wants a bit": {1, []standing{{Wants: 0.2, Has: 0.25}}, 0.75},
		"before the other lets go":    {1, []standing{{Wants: 1, Has: 0.8}}, 0.2},
	} {
		if got := share(c.want, c.others); math.Abs(got-c.share) > 1e-9 {
			t.Errorf("%s: the share is %v, want %v", name, got, c.share)
		}
	}
}
