package query

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/topology"
)

// Two kinds of missing samples do not fail a read: those that were retired, and lost ones that a correction marks as bad.

// unknownName stands for a key, a label or a shot that could be any. No correction names it.
const unknownName = "\x00"

// Excuse returns the last correction that marks some of a loss as bad, if all of it is so marked, and otherwise nil.
func (e *Engine) Excuse(topic *topology.Topic, lost *loss.Loss) *correction.Correction {
	r := e.newResult(context.Background(), Query{Topic: topic, Live: true}, &learned{})
	defer r.Close()
	r.timeline, r.storedKeys = e.Timeline(topic.Machine()), &r.keys
	if r.takeCorrections(e.Corrections.Of(topic.Machine())); r.corrections == nil {
		return nil
	}
	r.placeBursts([]*part{{topic: topic, snapshot: &archive.Snapshot{}}})
	if marks, left := r.subtractBad(lost); len(marks) > 0 && len(left) == 0 {
		return marks[len(marks)-1]
	}
	return nil
}

// excuses reports whether all that the result could have of a loss is marked as bad.
func (r *Result) excuses(lost *loss.Loss) bool {
	if r.corrections == nil {
		return false
	}
	marks, left := r.subtractBad(lost)
	if len(marks) == 0 || slices.ContainsFunc(left, r.matters) {
		return false
	}
	for _, c := range marks {
		r.shapedBy[c.ID] = true
	}
	r.suspects.excused = true
	return true
}

// subtractBad returns the corrections that mark some of a loss as bad, and where the rest of it lies.
func (r *Result) subtractBad(lost *loss.Loss) (marks []*correction.Correction, left []*block.Extent) {
	mayHold := func(version *correction.Replacement) bool { return !version.Lost.Contains(lost.Counter, lost.Numbers) }
	for f := range r.fragmentsOf(lost) {
		r.corrections.ApplyToLost(&f, unknownName, mayHold, correction.Visitor{
			Keep: func(part *correction.Fragment) { left = append(left, extentOf(part)) },
			Take: func(part *correction.Fragment) {
				if c := part.Applied[len(part.Applied)-1]; c.Change.Bad && !slices.Contains(marks, c) {
					marks = append(marks, c)
				}
			},
		})
	}
	return marks, left
}

// fragmentsOf yields stand-ins for the samples of a loss.
func (r *Result) fragmentsOf(lost *loss.Loss) iter.Seq[correction.Fragment] {
	extent, schema := &lost.Extent, &r.Topic.Schema
	var places []correction.Fragment
	add := func(shot string, span block.Span) {
		if span.Set {
			series := block.Series{Shot: shot, Labels: slices.Repeat([]string{unknownName}, len(schema.Labels))}
			places = append(places, correction.Fragment{Schema: schema, Series: series, Span: span, Named: shot != ""})
		}
	}
	if lost.Estimated {
		add("", block.SpanOf(block.Later(extent.Times.First, 1), block.Later(extent.Times.Last, -1)))
	} else if extent.ByTime {
		add("", extent.Times)
	}
	for _, shot := range namesIn(&extent.Shots) {
		add(shot, extent.Times)
	}
	for i := range extent.Bursts {
		for _, reading := range r.readings(&extent.Bursts[i]) {
			add(cmp.Or(reading.shot, unknownName), reading.span)
		}
	}
	keys := namesIn(&extent.Keys)
	if schema.ShotKeyed() {
		keys = []string{""}
	} else if extent.Keys.Many && len(r.Keys) > 0 && len(r.keys.patterns) == 0 {
		keys = r.storedKeys.asked
	}
	return func(yield func(correction.Fragment) bool) {
		for _, f := range places {
			for _, key := range keys {
				if f.Series.Key = cmp.Or(key, f.Series.Shot, unknownName); !yield(f) {
					return
				}
			}
		}
	}
}

func namesIn(names *block.Names) []string {
	if names.Many {
		return []string{unknownName}
	}
	return names.List
}

func extentOf(f *correction.Fragment) *block.Extent {
	named := func(name string) block.Names {
		if name == unknownName {
			return block.Names{Many: true}
		}
		return block.Names{List: []string{name}}
	}
	extent := &block.Extent{Keys: named(f.Series.Key), Times: f.Span, ByTime: !f.Named}
	if f.Named {
		extent.Shots = named(f.Series.Shot)
	}
	return extent
}

// judgeRetired warns of retired samples that the result would have had. A read as of a time before they were retired lacks them.
func (r *Result) judgeRetired() {
	for _, c := range r.suspects.retirements {
		retirement := c.Change.Retire
		extent := r.narrowed(retirement.Extent)
		if !r.matters(&extent) || !slices.ContainsFunc(r.parts, func(p *part) bool { return lacksSomeOf(p.snapshot, retirement.Files) }) {
			continue
		}
		text := fmt.Sprintf("samples from before %s were retired by %s on %s (%s: %s)", block.FormatTime(retirement.Before), c.By, block.FormatTime(c.At), c.ID, c.Why)
		if r.AsOf != nil && *r.AsOf < c.At {
			r.lack(loss.Lack{Cause: loss.Lost, Extent: extent, Text: "the read cannot be repeated as it was, since " + text})
		} else {
			r.warn(text)
		}
		r.suspects.excused, r.Retired = true, true
	}
}

// narrowed leaves only the query's own shots in an extent that may list very many, in order.
func (r *Result) narrowed(extent block.Extent) block.Extent {
	if len(r.Shots) == 0 || r.origins != nil {
		return extent
	}
	listed := extent.Shots.List
	extent.Shots.List = nil
	for _, w := range r.windows.list {
		if _, found := slices.BinarySearch(listed, w.shot); found {
			extent.Shots.List = append(extent.Shots.List, w.shot)
		}
	}
	return extent
}

// lacksSomeOf is false if files that were retired have all been put back, as from a backup.
func lacksSomeOf(snapshot *archive.Snapshot, files sequence.Set) bool {
	for i := range snapshot.Partitions {
		partition := &snapshot.Partitions[i]
		folder := coldfile.Ref{Topic: snapshot.Topic, Partition: partition.Index}.Folder()
		for _, absence := range partition.Absent {
			if !slices.Equal(files.Missing(folder, absence.Numbers), []sequence.Range{absence.Numbers}) {
				return true
			}
		}
	}
	return false
}
