// Package query reads samples from Parquet and Kafka as one result, each once.
//
// A result is whole, or planning it fails with a loss.IncompleteError before any row has been sent.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/query/resample"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// These errors mean that the caller must change the query.
var (
	ErrInvalid  = errors.New("invalid query")
	ErrNotFound = errors.New("not found")
)

// Query selects samples of one topic. A field that is left unset selects everything.
type Query struct {
	Topic *topology.Topic
	// Keys has keys, and patterns with *. Shots has ids, ranges A..B and "last". The result keeps the order of both.
	Keys, Shots []string
	// NoPatterns takes each of the keys as it is spelled.
	NoPatterns bool
	Labels     []Label
	correction.Window
	// View says which corrections apply. Its AsOf also gives the shots the windows that were known then.
	correction.View
	// Version, if set, selects only the samples that were sent as that version, whether or not it is current. No correction applies.
	Version string
	// Raw asks for counts instead of values, and Previous for each series' last sample before the window too.
	Raw, Previous bool
	// Points, if set, is the most samples of a series in each shot.
	Points int
	// Resample, if it has a step, gives a row for each step of time in place of the samples.
	Resample resample.Rule
	// Live reads only the records published since From. That is quick, but misses samples that were published before From
	// and dated after it.
	Live bool
	// Compact says how much of the result is left for the client to compute.
	Compact Compactness
	// AllowPartial returns the available samples, with a warning for each lack, where the query would otherwise fail.
	AllowPartial bool
	// AnyNames takes a key or a shot that the topic does not have for one with no samples, and not for a slip.
	AnyNames bool
	// Progress, if set, is told every so often how many cold files a long query has gone through.
	Progress func(files int)
}

// Compactness is a form of a result. Each leaves out what the one before it does.
type Compactness int

// The forms, as the parameter `compact` numbers them.
const (
	SpelledOut Compactness = iota
	// WithoutShotTimes has only the trigger's time in the column of shot times. It also puts a previous sample under the shot
	// that it was fetched for.
	WithoutShotTimes
	// AsStored has a start and a period for evenly spaced times, and counts with their scale for values.
	AsStored
)

// Label gives the values that one label may have.
type Label struct {
	Name   string
	Values []string
}

// Engine answers queries.
type Engine struct {
	Archive *archive.Archive
	// Notes says which losses have been accepted.
	Notes       *notes.Book
	Corrections *corrections.Books
	// RefreshShots brings a machine's Timeline up to date, and returns an error if there may be older shots than it has.
	RefreshShots func(ctx context.Context, machine string) error
	Timeline     func(machine string) *shot.Timeline
	// Scratch has the budget that reads draw on, and takes what that has no room for.
	Scratch *scratch.Space
	// Running is nil when an archive is read without a daemon.
	*Running

	placed sync.Map // has a lastPlaced for each topic that has been read
	past   sync.Map // has a pastShots for each machine that has been read as of some time
}

// Running holds the parts of a running daemon that a read uses besides the archive.
type Running struct {
	// SentUpTo returns the position up to which a topic's log is in Kafka, but for partitions that are away.
	SentUpTo func(topic string) spool.Position
	Topology func() *topology.Topology
	Cluster  *kafka.Cluster
	// KafkaUp, if false, keeps a read from waiting long for Kafka.
	KafkaUp func() bool
	Spool   *spool.Spool
	Ledger  *ledger.Ledger
	// Elsewhere returns what other daemons may have accepted for a topic and not published.
	Elsewhere func(topic string) []loss.Lack
	// CorrectedElsewhere returns the most corrections of a machine that another daemon is known to have.
	CorrectedElsewhere func(machine string) int
	// backlogs has a backlog.Index for each partition that has been read.
	backlogs sync.Map
}

// Cold returns an engine that reads only what is tiered.
func (e *Engine) Cold() *Engine {
	return &Engine{Archive: e.Archive, Notes: e.Notes, Corrections: e.Corrections, RefreshShots: e.RefreshShots, Timeline: e.Timeline, Scratch: e.Scratch}
}

// Doubts says what a result may lack, and what has changed it.
type Doubts struct {
	// Warnings has the text of the first few lacks, and of the losses that have been accepted.
	Warnings []string
	// Lacks is empty unless the query allows a partial result.
	Lacks []loss.Lack
	// Accepted has the losses that touch the result and that an operator has accepted, and Lost has those among Lacks.
	Accepted, Lost []loss.Loss
	// Retired is set if the result would have had samples that were retired.
	Retired bool
	// Corrections has those that changed samples of the result, or took some out of it, in order.
	Corrections []correction.ID
}

