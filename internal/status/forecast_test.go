package status

import (
	"testing"
	"time"
)

func TestTheForecastOfTheSpool(t *testing.T) {
	const room = 1000
	for name, c := range map[string]struct {
		waiting func(second int64) int64
		kafkaUp bool
		want    time.Duration
	}{
		"a steady stream that Kafka cannot take": {func(s int64) int64 { return 10 * s }, true, 40 * time.Second},
		"a pulse that Kafka is taking":           {func(s int64) int64 { return 500 * (s / 58) }, true, 0},
		"pulses without Kafka":                   {func(s int64) int64 { return 100 * ((s + 15) / 30) }, false, 4 * time.Minute},
		"nothing new without Kafka":              {func(int64) int64 { return 100 }, false, 0},
	} {
		var f forecast
		for second := range int64(61) {
			f.note(look{time.Unix(second, 0), c.waiting(second)}, room, c.kafkaUp)
		}
		if got := time.Duration(f.fullIn.Load()).Round(time.Second); got != c.want {
			t.Errorf("%s: full in %s, want %s", name, got, c.want)
		}
	}
}
