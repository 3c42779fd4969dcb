// Package query reads samples from Parquet and Kafka as one result, each once.
package query

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Errors that are the caller's to mend.
var (
	ErrInvalid  = errors.New("invalid query")
	ErrNotFound = errors.New("not found")
)

// Query selects samples of one topic. What is left unset selects everything.
type Query struct {
	Topic *topology.Topic
	Keys  []string
	// Labels gives the values that each named label may have.
	Labels map[string][]string
	Shot   string
	// From is in the window, and To is not.
	From, To *int64
	// T0 and T1 are the same in nanoseconds from the shot's trigger.
	T0, T1 *int64
	// Raw asks for counts instead of values, and Previous for each series' last sample before the window too.
	Raw, Previous bool
	// Points, if set, is the most samples of a series.
	Points int
	// Live looks only at what was published since From. That is quick, and misses what is dated ahead of its publishing.
	Live bool
	// Compact has the column of shot times give only the time that they count from.
	Compact bool
}

// Engine answers queries.
type Engine struct {
	// Cluster is nil for an archive that is read alone.
	Cluster  *kafka.Cluster
	Catalog  *coldindex.Catalog
	Timeline func(machine string) *shot.Timeline
	// KafkaUp, if false, keeps a read from waiting long for Kafka.
	KafkaUp func() bool
	// Scratch is a folder for what Kafka holds of a large result.
	Scratch string
}

// Doubts says what a result may lack.
type Doubts struct {
	Warnings []string
	// OneTierOnly is set if Kafka or the cold store was away.
	OneTierOnly bool
}

// Result is a query that is ready to be streamed. The caller must Close it.
type Result struct {
	Doubts

	selection
	thorough bool
	keys     keyring
	previous map[coldindex.SeriesName]*piece
	tally    *tallies // if samples are only counted

	layout *topology.Schema
	// What has been selected: where from, with which columns and units, and how heavy each series is.
	sources []*source
	schemas []*topology.Schema
	units   map[string]bool
	loads   map[coldindex.SeriesName]*load
	weight  int
	pieces  []piece // if they are one batch
	files   fileCache
	scratch spill
}

// Plan finds the samples of a query. Once it has returned, Kafka is no longer needed.
func (e *Engine) Plan(ctx context.Context, q Query) (*Result, error) {
	return e.plan(ctx, q, func(*Result) {})
}

// plan starts over if samples moved from one tier to the other under it.
func (e *Engine) plan(ctx context.Context, q Query, prepare func(*Result)) (*Result, error) {
	const mostTries = 20
	if readable := q.Topic.Tiered() || q.Live && q.Topic.Class.HasSamples(); !readable {
		return nil, fmt.Errorf("%w: %s", ErrInvalid, whyUnreadable(q.Topic))
	} else if q.From != nil && q.To != nil && *q.To < *q.From || q.T0 != nil && q.T1 != nil && *q.T1 < *q.T0 {
		return nil, fmt.Errorf("%w: the window ends before it starts", ErrInvalid)
	}
	for try, thorough := 1, false; ; try++ {
		r := &Result{selection: newSelection(q, e.Timeline(q.Topic.Machine())), thorough: thorough, previous: map[coldindex.SeriesName]*piece{}}
		r.files.ctx, r.files.store, r.scratch.folder = ctx, e.Catalog.Store, e.Scratch
		r.units, r.loads = map[string]bool{}, map[coldindex.SeriesName]*load{}
		prepare(r)
		err := r.find(ctx, e)
		if err == nil {
			return r, nil
		}
		r.Close()
		stale := errors.Is(err, errStale) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, coldindex.ErrChanged)
		if try == mostTries || !errors.Is(err, kerr.OffsetOutOfRange) && (!stale || thorough && try > 2) {
			return nil, err
		}
		thorough = thorough || stale
	}
}

func (r *Result) find(ctx context.Context, e *Engine) error {
	_, _, announced := r.timeline.Find(r.Shot)
	if (r.T0 != nil || r.T1 != nil) && r.zero == nil {
		if !announced {
			return UnknownShot(r.Topic.Machine(), r.Shot, r.timeline)
		}
		return fmt.Errorf("%w: shot %s has no trigger and no start to count from", ErrInvalid, r.Shot)
	}
	r.keys = keyring{wanted: map[string]bool{}, others: map[string]bool{}}
	for _, key := range r.Keys {
		_, _, isShot := r.timeline.Find(key)
		r.keys.wanted[key] = isShot && r.Topic.ShotKeyed()
	}
	if err := r.gather(ctx, e); err != nil {
		return err
	}
	empty := len(r.loads) == 0 && (r.tally == nil || len(r.tally.found) == 0)
	for _, p := range r.previous {
		r.weigh(p)
	}
	if err := r.arrange(); err != nil || len(r.Warnings) > 0 || r.Live {
		return err
	}
	for _, key := range r.Keys {
		if !r.keys.wanted[key] {
			return fmt.Errorf("%w: %s has no key %.256q%s", ErrNotFound, r.Topic.Name, key, suggest.Hint(key, slices.Sorted(maps.Keys(r.keys.others))))
		}
	}
	if r.Shot != "" && !announced && empty {
		return UnknownShot(r.Topic.Machine(), r.Shot, r.timeline)
	}
	return nil
}

func whyUnreadable(topic *topology.Topic) string {
	if topic.Class == topology.State {
		return topic.Name + " keeps no history: use `ingestd state`, or give it a tier_after"
	}
	return fmt.Sprintf("%s is of the class %s, which holds no samples", topic.Name, topic.Class)
}

// UnknownShot is the error for one that was never announced, and that no sample names.
func UnknownShot(machine, id string, timeline *shot.Timeline) error {
	var ids []string
	for _, known := range slices.Backward(timeline.Shots()) {
		ids = append(ids, known.ID)
	}
	return fmt.Errorf("%w: %s has no shot %.256q, and no selected sample names it%s", ErrNotFound, machine, id, suggest.Hint(id, ids))
}

// Close frees the result's files.
func (r *Result) Close() {
	r.files.close()
	r.scratch.close()
}
