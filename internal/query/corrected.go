package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Corrections are one step of a read, between locating a run and cutting it into the pieces of the result.

// Names returns every name that a topic's corrections may have been made under.
func (e *Engine) Names(topic *topology.Topic) (names []string) {
	for _, each := range topic.WithFormer() {
		names = append(names, each.Name)
	}
	if e.Running != nil {
		names = append(names, e.Notes.Renames().Unlisted(e.Topology(), topic)...)
	}
	return names
}

// resolveCorrections comes before the files are listed, so that the listing has every file that a correction speaks of.
func (r *Result) resolveCorrections(ctx context.Context) error {
	if r.Topic.IsShots() {
		return nil
	}
	machine := r.Topic.Machine()
	book := r.engine.Corrections.Of(machine)
	if !r.Live {
		r.suspectJournal(book.Refresh(ctx), len(book.Log.All()))
	}
	r.takeCorrections(book)
	if made := book.Log.All(); len(made) > 0 { // another daemon's clock may be ahead
		r.KnownAt = max(r.KnownAt, made[len(made)-1].At)
	}
	r.KnownAt = *cmp.Or(r.AsOf, new(max(r.KnownAt, r.timeline.LastNews())))
	return context.Cause(ctx)
}

func (r *Result) takeCorrections(book *corrections.Book) {
	if r.retired = (sequence.Set{}); len(book.Log.All()) == 0 {
		return
	}
	names := r.engine.Names(r.Topic)
	if r.Version == "" {
		r.corrections = book.Log.Plan(r.Topic, names, r.View, r.timeline)
	}
	r.suspects.retirements = book.Log.Retirements(names)
	for _, c := range r.suspects.retirements {
		r.retired.Include(c.Change.Retire.Files)
	}
}

// suspectJournal notes a lack if there may be more corrections than those that are known.
func (r *Result) suspectJournal(unread error, known int) {
	e, machine := r.engine, r.Topic.Machine()
	if away := e.Archive.Away(); unread == nil && away != nil && e.Running != nil && e.CorrectedElsewhere(machine) > known {
		unread = fmt.Errorf("another daemon knows of more, and %w", away)
	}
	if unread != nil {
		r.suspects.lacks = append(r.suspects.lacks, loss.OfJournal("the corrections of "+machine, unread))
	}
}

// traceOrigins widens what the read fetches by the samples that corrections may move into it.
func (r *Result) traceOrigins() {
	if !r.corrections.Moves() {
		return
	}
	r.origins = r.corrections.Sources(r.wantedRegion(), r.keys.wants, r.burstRows)
	if r.origins == nil || len(r.origins.Keys) == 0 || len(r.Keys) == 0 {
		return
	}
	spelled := maps.Clone(r.learned.spelledKeys)
	maps.Copy(spelled, r.origins.Keys)
	r.storedKeys = new(newKeyChoice(slices.AppendSeq(slices.Clone(r.Keys), maps.Keys(r.origins.Keys)), spelled))
}

func (r *Result) wantedRegion() *correction.Region {
	region := &correction.Region{}
	switch whole := r.windows.list[0].bounds; {
	case r.Previous:
		last := int64(math.MinInt64)
		for _, w := range r.windows.list {
			last = max(last, w.bounds.Last)
		}
		region.Add("", block.SpanOf(math.MinInt64, last), block.SpanOf(math.MinInt64, last))
	case len(r.Shots) > 0:
		for _, w := range r.windows.byStart { // in order, which is quickest
			region.Add(w.shot, block.Span{}, w.bounds.Within(w.span))
		}
		for _, w := range r.windows.list {
			region.Add(w.shot, w.bounds, block.Span{})
		}
	case r.Topic.ShotKeyed() && len(r.Keys) > 0 && len(r.keys.patterns) == 0:
		for _, id := range r.Keys {
			_, window, _ := r.timeline.Find(id)
			region.Add(id, whole, whole.Within(window.Times()))
		}
	default:
		region.Add("", whole, whole)
	}
	return region
}

// Selected returns the query's selection as a correction keeps it, with the shots and the patterns that it stands for now.
func (r *Result) Selected() correction.Selection {
	selected := correction.Selection{Keys: r.keys.sorted, Window: r.Window}
	for _, s := range r.SelectedShots() {
		selected.Shots = append(selected.Shots, s.ID)
	}
	for _, at := range r.keys.patterns {
		selected.Patterns = append(selected.Patterns, r.keys.asked[at])
	}
	if len(r.Labels) > 0 {
		selected.Labels = map[string][]string{}
	}
	for _, label := range r.Labels {
		selected.Labels[label.Name] = label.Values
	}
	return selected
}

// Resolve is Selected for a query that is not run.
func (e *Engine) Resolve(ctx context.Context, q Query) (correction.Selection, error) {
	r := e.newResult(ctx, q, &learned{})
	defer r.Close()
	err := r.resolve(ctx)
	return r.Selected(), err
}

// SelectedShots returns those that the query names. One that was never announced has only its id.
func (r *Result) SelectedShots() (shots []shot.Shot) {
	for _, w := range r.windows.list {
		announced, _, _ := r.timeline.Find(w.shot)
		if announced.ID = w.shot; w.shot != "" {
			shots = append(shots, announced)
		}
	}
	return shots
}

// isSwappedIn reports whether a correction may give a key's samples to a key of the result.
func (s *selection) isSwappedIn(key string) bool { return s.origins != nil && s.origins.Keys[key] }

