package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/topology"
)

// Flush publishes and tiers all that has arrived so far, here and on the daemons that share its topics.
func (d *Daemon) Flush(ctx context.Context) error {
	if err := d.publishAll(ctx); err != nil {
		return err
	}
	published := errors.Join(d.network.Ask(ctx, hosts.Ingest), errors.Join(d.silentIngesters()...))
	tier := d.tierAll
	if d.tierer == nil {
		tier = func(ctx context.Context) error { return cmp.Or(d.network.Ask(ctx, hosts.Tier), d.untiered()) }
	}
	// Publishing and tiering can both make dead letters, so those go last.
	return errors.Join(published, tier(ctx), d.keepHeads(ctx), d.drainTopics(ctx, true))
}

func (d *Daemon) publishAll(ctx context.Context) error {
	d.feeds.flush(ctx)
	return d.drainTopics(ctx, false)
}

func (d *Daemon) drainTopics(ctx context.Context, deadLetters bool) error {
	for _, topic := range d.topology().Topics() {
		if (topic.Class == topology.DeadLetter) != deadLetters {
			continue
		}
		if err := d.drainTopic(ctx, topic.Name); err != nil {
			return err
		}
	}
	return nil
}

// tierAll rides out a broker that is still starting, or a change of leader.
func (d *Daemon) tierAll(ctx context.Context) error {
	d.learnAllShots(ctx)
	var giveUp time.Time
	for {
		err := d.tierer.Flush(ctx)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(flushPatience / 2)
		}
		if err == nil || time.Now().After(giveUp) || !sleep.For(ctx, 250*time.Millisecond) {
			return err
		}
	}
}

// drainShot waits until Kafka has what a topic's feeds were sent, however long their linger.
func (d *Daemon) drainShot(ctx context.Context, topic string) error {
	d.feeds.flush(ctx)
	return errors.Join(d.drainTopic(ctx, topic), d.network.Ask(ctx, hosts.Ingest))
}
