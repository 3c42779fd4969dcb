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
	// A forecast uses this many measurements, a second apart. A spool that will be full within the horizon is a problem.
	forecastLooks   = 10
	forecastHorizon = time.Hour
	// spoolShare is the fraction of spool.max_size that one topic may take.
	spoolShare, nearlyFull = 0.8, 0.9
)

// forecast tells when the spool will be full. Only Watch updates it.
type forecast struct {
	looks []look
	// lastUp is the latest measurement that was taken while Kafka was up.
	lastUp look
	// fullIn is 0 while the spool is not filling.
	fullIn atomic.Int64
	// use is how much of the spool's room is taken, in thousandths.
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

// note adds a measurement. The spool counts as filling if it grew in both halves of the measurements, which a single pulse
// does not cause. While Kafka is away, the mean growth since it was last up counts too, to catch pulses that are further
// apart.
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

// fullIn returns the time until the spool is full, or 0. It ignores a nearly empty spool while Kafka is up, whose changes
// are only noise.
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
