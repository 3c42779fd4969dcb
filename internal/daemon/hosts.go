package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/topology"
)

func (d *Daemon) newNetwork() *hosts.Network {
	tasks, direct := map[string]func(context.Context) error{}, &events.Direct{Cluster: d.cluster}
	if d.startup.Runs(config.Ingest) {
		tasks[hosts.Ingest] = d.publishAll
	}
	if d.startup.Runs(config.Tier) {
		tasks[hosts.Tier] = d.tierAll
	}
	d.closers = append(d.closers, direct.Close)
	topic := func() *topology.Topic { return d.topology().Own(topology.HostReported) }
	return hosts.New(hosts.Options{
		Cluster: d.cluster, Topic: func() string { return topic().Name }, Describe: d.report, Tasks: tasks, Speaks: len(tasks) == 1,
		Send: func(ctx context.Context, report *hosts.Report) error {
			report.Problems = d.health.Problems()
			d.addFigures(report)
			return direct.Publish(ctx, topic(), events.News{Kind: topology.HostReported, Subject: report.ID, Data: report})
		},
	})
}

func (d *Daemon) report() hosts.Report {
	host, _ := os.Hostname() // without it, the id still tells daemons apart
	report := hosts.Report{ID: d.id, Host: host, Services: d.startup.Services}
	for _, topic := range d.topology().Topics() {
		if topic.Fed() {
			report.Topics = append(report.Topics, topic.Name)
		}
	}
	return report
}

func (d *Daemon) addFigures(report *hosts.Report) {
	feeds := d.feedStatuses()
	for i := range feeds {
		feeds[i].PVs = nil // they can be thousands, and those in trouble are among the problems
	}
	report.Feeds, _ = json.Marshal(feeds) // they hold only text and finite numbers
	report.Expected, _ = json.Marshal(d.expectedHere())
	report.Lag = map[string]hosts.Lag{}
	ages := metrics.By(d.metrics.TieringAge, "topic")
	for topic, records := range metrics.By(d.metrics.TieringLag, "topic") {
		report.Lag[topic] = hosts.Lag{Records: int64(records), Seconds: ages[topic]}
	}
}

// addHosts gives a status the other daemons, with the problems and the lag of the services that this one leaves to them.
func (d *Daemon) addHosts(status *api.Status) {
	if !d.startup.Runs(config.Ingest) {
		for _, silent := range d.silentIngesters() {
			status.Problems = append(status.Problems, silent.Error())
		}
	}
	for _, p := range d.network.Peers() {
		if p.Left {
			continue
		}
		host := api.HostStatus{ID: p.ID, Host: p.Host, Services: p.Services, Problems: p.Problems, Silent: p.Silent(), Heard: time.Since(p.Heard).Seconds()}
		_ = json.Unmarshal(p.Feeds, &host.Feeds) // another version's may not fit
		if status.Hosts = append(status.Hosts, host); host.Silent || !d.reliesOn(&p) {
			continue
		}
		for _, problem := range p.Problems {
			status.Problems = append(status.Problems, "on "+p.Host+", "+problem)
		}
		for i := range status.Topics {
			if topic := &status.Topics[i]; d.tierer == nil && p.Lag[topic.Name].Records > topic.LagRecords {
				topic.LagRecords, topic.LagSeconds = p.Lag[topic.Name].Records, p.Lag[topic.Name].Seconds
			}
		}
	}
}

// silentIngesters names the daemons whose samples a flush cannot reach. While Kafka is away, that says nothing of them.
func (d *Daemon) silentIngesters() (silent []error) {
	for _, p := range d.network.Peers() {
		if p.Silent() && d.provisioner.Up() && slices.Contains(p.Services, config.Ingest) {
			silent = append(silent, fmt.Errorf("the daemon that ingests on %s has fallen silent: start it, since its spool may hold samples", p.Host))
		}
	}
	return silent
}

func (d *Daemon) reliesOn(p *hosts.Peer) bool {
	return slices.ContainsFunc([]string{config.Ingest, config.Tier}, func(service string) bool {
		return slices.Contains(p.Services, service) && !d.startup.Runs(service)
	})
}

// untiered names the topics whose every tiering daemon is gone.
func (d *Daemon) untiered() error {
	if d.tierer != nil || !d.provisioner.Up() {
		return nil
	}
	tiered := map[string]bool{}
	for _, p := range d.network.Peers() {
		for _, topic := range p.Topics {
			if slices.Contains(p.Services, config.Tier) {
				tiered[topic] = tiered[topic] || p.Present()
			}
		}
	}
	var left []string
	for _, topic := range d.topology().Topics() {
		if alive, known := tiered[topic.Name]; known && !alive && topic.Tiered() {
			left = append(left, topic.Name)
		}
	}
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("every daemon that tiered %.300s has stopped or fallen silent: start one before Kafka's retention runs out", strings.Join(left, ", "))
}
