package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/topology"
)

// A sender that is back within this long was not lost.
const reconnectTime = 3 * time.Second

// presence is what the watch knows of one feed's sender.
type presence struct {
	bytes float64
	// heard is the last data, or the last moment at which none was expected.
	heard time.Time
	// delivered is the last data, or else when the feed was made.
	delivered, connected time.Time
	lost                 error
}

// watchFeeds announces each feed that is lost or comes back, and reports those that are silent against their expect.
func (d *Daemon) watchFeeds() {
	now, known := time.Now(), map[string]*presence{}
	connections, bytes := metrics.By(d.metrics.FeedConnections, "feed"), metrics.By(d.metrics.FeedBytes, "feed")
	for _, f := range d.feeds.all() {
		p := d.presences[f.Name]
		if p == nil {
			p = &presence{heard: now, delivered: f.made}
		}
		known[f.Name] = p
		delivered := bytes[f.Name] != p.bytes
		if p.bytes = bytes[f.Name]; delivered {
			p.delivered = now
		}
		if delivered || !d.expectsData(f, p.delivered, now) || d.intake.Holdup() != nil {
			p.heard = now
		}
		if delivered || connections[f.Name] > 0 {
			p.connected = now
		}
		var silent error
		if now.Sub(p.heard) > f.MaxSilence {
			silent = fmt.Errorf("nothing has come for over %s, and its expect is %s: check the sender", topology.FormatDuration(f.MaxSilence), f.Expect)
		}
		d.health.Report("silence of feed "+f.Name, silent)
		d.metrics.FeedSilent.WithLabelValues(f.Name).Set(metrics.Flag(silent != nil))
		lost := silent
		if lost == nil && !f.UDP && f.Expect != config.DuringShot && !p.connected.IsZero() && now.Sub(p.connected) > reconnectTime {
			lost = errors.New("its last connection has ended")
		}
		back := lost == nil && (delivered || f.Expect == "" && p.connected.Equal(now))
		if p.lost == nil && lost != nil || p.lost != nil && back {
			p.lost = lost
			d.mention(events.OfFeed(f.Name, lost))
		}
	}
	for name := range d.presences {
		if known[name] == nil {
			d.health.Report("silence of feed "+name, nil)
			d.metrics.FeedSilent.DeleteLabelValues(name)
		}
	}
	d.presences = known
}

// expectsData goes on after a shot in which nothing came, since most shots are shorter than max_silence.
func (d *Daemon) expectsData(f *feed, delivered, now time.Time) bool {
	if f.Expect != config.DuringShot {
		return f.Expect == config.Continuous
	}
	machines := d.topology().Machines()
	if f.frames != nil {
		machines = f.frames.Machines()
	}
	return slices.ContainsFunc(machines, func(machine string) bool {
		timeline := d.shots.Timeline(machine)
		return timeline.At(now.UnixNano()).Shot != "" || timeline.Opens(delivered.UnixNano(), now.UnixNano())
	})
}

// Expected returns the digitizers, and the other feeds that have an expect: those of this config, run or not, and of other daemons.
func (d *Daemon) Expected() []api.Expected {
	expected := d.expectedHere()
	for _, p := range d.network.Peers() {
		var theirs []api.Expected
		_ = json.Unmarshal(p.Expected, &theirs) // another version's may not fit
		expected = append(expected, theirs...)
	}
	return expected
}

func (d *Daemon) expectedHere() (expected []api.Expected) {
	for _, f := range *d.declared.Load() {
		e := api.Expected{Feed: f.Name, Machines: f.Frames.Machines(), Channels: map[string][]coldindex.SeriesName{}}
		for _, channel := range f.Frames.Channels {
			e.Channels[channel.Topic.Name] = append(e.Channels[channel.Topic.Name], coldindex.NameOf(&channel.Topic.Schema, &channel.Series))
		}
		if f.Expect != "" || len(e.Machines) > 0 {
			expected = append(expected, e)
		}
	}
	return expected
}
