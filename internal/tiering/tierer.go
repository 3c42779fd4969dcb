// Package tiering moves samples from Kafka to Parquet, each once.
//
// It holds no file open between passes: a partition is left in Kafka until a
// file is due, and that file is then written in one go. The cold store alone
// records how far tiering has come.
package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	passEvery = time.Second
	// Dead letters, and topics under names that are no longer in use, are looked at on one pass in so many.
	quietPasses = 15
	// Each file that is being written takes a buffer of its own.
	mostFilesAtOnce = 4
)

// Options configures a tierer.
type Options struct {
	Cluster  *kafka.Cluster
	Archive  *archive.Archive
	Ledger   *ledger.Ledger
	FileSize int64
	Topology func() *topology.Topology
	Timeline func(machine string) *shot.Timeline
	Letters  *deadletter.Writer
	Metrics  *metrics.Metrics
	Health   *health.Board
	// KafkaReady lets the tierer skip a pass that could only fail.
	KafkaReady func() bool
	// Publish waits until Kafka has all that this daemon's spool holds of a topic.
	Publish func(ctx context.Context, topic string) error
	// Drain is like Publish, but also waits for the samples in the feeds and in the other daemons.
	Drain func(ctx context.Context, topic string) error
	// Settling is how long after a shot's end its last samples may come.
	Settling time.Duration
	// ShotTiered is called at least once for each shot whose samples are all in Parquet.
	ShotTiered func(machine string, s shot.Shot) error
	Bookmarks  jsonfile.Folder
	// Group returns the prefix of the consumer group's name, or "" for no group.
	Group func() string
}

// Tierer tiers every topic that asks for it, one topic and a few files at a time, which bounds its memory.
type Tierer struct {
	Options
	started  time.Time
	turn     chan struct{} // held during a topic's pass; guards topics and toldEnds
	topics   map[string]*topicState
	toldEnds map[string]int64
	drains   sync.WaitGroup
	member   atomic.Pointer[kafka.Member]
}

type topicState struct {
	partitions map[int32]*partition
	shots      shotWatch
}

// New returns a tierer.
func New(options Options) *Tierer {
	return &Tierer{Options: options, started: time.Now(), turn: make(chan struct{}, 1), topics: map[string]*topicState{}, toldEnds: map[string]int64{}}
}

// Run tiers what is due until ctx ends.
func (t *Tierer) Run(ctx context.Context) {
	defer t.drains.Wait()
	t.drains.Go(func() { t.keepAuditing(ctx) })
	defer func() { t.member.Load().Leave() }()
	ticker := time.NewTicker(passEvery)
	defer ticker.Stop()
	for passes := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !t.KafkaReady() {
			continue
		}
		t.share(ctx)
		for _, topic := range t.Topics() {
			quiet := topic.Class == topology.DeadLetter || !t.declared(topic)
			if t.KafkaReady() && (!quiet || passes%quietPasses == 0) {
				_ = t.pass(ctx, topic, t.renamed(topic)) // it has reported any error
			}
		}
		passes++
	}
}

// Topics returns every topic that the tierer looks after.
func (t *Tierer) Topics() []*topology.Topic { return loss.TieredTopics(t.Topology(), t.Ledger) }

func (t *Tierer) declared(topic *topology.Topic) bool {
	found := t.Topology().Lookup(topic.Name)
	return found != nil && found.Name == topic.Name
}

// renamed reports whether a topic is the former name of a declared topic. No more records come under that name, so its
// records are tiered at once.
func (t *Tierer) renamed(topic *topology.Topic) bool {
	return !t.declared(topic) && slices.Contains(t.Topology().Stored(), topic)
}

// Flush tiers all that Kafka has now, whatever its age. Dead letters go last, since tiering can make more of them.
func (t *Tierer) Flush(ctx context.Context) error {
	var errs []error
	for _, letters := range []bool{false, true} {
		for _, topic := range t.Topology().Stored() {
			if !topic.Tiered() || (topic.Class == topology.DeadLetter) != letters {
				continue
			}
			if err := t.flushTopic(ctx, topic); err != nil {
				errs = append(errs, fmt.Errorf("tiering %s: %w", topic.Name, err))
			}
			if away := t.Archive.Away(); away != nil && len(errs) > 0 { // every other topic would wait for it and say the same
				return errors.Join(errs...)
			}
		}
	}
	return errors.Join(errs...)
}

func (t *Tierer) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case t.turn <- struct{}{}:
		return func() { <-t.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (t *Tierer) pass(ctx context.Context, topic *topology.Topic, flush bool) error {
	release, err := t.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	var told int64
	followsShots := topic.Machine() != "" && t.declared(topic)
	if followsShots {
		told, _ = t.told(topic.Machine()) // tellOfShots reports it
	}
	state := t.topics[topic.Name]
	if state == nil {
		state = &topicState{partitions: map[int32]*partition{}, shots: shotWatch{tiered: cmp.Or(told, t.started.UnixNano())}}
		t.topics[topic.Name] = state
	}
	shotOver := !flush && followsShots && t.shotOver(ctx, topic, &state.shots)
	owed, err := t.tierTopic(ctx, topic, state, flush, shotOver)
	if shotOver && !owed && err == nil {
		for _, p := range state.partitions {
			p.owedSince = time.Time{}
		}
		if state.shots.drained = nil; state.shots.drainErr == nil {
			state.shots.tiered = state.shots.noticed
		}
	}
	if followsShots {
		t.Health.Report("events of the shots of "+topic.Machine(), t.tellOfShots(topic.Machine()))
	}
	if subject := "tiering " + topic.Name; err == nil || !t.declared(topic) && kafka.Absent(err) {
		t.Health.Report(subject, nil)
	} else if ctx.Err() == nil && !errors.Is(err, kafka.ErrNoTopic) {
		t.Health.ReportOnKafka(subject, fmt.Errorf("samples wait in Kafka, so mend this within their retention: %w", err))
	}
	return err
}

// tierTopic tiers each partition of a topic, and reports whether samples of a finished shot still wait for another daemon.
func (t *Tierer) tierTopic(ctx context.Context, topic *topology.Topic, state *topicState, flush, shotOver bool) (owed bool, err error) {
	partitions, err := t.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return false, err
	}
	var tiering errgroup.Group
	tiering.SetLimit(min(runtime.GOMAXPROCS(0), mostFilesAtOnce))
	errs, hangs := make([]error, len(partitions)), atomic.Bool{}
	for i, source := range partitions {
		p := state.partitions[source.Index]
		if p == nil {
			p = &partition{Tierer: t}
			state.partitions[source.Index] = p
		}
		if p.topic, p.source = topic, source; shotOver && p.owedSince.IsZero() {
			p.owedEnd, p.owedSince = source.End, time.Now()
		}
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
	var lag lag
	for _, source := range partitions {
		p := state.partitions[source.Index]
		owed = owed || p.owed()
		lag.add(p.pending)
	}
	t.reportLag(topic, lag)
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return owed, errors.Join(slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })...)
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
	if tolerance := min((topic.HistoryKept()-topic.TierAfter)/4, 10*time.Minute); lag.age > topic.TierAfter+max(tolerance, 2*passEvery) {
		behind = fmt.Errorf("records older than tier_after (%s) are not in Parquet, and Kafka may drop them once they are %s old: mend the cold store, or lengthen the retention",
			topology.FormatDuration(topic.TierAfter), topology.FormatDuration(topic.HistoryKept()))
	}
	t.Metrics.TieringOverdue.WithLabelValues(topic.Name).Set(metrics.Flag(behind != nil))
	t.Health.Report("tiering lag of "+topic.Name, behind)
}