// eachSelected visits the pieces of a stored run or block that the query selects, once they are corrected.
func (r *Result) eachSelected(found *stored, visit func(piece)) {
	if r.corrections == nil && found.Series.Version == r.Version {
		r.eachInWindows(found, visit)
	} else {
		r.eachCorrected(found, r.eachInWindows, visit)
	}
}

// eachBefore is like eachSelected, for the samples before a window.
func (r *Result) eachBefore(found *stored, w *window, visit func(piece)) {
	r.eachCorrected(found, func(part *stored, visit func(piece)) { r.eachBeforeWindow(part, w, visit) }, visit)
}

// eachCorrected visits the pieces that cut makes of each part that the corrections leave of some samples.
func (r *Result) eachCorrected(found *stored, cut func(*stored, func(piece)), visit func(piece)) {
	if r.Version != "" {
		return
	}
	r.corrections.Apply(new(found.Fragment), correction.Visitor{
		Keep: func(part *correction.Fragment) {
			cut(&stored{*part, found.labelRank}, func(p piece) {
				if len(p.applied) > 0 {
					r.keys.note(p.series.Key)
				}
				if part.Unsettled != nil {
					r.suspectUnsettled(part)
				}
				visit(p)
			})
		},
		Take: func(part *correction.Fragment) {
			cut(&stored{*part, found.labelRank}, func(p piece) {
				p.window.hasSamples = true // so its name is no slip
				r.keys.note(p.series.Key)
				// What was done to the samples before they were taken has left no trace in the result.
				if !part.Superseded {
					r.shapedBy[part.Applied[len(part.Applied)-1].ID] = true
				}
			})
		},
		HasEnds: r.hasEnds,
	})
}

// hasEnds reports whether the files are known, and are those that a replacement was made on. They are not once an older copy of the store has been adopted.
func (r *Result) hasEnds(replacement *correction.Replacement) bool {
	same, known := r.ends[replacement]
	if known {
		return same
	}
	same = !slices.ContainsFunc(r.parts, func(p *part) bool {
		for folder, end := range replacement.Ends {
			if ref, named := coldfile.ParseName(coldfile.NameIn(folder, end.Files-1)); named && end.Files > 0 && ref.Topic == p.topic.Name {
				partition := p.snapshot.Partition(ref.Partition)
				if last := partition.File(ref.Number); partition.Next < end.Files || last != nil && last.Unreadable == nil && end.Sum != "" && last.Sum != end.Sum {
					return true
				}
			}
		}
		return p.snapshot.Away != nil
	})
	if r.ends == nil {
		r.ends = map[*correction.Replacement]bool{}
	}
	r.ends[replacement] = same
	return same
}

func (r *Result) suspectUnsettled(f *correction.Fragment) {
	cause := "the cold store has since been restored from an older copy: send that version again"
	for _, p := range r.parts {
		if p.snapshot.Away != nil {
			cause = p.snapshot.Away.Error()
		}
	}
	text := fmt.Sprintf("some samples may be among those that %s replaced, and %s", f.Unsettled.ID, cause)
	if !slices.ContainsFunc(r.suspects.lacks, func(lack loss.Lack) bool { return lack.Text == text }) {
		r.suspects.pending(*extentOf(f), "%s", text)
	}
}

// noteApplied counts the corrections of a piece among those that shaped the result.
func (r *Result) noteApplied(p *piece) {
	for _, c := range p.applied {
		if c.Change.Scale == nil || r.scales(c, p) {
			r.shapedBy[c.ID] = true
		}
	}
}

// scales reports whether a correction changes values of a piece. Counts stay as they are.
func (r *Result) scales(c *correction.Correction, p *piece) bool {
	scale := c.Change.Scale
	if scale == nil || p.stored.Counts {
		return scale != nil && !r.Raw && scale.Field == topology.ValueColumn
	}
	at := p.stored.FieldIndex(scale.Field)
	return at >= 0 && p.stored.Fields[at].Type.Numeric()
}

// scalingOf returns those of a piece's corrections that change its values.
func (r *Result) scalingOf(p *piece) (scaling []*correction.Correction) {
	for _, c := range p.applied {
		if r.scales(c, p) {
			scaling = append(scaling, c)
		}
	}
	return scaling
}

// widened returns a schema in which some fields are float64.
func widened(schema *topology.Schema, fields map[string]bool) *topology.Schema {
	if len(fields) == 0 {
		return schema
	}
	wide := *schema
	wide.Fields = slices.Clone(wide.Fields)
	for i, field := range wide.Fields {
		if fields[field.Name] && field.Type.Numeric() {
			wide.Fields[i].Type = topology.Float64
		}
	}
	return &wide
}

// scale applies a piece's corrections to its samples, and gives them the types that the result has.
func (r *Result) scale(b *block.Block, p *piece) {
	if b.Schema.Counts && len(p.applied) == 0 {
		return
	} else if b.Schema.Counts {
		*b = *b.WithValues()
	}
	b.Schema = widened(b.Schema, r.scaled)
	for i := range b.Columns {
		column := &b.Columns[i]
		if !r.scaled[column.Name] || !column.Type.Numeric() {
			continue
		}
		*column = column.AsFloat64()
		p.memory += int64(len(column.Data))
		for _, c := range p.applied {
			if scale := c.Change.Scale; scale.Field == column.Name {
				column.Scale(scale.Gain, scale.Offset)
			}
		}
	}
}
