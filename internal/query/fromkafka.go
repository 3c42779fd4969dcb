package query

import (
	"errors"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Kafka interleaves series and a result does not, so its samples are gathered into runs, which wait in the spill.
// After that, both tiers are read in the same way.

// firstOfKafka is the order of the first run from Kafka, which has later samples than any file.
const firstOfKafka = 1 << 62

// keep takes a chunk from Kafka if the query selects any of it.
func (r *Result) keep(b block.Chunk) (err error) {
	if r.isNewEvidence(&b.Series) {
		return nil // the next attempt places it
	}
	first, last := b.Span()
	found, wanted := r.locate(b.Schema, b.Series, first, last)
	if !wanted {
		return nil
	}
	if b.Burst != nil {
		var extent block.Extent
		extent.Add(b.Schema, &b.Series, first, last)
		r.suspects.noteDoubts(&extent, r.placements)
	}
	for i := 0; r.Previous && i < len(r.windows.list); i++ {
		r.eachBefore(&found, r.windows.list[i], func(p piece) {
			p.held = b.Unpack().Sorted()
			err = errors.Join(err, r.offerPrevious(&p, true))
		})
	}
	selected := false
	r.eachSelected(&found, func(p piece) {
		selected = true
		if r.tallies != nil {
			if r.tallies.stats != nil { // counting needs only the times, so its pages stay packed
				b = block.Chunk{Block: b.Unpack()}
			}
			p.series.Rate, p.held = b.DeclaredRate(), b.Sorted()
			err = errors.Join(err, r.count(&p))
		}
	})
	if !selected || r.tallies != nil || err != nil {
		return err
	}
	return r.gatherChunk(b)
}

func (r *Result) gatherChunk(c block.Chunk) error {
	if r.gatherer == nil || !coldfile.Holds(r.gatherer.Layout, c.Schema) {
		layout := c.Schema
		if r.gatherer != nil {
			if union, err := r.gatherer.Layout.Union(layout); err == nil && coldfile.Holds(union, layout) {
				layout = union
			}
		}
		if err := r.restartGatherer(layout); err != nil {
			return err
		}
	}
	// Its buffers grow by doubling, and the turn must leave room for a fetch.
	if err := r.gatherer.Add(c); err != nil || r.gatherer.Memory() < r.budget().Step()/3 {
		return err
	}
	return r.restartGatherer(r.gatherer.Layout)
}

// restartGatherer spills all that is gathered. The next gatherer has that layout, or there is none for nil.
func (r *Result) restartGatherer(layout *topology.Schema) (err error) {
	if r.gatherer != nil {
		err = r.gatherer.Flush()
	}
	if r.gatherer = nil; layout != nil {
		r.gatherer = &block.Gatherer{Layout: layout, Emit: func(_ int, run block.Chunk) error { return r.spillRun(layout, run) }}
	}
	return err
}

func (r *Result) spillRun(layout *topology.Schema, samples block.Chunk) (err error) {
	run := storedRun{source: inSpill, rows: samples.Rows, first: samples.Time(0), last: samples.Time(samples.Rows - 1)}
	if samples.Pages == nil {
		run.spilled, err = r.spill.add(samples.Block, spilled{})
	} else if err = r.pin(pageBytes * int64(len(samples.Pages))); err == nil {
		run.source = inSpilledPages
		run.group, err = r.spill.addPages(samples.Pages)
	}
	found, _ := r.locate(layout, samples.Series, run.first, run.last)
	r.kafkaRuns++
	r.eachSelected(&found, func(p piece) {
		if p.run, p.order = run, firstOfKafka+r.kafkaRuns; err == nil {
			p.window.hasSamples = true
			err = r.choose(&p)
		}
	})
	return err
}
