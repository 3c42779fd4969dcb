package framefeed

import (
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

func TestOnlyASteadyStreamDrifts(t *testing.T) {
	const rate, step = 1000, 50 * time.Millisecond
	steady := func(pace float64) func(float64) float64 {
		return func(seconds float64) float64 { return pace * seconds }
	}
	for name, c := range map[string]struct {
		delivered func(seconds float64) float64 // seconds of data
		busy      bool
		want      int // the sign of the first drift
	}{
		"a true clock":                   {delivered: steady(1)},
		"a slow clock":                   {delivered: steady(0.9995), want: 1},
		"a fast clock":                   {delivered: steady(1.0005), want: -1},
		"a replay":                       {delivered: steady(1.1)},
		"a recorder emptying its memory": {delivered: steady(0.05)},
		"a daemon that cannot keep up":   {delivered: steady(0.8), busy: true},
		"a stall, then its backlog": {delivered: func(seconds float64) float64 {
			return min(seconds, max(100, 100+2*(seconds-130)))
		}},
	} {
		b, began, got := burst{clock: block.NewClock(rate), maxSkew: time.Second}, time.Unix(1000, 0), 0
		b.start(began)
		for age, heard, rows := step, time.Duration(0), int64(0); age < time.Hour && got == 0; age += step {
			if now := int64(rate * c.delivered(age.Seconds())); now > rows {
				waited := age - heard
				if heard, rows = age, now; c.busy {
					waited = 0
				}
				got = int(max(-1, min(1, b.drift(began.Add(age), rows, waited))))
			}
		}
		if got != c.want {
			t.Errorf("%s: the drift's sign is %d, want %d", name, got, c.want)
		}
	}
}
