package status

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/status/hosts"
)

// Describe returns the part of the daemon's report to other daemons that identifies it.
func (m *Monitor) Describe() hosts.Report {
	host, _ := os.Hostname() // without it, the id still tells daemons apart
	report := hosts.Report{ID: m.ID, Host: host, Services: m.Services}
	for _, topic := range m.Topology().Topics() {
		if topic.Fed() {
			report.Topics = append(report.Topics, topic.Name)
		}
	}
	return report
}

// AddFigures completes a report that is about to be sent.
func (m *Monitor) AddFigures(report *hosts.Report) {
	report.Problems, report.Corrections = m.Health.Problems(), m.Survey.Corrections.Counts()
	m.addClaims(report)
	feeds := m.feeds()
	for i := range feeds {
		feeds[i].PVs = nil // they can be thousands, and those in trouble are among the problems
	}
	report.Feeds, _ = json.Marshal(feeds) // they hold only text and finite numbers
	report.Expected, _ = json.Marshal(m.Expected())
	report.Lag = map[string]hosts.Lag{}
	ages := metrics.By(m.Metrics.TieringAge, "topic")
	for topic, records := range metrics.By(m.Metrics.TieringLag, "topic") {
		report.Lag[topic] = hosts.Lag{Records: int64(records), Seconds: ages[topic]}
	}
}

// CorrectedElsewhere returns the most corrections of a machine that another daemon has reported.
func (m *Monitor) CorrectedElsewhere(machine string) (most int) {
	for _, p := range m.Network.Peers() {
		most = max(most, p.Corrections[machine])
	}
	return most
}

// addHosts adds the other daemons to a status, with their problems and lag if they run a service that this daemon does not.
func (m *Monitor) addHosts(status *Report) {
	if !m.runs(hosts.Ingest) {
		for _, silent := range m.SilentIngesters() {
			status.Problems = append(status.Problems, silent.Error())
		}
	}
	for _, p := range m.Network.Peers() {
		if p.Left {
			continue
		}
		host := Host{ID: p.ID, Host: p.Host, Services: p.Services, Problems: p.Problems, Silent: p.Silent(), Heard: time.Since(p.Heard).Seconds()}
		_ = json.Unmarshal(p.Feeds, &host.Feeds) // another version's may not fit
		if status.Hosts = append(status.Hosts, host); host.Silent || !m.reliesOn(&p) {
			continue
		}
		for _, problem := range p.Problems {
			status.Problems = append(status.Problems, "on "+p.Host+", "+problem)
		}
		for i := range status.Topics {
			if topic := &status.Topics[i]; !m.runs(hosts.Tier) && p.Lag[topic.Name].Records > topic.LagRecords {
				topic.LagRecords, topic.LagSeconds = p.Lag[topic.Name].Records, p.Lag[topic.Name].Seconds
			}
		}
	}
}

// SilentIngesters names the daemons whose samples a flush cannot reach. It names none while Kafka is away, since no daemon
// can be heard then.
func (m *Monitor) SilentIngesters() (silent []error) {
	for _, p := range m.Network.Peers() {
		if p.Silent() && m.Kafka.Up() && slices.Contains(p.Services, hosts.Ingest) {
			silent = append(silent, fmt.Errorf("the daemon that ingests on %s has fallen silent: start it, since its spool may hold samples", p.Host))
		}
	}
	return silent
}

func (m *Monitor) reliesOn(p *hosts.Peer) bool {
	return slices.ContainsFunc([]string{hosts.Ingest, hosts.Tier}, func(service string) bool {
		return slices.Contains(p.Services, service) && !m.runs(service)
	})
}

// Untiered names the topics whose every tiering daemon is gone.
func (m *Monitor) Untiered() error {
	if m.runs(hosts.Tier) || !m.Kafka.Up() {
		return nil
	}
	tiered := map[string]bool{}
	for _, p := range m.Network.Peers() {
		for _, topic := range p.Topics {
			if slices.Contains(p.Services, hosts.Tier) {
				tiered[topic] = tiered[topic] || p.Present()
			}
		}
	}
	var left []string
	for _, topic := range m.Topology().Topics() {
		if alive, known := tiered[topic.Name]; known && !alive && topic.Tiered() {
			left = append(left, topic.Name)
		}
	}
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("every daemon that tiered %.300s has stopped or fallen silent: start one before Kafka's retention runs out", strings.Join(left, ", "))
}
