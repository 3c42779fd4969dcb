package tiering

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// shotDrain is how long tiering waits for a shot's samples to reach Kafka, before it tiers those that have arrived.
const shotDrain = 30 * time.Second

// futureTolerance allows for a clock that has stepped back a little. No shot can end after a bookmark that is further ahead.
const futureTolerance = time.Second

// shotWatch follows the ends of shots for one topic.
type shotWatch struct {
	// tiered is the latest shot end before which all samples are in Parquet, and noticed is the shot end being worked on.
	tiered, noticed int64
	// Once drained is closed, Kafka has the samples from before noticed, unless drainErr is set.
	drained  chan struct{}
	drainErr error
}

func toldBookmark(machine string) string { return "tiered." + machine }

// told returns the end of a machine's last shot that was reported as tiered. A new daemon uses its own start time.
func (t *Tierer) told(machine string) (end int64, err error) {
	if end = t.toldEnds[machine]; end != 0 {
		return end, nil
	}
	err = t.Bookmarks.Load(toldBookmark(machine), &end)
	inFuture := end > time.Now().Add(futureTolerance).UnixNano()
	if inFuture {
		slog.Warn("the bookmark of tiered shots lies in the future, and is set back", "machine", machine, "bookmark", block.FormatTime(end))
	}
	if err == nil && (end == 0 || inFuture) {
		end = t.started.UnixNano()
		err = t.Bookmarks.Save(toldBookmark(machine), end)
	}
	if err == nil {
		t.toldEnds[machine] = end
	}
	return end, err
}

func (t *Tierer) lastShotEnd(machine string) int64 {
	return t.Timeline(machine).LastEnd(time.Now().Add(-t.Settling).UnixNano())
}

// machineDrain is the wait for the feeds and the other daemons after a shot, which all topics of a machine share.
type machineDrain struct {
	end    int64
	wait   func() error
	failed atomic.Bool
}

func (t *Tierer) drainAfter(ctx context.Context, machine string, end int64) *machineDrain {
	drain := t.shotDrains[machine]
	if drain == nil || drain.end != end || drain.failed.Load() {
		drain = &machineDrain{end: end}
		drain.wait = sync.OnceValue(func() error {
			ctx, cancel := context.WithTimeout(ctx, shotDrain)
			defer cancel()
			err := t.Drain(ctx, machine)
			drain.failed.Store(err != nil)
			return err
		})
		t.shotDrains[machine] = drain
	}
	return drain
}

// shotOver reports whether a shot has ended whose samples are now in Kafka. It waits for them in the background.
func (t *Tierer) shotOver(ctx context.Context, topic *topology.Topic, watch *shotWatch, end int64) bool {
	if end > watch.tiered && watch.drained == nil {
		drained, feeds := make(chan struct{}), t.drainAfter(ctx, topic.Machine(), end)
		watch.noticed, watch.drained = end, drained
		t.drains.Go(func() {
			defer close(drained)
			ctx, cancel := context.WithTimeout(ctx, shotDrain)
			defer cancel()
			watch.drainErr = errors.Join(feeds.wait(), t.Publish(ctx, topic.Name))
		})
	}
	select {
	case <-watch.drained:
		return true
	default:
		return false
	}
}

// tellOfShots calls ShotsTiered with the shots that every topic of a machine has tiered.
func (t *Tierer) tellOfShots(machine string) error {
	told, err := t.told(machine)
	if err != nil {
		return err
	}
	through := int64(math.MaxInt64)
	for _, topic := range t.Topology().Topics() {
		if topic.Machine() == machine && topic.TieredAtShotEnd() {
			through = min(through, cmp.Or(t.topics[topic.Name], &topicState{}).shots.tiered)
		}
	}
	if through <= told || through == math.MaxInt64 { // a reload may have removed every topic of the machine
		return nil
	}
	if over := t.Timeline(machine).OverBetween(told, through); len(over) > 0 && t.member.Load().Owns(topology.ShotsName(machine), 0) {
		if err := t.ShotsTiered(machine, over); err != nil {
			return err
		}
	}
	t.toldEnds[machine] = through
	return t.Bookmarks.Save(toldBookmark(machine), through)
}
