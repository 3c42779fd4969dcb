package correct

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// A replacement has three steps. BeginVersion gives a name, samples are stored under that name where no read sees them, and
// CommitVersion makes them current with one record. So a sender or a daemon that dies halfway leaves the old version whole.

// BeginVersion returns the name for a new version of some series of a topic, once it has checked that one can be committed.
func (c *Corrector) BeginVersion(ctx context.Context, topic *topology.Topic) (string, error) {
	version := rand.Text()
	return version, cmp.Or(CheckVersion(topic, version), c.Queries.Archive.Check(ctx))
}

var versionName = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// CheckVersion refuses a name that BeginVersion cannot have given.
func CheckVersion(topic *topology.Topic, version string) error {
	if !versionName.MatchString(version) {
		return refuse("%.64q is not the name of a version, which POST /v1/versions/{topic} gives", version)
	}
	return checkCorrectable(topic)
}

// CheckOpen refuses samples for a version that is current already, which must not change.
func (c *Corrector) CheckOpen(topic *topology.Topic, version string) error {
	if err := CheckVersion(topic, version); err != nil {
		return err
	} else if made, _ := c.committed(topic, version); made != nil {
		return refuse("the version was committed as %s, and takes no more samples", made.ID)
	}
	return nil
}

// committed returns the correction that made a version current, or nil, and whether that is the topic's latest.
func (c *Corrector) committed(topic *topology.Topic, version string) (made *correction.Correction, latest bool) {
	all := c.Queries.Corrections.Of(topic.Machine()).Log.Of(c.Queries.Names(topic))
	for at, made := range slices.Backward(all) {
		if made.Change.Replace != nil && made.Change.Replace.Version == version {
			return made, at == len(all)-1
		}
	}
	return nil, true
}

// Commit says what was sent as a version.
type Commit struct {
	Shots   []string `json:"shots"`
	Samples int64    `json:"samples"`
	Reason
}

// CommitVersion makes a version current, if all of its samples are in the cold store. Calling it again changes nothing.
func (c *Corrector) CommitVersion(ctx context.Context, topic *topology.Topic, version string, commit Commit) (*Outcome, error) {
	if err := CheckVersion(topic, version); err != nil {
		return nil, err
	} else if len(commit.Shots) == 0 || slices.Contains(commit.Shots, "") || commit.Samples < 1 {
		return nil, refuse("a version has at least one sample, and each names its shot")
	} else if err := c.Flush(ctx, topic); err != nil {
		return nil, fmt.Errorf("the new version is not current, since it could not be tiered: %w", err)
	}
	commit.Why = cmp.Or(commit.Why, "a new version was sent")
	q := query.Query{Topic: topic, Shots: commit.Shots, Version: version, AllowPartial: true, AnyNames: true}
	var latest bool
	made, err := c.record(ctx, topic.Machine(), commit.Reason, func() (made *correction.Correction, _ error) {
		if made, latest = c.committed(topic, version); made != nil {
			return made, nil
		}
		return c.replacement(ctx, q, commit.Samples)
	})
	if err != nil {
		return nil, err
	}
	if topic.Class == topology.State && !commit.DryRun && latest {
		if err := c.restate(ctx, q); err != nil {
			return nil, fmt.Errorf("the new version is current as %s, but `ingestd state` may still give the old one: %w", made.ID, err)
		}
	}
	outcome := &Outcome{Listed: made.Listed(), SeriesCount: len(made.Change.Replace.Series), Samples: commit.Samples}
	if ids, err := c.superseded(ctx, topic, made); err != nil {
		outcome.Warnings = []string{fmt.Sprintf("earlier corrections do not apply to the new version, and it is not known which the old one had: %v", err)}
	} else if len(ids) > 0 {
		outcome.Warnings = []string{fmt.Sprintf("the old version was corrected by %s, and the new one is not: correct it again if it has the same fault", correction.JoinIDs(ids))}
	}
	return outcome, nil
}

// superseded returns the corrections that shaped a replacement's series until it was made, leaving aside other replacements.
func (c *Corrector) superseded(ctx context.Context, topic *topology.Topic, made *correction.Correction) ([]correction.ID, error) {
	changes := map[correction.ID]bool{}
	for _, each := range c.Queries.Corrections.Of(topic.Machine()).Log.Of(c.Queries.Names(topic)) {
		if each.Change.Replace == nil {
			changes[each.ID] = true
		}
	}
	if len(changes) == 0 {
		return nil, nil
	}
	shaping := func(asOf *int64) ([]correction.ID, error) {
		q := query.Query{Topic: topic, Shots: made.Selection.Shots, Keys: made.Selection.Keys, AllowPartial: true, AnyNames: true}
		q.AsOf = asOf
		result, err := c.Queries.Cold().Plan(ctx, q)
		if err != nil {
			return nil, err
		}
		defer result.Close()
		return result.Corrections, nil
	}
	before, err := shaping(new(made.At - 1))
	if before = slices.DeleteFunc(before, func(id correction.ID) bool { return !changes[id] }); err != nil || len(before) == 0 {
		return nil, err
	}
	after, err := shaping(nil)
	return slices.DeleteFunc(before, func(id correction.ID) bool { return slices.Contains(after, id) }), err
}

