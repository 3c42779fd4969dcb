package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

// State returns a state topic's table. If Kafka does not answer, that is as it was last read, with a warning.
func (d *Daemon) State(ctx context.Context, topic string) (table *state.Table, warning string, err error) {
	table = d.pipe(topic).table
	if _, loaded := table.Loaded(); loaded && !d.provisioner.Up() {
		var cancel context.CancelFunc
		ctx, cancel = d.briefly(ctx)
		defer cancel()
	}
	if err = table.CatchUp(ctx); err == nil {
		return table, "", nil
	}
	if _, loaded := table.Loaded(); !loaded || errors.Is(err, formatversion.ErrNewer) {
		return nil, "", fmt.Errorf("the state of %s could not be read: %w", topic, err)
	}
	return table, fmt.Sprintf("this is the state as it was last read, and may be out of date: %v", err), nil
}

func (d *Daemon) latestState(ctx context.Context, topic string) ([]*kgo.Record, error) {
	table := d.pipe(topic).table
	if err := table.CatchUp(ctx); err != nil {
		return nil, err
	}
	return table.Records(), nil
}

// followState keeps every table near its topic's end, so that it is ready for a reader, an outage or a new session.
func (d *Daemon) followState(ctx context.Context) {
	for _, topic := range d.topology().Topics() {
		if topic.Class != topology.State || !d.provisioner.Ready() {
			continue
		}
		err := d.catchUp(ctx, d.pipe(topic.Name))
		if err == nil && topic.Derived {
			err = d.learnShots(topic.Machine())
		}
		if ctx.Err() == nil && !errors.Is(err, kafka.ErrNoTopic) {
			d.health.ReportOnKafka("reading "+topic.Name, err)
		}
	}
}

// catchUp reads a state topic to its end, and mends it if this daemon is one that writes to it.
func (d *Daemon) catchUp(ctx context.Context, p *pipe) error {
	if err := p.table.CatchUp(ctx); err != nil || p.log.Written() == 0 {
		return err
	}
	batch := &spool.Batch{Log: p.log}
	for _, draft := range p.table.Refreshes() {
		if err := batch.Add(&draft); err != nil {
			return err
		}
	}
	if batch.Size() == 0 || p.log.Unconfirmed() > spool.MaxEntrySize {
		return nil
	}
	return d.spool.Append(batch)
}

// RefreshShots picks up what other daemons have announced, if Kafka answers soon. It fails if the archive may have older shots.
func (d *Daemon) RefreshShots(ctx context.Context, machine string) error {
	d.catchUpShots(ctx, machine)
	return d.loadColdShots(ctx, machine)
}

func (d *Daemon) learnAllShots(ctx context.Context) {
	for _, machine := range d.topology().Machines() {
		_ = d.RefreshShots(ctx, machine) // tiering reports a store that is away
	}
}

func (d *Daemon) catchUpShots(ctx context.Context, machine string) {
	ctx, cancel := d.briefly(ctx)
	defer cancel()
	if p := d.pipe(topology.ShotsName(machine)); p != nil && p.table.CatchUp(ctx) == nil {
		_ = d.learnShots(machine) // followState reports what goes wrong here
	}
}

func (d *Daemon) learnShots(machine string) error {
	p := d.pipe(topology.ShotsName(machine))
	changes, _ := p.table.Loaded()
	if p.learned.Load() == int64(changes) {
		return nil
	}
	if err := d.shots.Learn(machine, shot.FromRecords(p.table.Records())); err != nil {
		return err
	}
	p.learned.Store(int64(changes))
	return nil
}

func (d *Daemon) recallShots(declared *topology.Topology) error {
	for _, machine := range declared.Machines() {
		if err := d.shots.Recall(machine); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) stateLosses(string) []loss.Loss { return nil }

func (d *Daemon) saveStates(context.Context) error { return nil }
