package tiering

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// Each file that is being written takes a buffer of its own.
const mostFilesAtOnce = 4

// pass tiers what is due in one topic, and reports how that went.
func (t *Tierer) pass(ctx context.Context, v visit) error {
	release, err := t.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	state := t.stateOf(v.topic)
	owed, err := t.tierTopic(ctx, v, state)
	if v.shotOver && !owed && err == nil {
		for _, p := range state.partitions {
			p.owedSince = time.Time{}
		}
		if state.shots.drained = nil; state.shots.drainErr == nil {
			state.shots.tiered = state.shots.noticed
		}
	}
	if subject := "tiering " + v.topic.Name; err == nil || !t.declared(v.topic) && kafka.Absent(err) {
		t.Health.Report(subject, nil)
	} else if ctx.Err() == nil && !errors.Is(err, kafka.ErrNoTopic) {
		state.lively = true
		t.Health.ReportOnKafka(subject, fmt.Errorf("samples wait in Kafka, so mend this within their retention: %w", err))
	}
	return err
}

// tierTopic tiers each partition of a topic, and reports whether samples of a finished shot still wait for another daemon.
func (t *Tierer) tierTopic(ctx context.Context, v visit, state *topicState) (owed bool, err error) {
	state.lively = false
	var partitions []*partition
	if v.listed != nil && errors.Is(v.listed.Err, kafka.ErrNoTopic) {
		return false, v.listed.Err
	} else if v.listed != nil && !v.flush {
		partitions = t.follow(v, state, v.listed.Partitions)
	}
	// The round's listing may be old by now, so it only tells whether there is anything to do.
	if len(partitions) == 0 || slices.ContainsFunc(partitions, (*partition).hasWork) {
		const tries = 3
		for range tries {
			sources, failure := t.Cluster.Reachable(ctx, v.topic.Name)
			if failure != nil {
				return false, failure
			}
			away := kafka.FirstAway(sources)
			partitions = t.follow(v, state, slices.DeleteFunc(sources, func(p kafka.Partition) bool { return p.Away != nil }))
			// Kafka may drop records that are tiered, after it has said where the partition starts.
			if err = errors.Join(tierEach(ctx, partitions, v.flush), away); !errors.Is(err, kerr.OffsetOutOfRange) {
				break
			}
		}
	}
	var lag lag
	for _, p := range partitions {
		owed = owed || p.owed()
		lag.add(p.pending)
	}
	t.reportLag(v.topic, lag)
	return owed, err
}

// follow brings the partitions of a topic up to what Kafka said of them, and returns them.
func (t *Tierer) follow(v visit, state *topicState, sources []kafka.Partition) []*partition {
	partitions := make([]*partition, len(sources))
	for i, source := range sources {
		p := state.partitions[source.Index]
		if p == nil {
			p = &partition{Tierer: t}
			state.partitions[source.Index] = p
		}
		state.lively = state.lively || p.topic != nil && source.End != p.source.End
		if p.topic, p.source = v.topic, source; v.shotOver && p.owedSince.IsZero() {
			p.owedEnd, p.owedSince = source.End, time.Now()
		}
		p.follow()
		partitions[i] = p
	}
	return partitions
}

func tierEach(ctx context.Context, partitions []*partition, flush bool) error {
	var tiering errgroup.Group
	tiering.SetLimit(min(runtime.GOMAXPROCS(0), mostFilesAtOnce))
	errs, hangs := make([]error, len(partitions)), atomic.Bool{}
	for i, p := range partitions {
		tiering.Go(func() error {
			if hangs.Load() { // a store that hangs would do so for each
				p.guessPending(ctx)
			} else if errs[i] = p.tier(ctx, flush); errors.Is(errs[i], context.DeadlineExceeded) {
				hangs.Store(true)
			}
			return nil
		})
	}
	_ = tiering.Wait() // each has its own error
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return errors.Join(slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })...)
}

// lag is the records of a topic that wait in Kafka, and the age of the oldest.
type lag struct {
	records int64
	age     time.Duration
}

func (l *lag) add(waiting pending) {
	if l.records += waiting.end - waiting.from; !waiting.oldest.IsZero() {
		l.age = max(l.age, time.Since(waiting.oldest))
	}
}

func (t *Tierer) reportLag(topic *topology.Topic, lag lag) {
	margin := topic.HistoryKept() - lag.age
	t.Metrics.TieringLag.WithLabelValues(topic.Name).Set(float64(lag.records))
	t.Metrics.TieringAge.WithLabelValues(topic.Name).Set(lag.age.Seconds())
	t.Metrics.TieringSlack.WithLabelValues(topic.Name).Set(margin.Seconds())
	var behind error
	if tolerance := min((topic.HistoryKept()-topic.TierAfter)/4, 10*time.Minute); lag.age > topic.TierAfter+max(tolerance, 2*roundEvery) {
		behind = fmt.Errorf("records older than tier_after (%s) are not in Parquet, and Kafka may drop them once they are %s old: mend the cold store, or lengthen the retention",
			topology.FormatDuration(topic.TierAfter), topology.FormatDuration(topic.HistoryKept()))
	}
	t.Metrics.TieringOverdue.WithLabelValues(topic.Name).Set(metrics.Flag(behind != nil))
	t.Health.Report("tiering lag of "+topic.Name, behind)
}
