package daemon

import (
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/status"
)

func (d *Daemon) newMonitor() *status.Monitor {
	return status.New(status.Options{
		ID: d.id, Services: d.startup.Services, Brokers: d.brokers, HTTPAddress: d.http.listener.Addr().String(),
		Health: &d.health, Metrics: d.metrics, Spool: d.spool, Kafka: d.provisioner, Survey: d.survey, Scratch: d.scratch,
		Topology: d.topology, Timeline: d.shots.Timeline, Holdup: d.intake.Holdup, Feeds: d.watchedFeeds,
		FeedChanged: func(name string, lost error) { d.mention(events.OfFeed(name, lost)) },
		Expected:    func() any { return d.expected.Load() },
		LastShots:   d.deliveries.LastShots,
	})
}

// Status returns the daemon's account of itself.
func (d *Daemon) Status() *status.Report {
	report := d.monitor.Report()
	report.Gates, _ = d.chains.gate.Status() // its problem is among the others
	return report
}
