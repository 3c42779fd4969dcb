package daemon

import (
	"context"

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
		tasks[hosts.Tier] = func(ctx context.Context) error {
			d.monitor.TakeOverClaims()
			return d.tierAll(ctx)
		}
	}
	d.closers = append(d.closers, direct.Close)
	topic := func() *topology.Topic { return d.topology().Own(topology.HostReported) }
	return hosts.New(hosts.Options{
		Cluster: d.cluster, Topic: func() string { return topic().Name }, Describe: d.monitor.Describe, Tasks: tasks, Speaks: len(tasks) == 1,
		Send: func(ctx context.Context, report *hosts.Report) error {
			d.monitor.AddFigures(report)
			return direct.Publish(ctx, topic(), events.News{Kind: topology.HostReported, Subject: report.ID, Data: report})
		},
	})
}
