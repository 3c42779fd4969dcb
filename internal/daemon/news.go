package daemon

import (
	"context"
	"errors"
	"log/slog"
	"reflect"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// announce stores some of ingestd's own events, of one kind. A daemon that only serves reads or runs a gate may not write
// them, and does nothing.
func (d *Daemon) announce(news ...events.News) error {
	if len(news) == 0 || !d.startup.Runs(config.Ingest) && !d.startup.Runs(config.Tier) {
		return nil
	}
	topic, made := d.topology().Own(news[0].Kind), make([]*cloudevent.Event, len(news))
	for i := range news {
		made[i] = news[i].Event(topic)
	}
	err := d.events.Announce(d.stages.ctx, topic, made...)
	if err != nil && !errors.Is(err, context.Canceled) { // then it is written, and the spool's closing syncs it
		d.metrics.Lost.WithLabelValues("ingestd", "own_event").Add(float64(len(news)))
		slog.Error("an event of ingestd's own was lost", "type", topic.Name, "subject", news[0].Subject, "error", err)
	}
	return err
}

// mention is like announce, for events whose loss is only logged and counted.
func (d *Daemon) mention(news ...events.News) { _ = d.announce(news...) }

func (d *Daemon) shotChanged(machine string, change shot.Shot) {
	whole, _, _ := d.shots.Timeline(machine).Find(change.ID)
	if change.Start != nil {
		d.mention(events.OfShot(topology.ShotStarted, machine, whole, change.Start.Announced))
	}
	if change.End != nil {
		d.mention(events.OfShot(topology.ShotEnded, machine, whole, change.End.Announced))
	}
}

func (d *Daemon) topicsCreated(topics []*topology.Topic) {
	var news []events.News
	for _, topic := range topics {
		if !topic.Derived {
			news = append(news, events.OfTopic(topology.TopicCreated, topic))
		}
	}
	d.mention(news...)
}

func (d *Daemon) announceReload(before *topology.Topology) {
	d.mention(events.OfReload(d.file))
	for _, topic := range d.topology().Topics() {
		if old := before.Lookup(topic.Name); old != nil && !topic.Derived && !reflect.DeepEqual(old, topic) {
			d.mention(events.OfTopic(topology.TopicChanged, topic))
		}
	}
}

func (d *Daemon) runSubscriptions(c *config.Config) {
	if c.Runs(config.Ingest) {
		d.dispatcher.Run(c.Subscriptions)
	} else if len(c.Subscriptions) > 0 {
		slog.Warn("this daemon delivers no subscriptions, because it does not run the ingest service")
	}
}

func (d *Daemon) shotsTiered(machine string, shots []shot.Shot) error {
	d.saveStatesSoon(machine)
	for _, s := range shots {
		if err := d.announce(events.OfShot(topology.ShotTiered, machine, s, s.Over())); err != nil {
			return err
		}
	}
	return nil
}
