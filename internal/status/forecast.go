package status

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
)

const (
	// A forecast goes by this many looks, a second apart, and is a problem within the horizon.
	forecastLooks   = 10
	forecastHorizon = time.Hour
	// spoolShare is what one topic may take of spool.max_size.
	spoolShare, nearlyFull = 0.8, 0.9
)

// forecast tells when the spool will be full. Only the watch adds to it.
type forecast struct {
	looks []look
	// lastUp is the latest look at which Kafka was there.
	lastUp look
	// fullIn is 0 while the spool is not filling.
	fullIn atomic.Int64
	// use is how much of its room is taken, in thousandths.
	use atomic.Int64
}

type look struct {
	at      time.Time
	waiting int64
}

// growthSince is in bytes a nanosecond.
func (l look) growthSince(earlier look) float64 {
	return float64(l.waiting-earlier.waiting) / float64(l.at.Sub(earlier.at))
}

// note takes a spool for filling if it has grown in both halves of the looks, as it does not for one
// pulse. Without Kafka the mean since it went counts too, for pulses that are further apart than that.
func (f *forecast) note(now look, room int64, kafkaUp bool) {
	if f.looks = append(f.looks[max(len(f.looks)+1-forecastLooks, 0):], now); kafkaUp || f.lastUp.at.IsZero() {
		f.lastUp = now
	}
	first, middle, rate := f.looks[0], f.looks[len(f.looks)/2], 0.0
	if len(f.looks) == forecastLooks && first.waiting < middle.waiting && middle.waiting < now.waiting {
		rate = now.growthSince(first)
	}
	if f.lastUp.at.Before(first.at) {
		rate = max(rate, now.growthSince(f.lastUp))
	}
	fullIn := 0.0
	if rate > 0 {
		fullIn = float64(max(room-now.waiting, 1)) / rate
	}
	f.fullIn.Store(int64(min(fullIn, math.MaxInt64/2)))
	f.use.Store(1000 * now.waiting / max(room, 1))
}

func (m *Monitor) watchSpool() {
	waiting, room := m.Spool.Unconfirmed(), int64(spoolShare*float64(m.Spool.MaxSize))
	if free, _, err := disk.OS.Space(m.Spool.Folder); err == nil {
		room = min(room, m.Spool.Size()+free)
	}
	m.forecast.note(look{time.Now(), waiting}, room, m.Kafka.Up())
	m.Health.Report(health.Spool, m.spoolProblem())
}

// fullIn leaves out a spool that holds next to nothing while Kafka is there, whose ups and downs mean nothing.
func (m *Monitor) fullIn() time.Duration {
	const leastUse = 50
	if m.Kafka.Up() && m.forecast.use.Load() < leastUse {
		return 0
	}
	return time.Duration(m.forecast.fullIn.Load())
}

func (m *Monitor) spoolFull() bool {
	return m.Holdup() != nil || m.forecast.use.Load() >= 1000*nearlyFull
}

func (m *Monitor) spoolProblem() error {
	const advice = "bring Kafka back, or free the disk, or raise spool.max_size and restart"
	switch holdup, fullIn := m.Holdup(), m.fullIn(); {
	case holdup != nil:
		return fmt.Errorf("%w; senders are slowed or turned away: %s", holdup, advice)
	case m.spoolFull():
		return fmt.Errorf("it is nearly full, at a spool.max_size of %s: %s", humanize.IBytes(uint64(m.Spool.MaxSize)), advice)
	case fullIn > 0 && fullIn < forecastHorizon:
		return fmt.Errorf("at this rate it will be full in about %s: %s", english.Plural(int(fullIn/time.Minute)+1, "minute", ""), advice)
	}
	return nil
}
