package status

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology"
)

// A sender that is back within this long was not lost.
const reconnectTime = 3 * time.Second

// WatchedFeed is what a monitor needs to know of a running feed.
type WatchedFeed struct {
	Name, Type, Address string
	Made                time.Time
	// Expect is the setting that says when silence is a fault, or "" if it never is. DuringShot is set if silence is a fault
	// only in a shot.
	Expect     string
	DuringShot bool
	MaxSilence time.Duration
	// Machines lists the machines whose shots the feed delivers in, or is nil for all machines.
	Machines       []string
	Connectionless bool
	PVs            func() []ingest.ItemStatus
}

// presence is what Watch knows of one feed's sender.
type presence struct {
	bytes float64
	// heard is when data last came, or the last moment at which none was expected.
	heard time.Time
	// delivered is when data last came, or else when the feed was made. connected is when a sender was last connected.
	delivered, connected time.Time
	lost                 error
}

// watchFeeds announces each feed that is lost or comes back, and reports the feeds that are silent although their expect
// setting calls for data.
func (m *Monitor) watchFeeds() {
	now, known := time.Now(), map[string]*presence{}
	connections, bytes := metrics.By(m.Metrics.FeedConnections, "feed"), metrics.By(m.Metrics.FeedBytes, "feed")
	for _, f := range m.Feeds() {
		p := m.presences[f.Name]
		if p == nil {
			p = &presence{heard: now, delivered: f.Made}
		}
		known[f.Name] = p
		delivered := bytes[f.Name] != p.bytes
		if p.bytes = bytes[f.Name]; delivered {
			p.delivered = now
		}
		if delivered || !m.expectsData(&f, p.delivered, now) || m.Holdup() != nil {
			p.heard = now
		}
		if delivered || connections[f.Name] > 0 {
			p.connected = now
		}
		var silent error
		if now.Sub(p.heard) > f.MaxSilence {
			silent = fmt.Errorf("nothing has come for over %s, and its expect is %s: check the sender", topology.FormatDuration(f.MaxSilence), f.Expect)
		}
		m.Health.Report("silence of feed "+f.Name, silent)
		m.Metrics.FeedSilent.WithLabelValues(f.Name).Set(metrics.Flag(silent != nil))
		lost := silent
		if lost == nil && !f.Connectionless && !f.DuringShot && !p.connected.IsZero() && now.Sub(p.connected) > reconnectTime {
			lost = errors.New("its last connection has ended")
		}
		back := lost == nil && (delivered || f.Expect == "" && p.connected.Equal(now))
		if p.lost == nil && lost != nil || p.lost != nil && back {
			p.lost = lost
			m.FeedChanged(f.Name, lost)
		}
	}
	for name := range m.presences {
		if known[name] == nil {
			m.Health.Report("silence of feed "+name, nil)
			m.Metrics.FeedSilent.DeleteLabelValues(name)
		}
	}
	m.presences = known
}

// expectsData reports whether a feed should be sending. It stays true after a shot in which nothing came, since most shots
// are shorter than max_silence.
func (m *Monitor) expectsData(f *WatchedFeed, delivered, now time.Time) bool {
	if !f.DuringShot {
		return f.Expect != ""
	}
	machines := m.Topology().Machines()
	if f.Machines != nil {
		machines = f.Machines
	}
	return slices.ContainsFunc(machines, func(machine string) bool {
		timeline := m.Timeline(machine)
		return timeline.At(now.UnixNano()).Shot != "" || timeline.Opens(delivered.UnixNano(), now.UnixNano())
	})
}
