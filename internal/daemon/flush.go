package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/topology"
)

// Flush publishes and tiers all that has arrived so far, here and on the daemons that share its topics.
func (d *Daemon) Flush(ctx context.Context) error {
	unread := d.feeds.flush(ctx, "")
	unpublished := d.publishSpool(ctx)
	if unpublished != nil && !d.provisioner.Up() { // otherwise only a part of Kafka may be away, and the rest can be tiered
		return unpublished
	}
	published := errors.Join(unread, unpublished, d.network.Ask(ctx, hosts.Ingest), errors.Join(d.monitor.SilentIngesters()...))
	tier := d.tierAll
	if d.tierer == nil {
		tier = func(ctx context.Context) error { return cmp.Or(d.network.Ask(ctx, hosts.Tier), d.monitor.Untiered()) }
	}
	tiered := tier(ctx)
	if tiered == nil && d.tierer != nil { // a copy of the cold store that is made now must have the notes too
		tiered = d.notes.Exchange(ctx)
	}
	return errors.Join(published, tiered, d.chains.keeper.Keep(ctx, d.topology(), 0))
}

// flushTopic is Flush for the samples that have been acknowledged of one topic.
func (d *Daemon) flushTopic(ctx context.Context, topic *topology.Topic) error {
	if err := d.network.Ask(ctx, hosts.Ingest); err != nil {
		return err
	} else if d.tierer == nil {
		return cmp.Or(d.publishTopic(ctx, topic.Name), d.network.Ask(ctx, hosts.Tier), d.monitor.Untiered())
	}
	for _, each := range topic.WithFormer() {
		if err := d.tierer.FlushTopic(ctx, each); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) publishAll(ctx context.Context) error {
	return errors.Join(d.feeds.flush(ctx, ""), d.publishSpool(ctx))
}

func (d *Daemon) publishSpool(ctx context.Context) error {
	// Publishing can make dead letters, so those go last.
	if err := d.drainTopics(ctx, false); err != nil {
		return err
	}
	return d.drainTopics(ctx, true)
}

func (d *Daemon) drainTopics(ctx context.Context, deadLetters bool) error {
	for _, topic := range d.topology().Stored() {
		if (topic.Class == topology.DeadLetter) != deadLetters {
			continue
		}
		if err := d.publishTopic(ctx, topic.Name); err != nil {
			return err
		}
	}
	return nil
}

// publishTopic is like drainTopic, but skips a former name that has nothing left to publish, since Kafka may not have its
// topic.
func (d *Daemon) publishTopic(ctx context.Context, name string) error {
	topic := d.topology().Lookup(name)
	if p := d.pipe(name); p == nil || !p.log.Kept() && (topic == nil || topic.Name != name) {
		return nil
	}
	return d.drainTopic(ctx, name)
}

// tierAll tiers every topic and saves the states. It retries for a while, in case a broker is still starting or a leader is
// changing.
func (d *Daemon) tierAll(ctx context.Context) error {
	d.learnAllShots(ctx)
	var giveUp time.Time
	for {
		err := d.tierer.Flush(ctx)
		if err == nil {
			err = d.saveStates(ctx)
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(flushPatience / 2)
		}
		lasting := errors.Is(err, kafka.ErrPartlyAway) || errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer)
		if err == nil || lasting || time.Now().After(giveUp) || !sleep.For(ctx, 250*time.Millisecond) {
			return err
		}
	}
}

// drainFeeds waits until the spool has what the feeds were sent, however long their linger, and Kafka has what other daemons took in.
func (d *Daemon) drainFeeds(ctx context.Context, machine string) error {
	return errors.Join(d.feeds.flush(ctx, machine), d.network.Ask(ctx, hosts.Ingest))
}
