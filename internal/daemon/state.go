package daemon

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/state"
	"github.com/ingestd/ingestd/internal/topology"
)

func (d *Daemon) newKeeper(topic string, verify func(context.Context) error) *state.Keeper {
	options := state.Options{
		Topic: topic, Topology: d.topology, KeeperOf: func(former string) *state.Keeper { return d.pipe(former).keeper },
		Cluster: d.cluster, KafkaUp: d.provisioner.Up, Notes: d.notes, Spool: d.spool, Scratch: d.scratch, Book: d.ledger.Book(topic), Verify: verify,
		Letters: d.letters, Bookmarks: d.bookmarks, Alone: d.monitor.OnlyIngester, Elsewhere: d.monitor.Elsewhere,
		FalseStamp: d.health.Report,
		Writes:     d.startup.Runs(config.Ingest) || d.startup.Runs(config.Tier), Saves: d.startup.Runs(config.Tier),
	}
	if d.survey.Reads {
		options.Archive = d.archive
	}
	return state.NewKeeper(options)
}

// keepState starts a keeper's regular work. Saving runs in its own goroutine, so that a slow cold store does not hold up the
// table.
func (d *Daemon) keepState(p *pipe) {
	if len(d.startup.Services) == 0 { // a gate alone, which may read nothing else
		return
	}
	if p.shots != nil {
		d.stages.every(time.Second, d.keeping(p, "reading ", p.shots.Follow))
		return
	}
	d.stateTopics.Add(1)
	pause := func() time.Duration { return max(time.Second, d.perStateTopic(4*time.Millisecond)) }
	d.stages.everyAfter(pause, d.keeping(p, "reading ", d.follower(p)))
	d.stages.everyAfter(pause, d.keeping(p, "saved state of ", p.keeper.SaveIfDue))
}

// perStateTopic gives the pauses that let thousands of idle state topics cost no more than a few.
func (d *Daemon) perStateTopic(pause time.Duration) time.Duration {
	return time.Duration(d.stateTopics.Load()) * pause
}

// follower asks Kafka less often about a topic that this daemon does not write to. A read does not depend on it.
func (d *Daemon) follower(p *pipe) func(context.Context) error {
	var followed time.Time
	var confirmed spool.Position
	return func(ctx context.Context) error {
		now := p.log.Confirmed()
		if now == confirmed && time.Since(followed) < d.perStateTopic(60*time.Millisecond) {
			return nil
		}
		err := p.keeper.Follow(ctx)
		if followed, confirmed = time.Now(), now; err != nil {
			followed = time.Time{}
		}
		return err
	}
}

// keeping returns a task that does some of a keeper's work, and reports how that went.
func (d *Daemon) keeping(p *pipe, subject string, work func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		var err error
		if !d.provisioner.Ready() {
			return
		} else if p.keeper.InUse() {
			err = work(ctx)
		}
		if errors.Is(err, archive.ErrAway) && d.archive.Away() != nil { // a cold store that is away is reported separately
			err = nil
		}
		if ctx.Err() == nil {
			d.health.ReportOnKafka(subject+p.log.Topic(), err)
		}
	}
}

// keepers yields the keepers that have state to keep.
func (d *Daemon) keepers(yield func(*state.Keeper) bool) {
	for _, found := range d.pipes.Range {
		if keeper := found.(*pipe).keeper; keeper.InUse() && !yield(keeper) {
			return
		}
	}
}

// State returns the current state of one key of a state topic, or of all for "".
func (d *Daemon) State(ctx context.Context, topic, key string) (*state.Answer, error) {
	p := d.pipe(topic)
	if p.shots != nil {
		return p.shots.Read(ctx, key)
	}
	return p.keeper.Read(ctx, key)
}

func (d *Daemon) neededState(ctx context.Context, topic string) (iter.Seq2[*kgo.Record, error], error) {
	return d.pipe(topic).keeper.Needed(ctx)
}

func (d *Daemon) stateLosses(topic string) []loss.Loss {
	if p := d.pipe(topic); p != nil && p.holdsState {
		return p.keeper.Losses()
	}
	return nil
}

func (d *Daemon) saveStates(ctx context.Context) (err error) {
	for keeper := range d.keepers {
		if failure := keeper.Save(ctx); failure != nil {
			err = errors.Join(err, fmt.Errorf("the state of %s could not be saved: %w", keeper.Topic, failure))
		}
	}
	return err
}

// saveStatesIfUp saves the states and the shots when the daemon stops, so that a copy of the cold store has the last of both.
func (d *Daemon) saveStatesIfUp(ctx context.Context) {
	if d.tierer == nil || !d.provisioner.Up() || d.archive.Away() != nil {
		return
	}
	if err := d.saveStates(ctx); err != nil {
		slog.Warn("the state reaches the cold store after the next start", "error", err)
	}
	if err := d.tierer.FlushShots(ctx); err != nil {
		slog.Warn("the latest announcements of shots reach the cold store after the next start", "error", err)
	}
}

func (d *Daemon) saveStatesSoon(machine string) {
	for keeper := range d.keepers {
		if strings.HasPrefix(keeper.Topic, machine+".") {
			keeper.SaveSoon()
		}
	}
}

// handOverClaims is the audit of a daemon that does not tier.
func (d *Daemon) handOverClaims(ctx context.Context) {
	d.monitor.HandOverClaims(ctx, d.publishTopic)
	for keeper := range d.keepers {
		err := keeper.HandOverLosses(func(claims []ledger.Entry) bool { return d.monitor.HandOverState(ctx, keeper.Topic, claims) })
		d.health.Report("losses of "+keeper.Topic, err)
	}
}

// RefreshShots picks up the shots that other daemons have announced, if Kafka answers soon. It fails if the archive may have
// older shots.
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
	if p := d.pipe(topology.ShotsName(machine)); p != nil && p.shots != nil {
		_ = p.shots.CatchUp(ctx) // keepState reports what goes wrong here
	}
}

func (d *Daemon) recallShots(declared *topology.Topology) error {
	for _, machine := range declared.Machines() {
		if err := d.shots.Recall(machine); err != nil {
			return err
		}
	}
	return nil
}