// Result is a query that is ready to be streamed. The caller must Close it.
type Result struct {
	Doubts
	// KnownAt is a time that, as AsOf, gives the same corrections and shots again.
	KnownAt int64
	selection
	engine *Engine
	ctx    context.Context // the query's
	turn   turn
	// learned outlasts this attempt at the query.
	learned *learned
	parts   []*part
	// ends has, for each replacement that the read has met, whether the files are those that it was made on.
	ends map[*correction.Replacement]bool
	// newBursts is like the triggered of the placements, for bursts that those lack.
	newBursts map[shot.BurstID]bool
	// suspects lists the samples that are out of reach or in doubt, whether or not they touch the result.
	suspects suspects
	previous map[seriesID]*piece
	tallies  *tallies // if samples are only counted, or summed up
	// shapedBy has the corrections for Doubts, and retired has the numbers of the files that were deleted on purpose, by folder.
	shapedBy map[correction.ID]bool
	retired  sequence.Set

	// The selected samples are in these files, and in the spill.
	sources     []coldindex.Handle
	fileSchemas map[string]*topology.Schema // by their text
	spill       spill
	pieces      sortedPieces
	// gatherer has the samples from Kafka that are no runs yet, and kafkaRuns counts those that are.
	gatherer  *block.Gatherer
	kafkaRuns int

	layout *topology.Schema
	// units has one or two of those of the selected samples.
	units map[string]bool
	// countTypes has the types of the counts that the result's values come from, and 0 if some come from no counts.
	countTypes map[topology.Type]bool
	// scaled has the fields that a correction scales in some of the samples, and that are therefore float64 in all.
	scaled map[string]bool
	// plotsAhead is set if a plot has pages that are checked only as they are decoded. Plot then has all of its rows.
	plotsAhead bool
	plot       []*block.Block

	// These are for sending the result. spareCounts is memory to unpack the next pages into.
	files       fileCache
	spareCounts []byte
	merger      merger
	resampler   resample.Resampler
	output      *output
	outbox      *outbox
}

func (e *Engine) newResult(ctx context.Context, q Query, known *learned) *Result {
	r := &Result{
		engine: e, ctx: ctx, learned: known, spill: newSpill(e.Scratch), newBursts: map[shot.BurstID]bool{}, previous: map[seriesID]*piece{},
		fileSchemas: map[string]*topology.Schema{}, units: map[string]bool{}, countTypes: map[topology.Type]bool{},
		shapedBy: map[correction.ID]bool{}, scaled: map[string]bool{},
	}
	r.Query, r.turn.pinned = q, r.budget().Lasting(memory.Reads)
	r.pieces = sortedPieces{packed: e.Scratch.NewMap(memory.Reads), labels: q.Topic.Labels}
	r.pieces.packed.Unsearched = true
	return r
}

// seriesID names one series of one window.
type seriesID struct {
	window int
	name   coldindex.SeriesName
}

func (p *piece) id() seriesID { return seriesID{p.window.rank, coldindex.NameOf(p.stored, &p.series)} }

// learned holds the facts that one attempt at a query found too late, so that the next attempt starts with them.
type learned struct {
	// relist is set once the index is suspected of being out of date.
	relist bool
	// verifyAll is set once a plot could not be made ahead, because a page failed or because it is too large.
	verifyAll bool
	// largestSample is the bytes of one that a usual turn has no room for.
	largestSample int64
	// kafkaAway is why Kafka failed in the middle of an attempt.
	kafkaAway error
	// bursts were found in Kafka and in no ledger, and spelledKeys has the patterns that are also the spelling of a key.
	bursts      []block.BurstExtent
	spelledKeys map[string]bool
}

// errAgain asks for another attempt, and errStale for one that lists the store's files anew.
var (
	errAgain = errors.New("the samples kept changing under the read: try again")
	errStale = errors.New("the index is out of date")
)

// Plan finds the samples of a query. Once it has returned, Kafka is no longer needed.
func (e *Engine) Plan(ctx context.Context, q Query) (*Result, error) {
	return e.plan(ctx, q, &learned{}, func(*Result) {})
}

// plan starts again if samples moved from Kafka to the cold store during an attempt.
func (e *Engine) plan(ctx context.Context, q Query, known *learned, prepare func(*Result)) (*Result, error) {
	const mostTries, mostRelistings = 20, 3
	if err := q.validate(); err != nil {
		return nil, err
	}
	q.Keys, known.spelledKeys = withoutRepeats(q.Keys), map[string]bool{}
	for _, key := range q.Keys {
		known.spelledKeys[key] = q.NoPatterns
	}
	for try, relistings := 1, 0; ; try++ {
		r := e.newResult(ctx, q, known)
		prepare(r)
		err := r.find(ctx)
		if err == nil {
			return r, nil
		}
		r.Close()
		stale := errors.Is(err, errStale) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, coldindex.ErrChanged)
		if stale {
			known.relist, relistings = true, relistings+1
		}
		if try == mostTries || relistings > mostRelistings || !stale && !errors.Is(err, errAgain) {
			return nil, err
		}
	}
}