// replacement describes the version that a query selects, going by the cold store alone.
func (c *Corrector) replacement(ctx context.Context, q query.Query, sent int64) (*correction.Correction, error) {
	replacement, cold := &correction.Replacement{Version: q.Version, Ends: map[string]correction.End{}, Lost: sequence.Set{}}, c.Queries.Cold()
	for _, each := range q.Topic.WithFormer() {
		snapshot := cold.Archive.Snapshot(ctx, each.Name, false)
		if snapshot.Away != nil {
			return nil, snapshot.Away
		}
		for _, partition := range snapshot.Partitions {
			end := correction.End{Files: partition.Next}
			if last := partition.File(partition.Next - 1); last != nil {
				end.Sum = last.Sum
			}
			replacement.Ends[coldfile.Ref{Topic: each.Name, Partition: partition.Index}.Folder()] = end
		}
	}
	stored, _, err := countByShot(ctx, cold, q)
	if err != nil {
		return nil, err
	}
	q.Version, q.AsRecorded = "", true
	recorded, doubts, err := countByShot(ctx, cold, q)
	if err != nil {
		return nil, err
	}
	for _, lost := range slices.Concat(doubts.Lost, doubts.Accepted) {
		replacement.Lost.Add(lost.Counter, lost.Numbers)
	}
	shots, keys, total := map[string]bool{}, map[string]bool{}, int64(0)
	for id, count := range stored {
		series := correction.Replaced{Shot: id.shot, Key: id.name.Key(), Labels: id.name.Labels(), Samples: count, Recorded: recorded[id]}
		if series.Recorded == 0 && len(doubts.Lacks) > 0 {
			series.Recorded = -1
		}
		replacement.Series = append(replacement.Series, series)
		shots[series.Shot], keys[series.Key], total = true, true, total+count
	}
	if total != sent {
		return nil, refuse("the cold store has %d samples of the new version, and %d were sent, so the old version stays: send it again", total, sent)
	}
	slices.SortFunc(replacement.Series, correction.Replaced.Compare)
	selection := correction.Selection{Shots: slices.Sorted(maps.Keys(shots)), Keys: slices.Sorted(maps.Keys(keys))}
	if q.Topic.ShotKeyed() { // the shots say it all, and take in a sample whose key is a shot that overlaps them
		selection.Keys = nil
	}
	return &correction.Correction{Topic: q.Topic.Name, Selection: selection, Change: correction.Change{Replace: replacement}}, nil
}

type seriesOfShot struct {
	shot string
	name coldindex.SeriesName
}

func countByShot(ctx context.Context, engine *query.Engine, q query.Query) (counts map[seriesOfShot]int64, doubts query.Doubts, err error) {
	tallies, doubts, err := engine.Tally(ctx, q, true)
	counts = map[seriesOfShot]int64{}
	for _, t := range tallies {
		counts[seriesOfShot{t.Shot, t.Name}] += t.Count
	}
	return counts, doubts, err
}

// restate gives each key of a state topic the state that its new version ends in.
func (c *Corrector) restate(ctx context.Context, q query.Query) error {
	result, err := c.Queries.Cold().Plan(ctx, q)
	if err != nil {
		return err
	}
	defer result.Close()
	batch := &spool.Batch{Log: c.Spool.Log(q.Topic.Name)}
	var state *record.State
	finish := func() error {
		if state == nil {
			return nil
		}
		update := record.Update{State: state, Origin: record.Origin{Feed: "replace", Arrival: time.Now().UnixNano()}, Restates: true}
		return cmp.Or(batch.Add(update.Draft(q.Topic, state.JSON())), c.Spool.Append(batch))
	}
	err = result.EachBlock(func(b *block.Block) (err error) {
		if state == nil || state.Key != b.Key || state.Shot != b.Shot {
			err = finish()
			state = record.NewState(&q.Topic.Schema, b.Key)
			state.Shot = b.Shot
		}
		takeLatest(state, b)
		return err
	})
	if err = cmp.Or(err, finish()); err != nil {
		return err
	}
	return batch.Log.WaitSynced(ctx, batch.Log.Written())
}

// takeLatest sets each field of a state to the last value that a block has for it.
func takeLatest(state *record.State, b *block.Block) {
	for i := range state.Schema.Fields {
		field := &state.Schema.Fields[i]
		column := b.Column(*field)
		for row := b.Rows - 1; row >= 0 && column.SameType(field); row-- {
			if !column.Null(row) {
				state.Set(field, column.Cell(row), b.Time(row))
				break
			}
		}
	}
}