// Each pattern may have to go through all keys, and each range through all shots.
const mostPatterns = 1000

func countWith(names []string, mark string) (count int) {
	for _, name := range names {
		if strings.Contains(name, mark) {
			count++
		}
	}
	return count
}

// CheckReadable refuses a topic that keeps no samples.
func CheckReadable(topic *topology.Topic, live bool) error {
	switch {
	case topic.Class.HasSamples() && (topic.Tiered() || live):
		return nil
	case topic.Class == topology.State:
		return fmt.Errorf("%w: %s keeps no history: use `ingestd state`, or give it a tier_after", ErrInvalid, topic.Name)
	}
	return fmt.Errorf("%w: %s is of the class %s, which holds no samples: use `ingestd tail`, or `ingestd dlq list` for dead letters", ErrInvalid, topic.Name, topic.Class)
}

func (q *Query) validate() error {
	switch err := CheckReadable(q.Topic, q.Live); {
	case err != nil:
		return err
	case q.From != nil && q.To != nil && *q.To < *q.From, q.T0 != nil && q.T1 != nil && *q.T1 < *q.T0:
		return fmt.Errorf("%w: the window ends before it starts: check the order of from and to, or of t0 and t1", ErrInvalid)
	case countWith(q.Keys, "*") > mostPatterns || countWith(q.Shots, "..") > mostPatterns:
		return fmt.Errorf("%w: it has more than %d patterns of keys or ranges of shots, which is the limit", ErrInvalid, mostPatterns)
	case q.Resample.Step != 0 && (q.Points > 0 || q.Previous):
		return fmt.Errorf("%w: resample gives a row for each step, so it goes with neither points nor previous", ErrInvalid)
	}
	return nil
}

func (r *Result) find(ctx context.Context) error {
	if err := r.resolve(ctx); err != nil {
		return err
	}
	if err := r.gather(ctx); err != nil {
		return err
	}
	if r.keys.respelled {
		return errAgain
	}
	if err := r.judge(); err != nil {
		return err
	}
	r.Corrections = slices.Sorted(maps.Keys(r.shapedBy))
	if err := r.arrange(); err != nil {
		return err
	}
	if err := r.fitWidened(); err != nil {
		return err
	}
	if err := r.plotAhead(); err != nil {
		return err
	}
	return r.checkNames()
}

// resolve works out what the query's shots and keys stand for.
func (r *Result) resolve(ctx context.Context) (err error) {
	var lacks []loss.Lack
	if r.KnownAt = time.Now().UnixNano(); r.Live {
		r.timeline = r.engine.Timeline(r.Topic.Machine())
	} else {
		r.timeline, lacks = r.engine.Shots(ctx, r.Topic.Machine())
	}
	if r.AsOf != nil {
		if err := r.rewindShots(ctx); err != nil {
			return err
		}
	}
	r.windows, err = newWindows(&r.Query, r.timeline)
	if len(lacks) > 0 && errors.Is(err, ErrNotFound) {
		return &loss.IncompleteError{Topic: r.Topic.Name, Lacks: lacks}
	}
	r.suspectShots(lacks)
	if r.AsOf != nil {
		err = r.explainLaterShots(err)
	}
	r.keys = newKeyChoice(r.Keys, r.learned.spelledKeys)
	if r.storedKeys = &r.keys; r.Topic.ShotKeyed() {
		r.keys.noteShots(r.timeline)
	}
	if err = cmp.Or(err, r.resolveCorrections(ctx)); err == nil && r.Live && r.corrections.Replaces() {
		// Only the files tell which samples a version stands for.
		r.Live, r.AnyNames, r.AllowPartial = false, true, true
		return r.resolve(ctx)
	}
	return cmp.Or(err, r.pin(windowBytes*int64(len(r.windows.list))))
}

// checkNames refuses a key or a shot that the topic is known not to have, since that is most likely a slip.
func (r *Result) checkNames() error {
	if r.Live || r.AnyNames || len(r.Lacks) > 0 || len(r.Accepted) > 0 || r.suspects.excused {
		return nil
	}
	if err := r.unknownKey(); err != nil && !r.suspects.hideKeys(&r.keys) {
		return err
	}
	for _, w := range r.windows.list {
		if w.shot != "" && !w.announced && !w.hasSamples {
			return UnknownShot(r.Topic.Machine(), w.shot, r.timeline)
		}
	}
	return nil
}

// endWork frees all but what is still to be sent.
func (r *Result) endWork() {
	r.files.close()
	r.spill.close()
	r.pieces.packed.Close()
	r.merger, r.spareCounts, r.gatherer, r.pieces.readers, r.resampler = merger{}, nil, nil, nil, nil
	r.turn.working.Release()
}

// Close frees the result's files and its memory.
func (r *Result) Close() {
	if r.endWork(); r.tallies != nil {
		r.tallies.Close()
	}
	r.turn.pinned.Release()
}
