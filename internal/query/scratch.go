package query

import (
	"errors"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// mostHeld is the bytes of pages that a read keeps in memory as they are. Further ones go to the spill.
const mostHeld = 24 << 20

// largestPlainSpill keeps a backlog that Kafka holds compressed from filling the spool's disk. Runs beyond it are compressed.
const largestPlainSpill = 256 << 20

// scratch is the samples of one layout that a read took from Kafka. Kafka interleaves series and a result does not, so they
// are sorted into runs, which wait in the spill as they are. After that, both tiers are read in the same way.
type scratch struct {
	spill    *spill
	gatherer block.Gatherer
	// Each run is a group of its own, whose number is its place in these lists.
	runs   []coldfile.Run
	places []spilledRun
	buffer []byte
}

// spilledRun is either pages, or an Arrow stream of that size at that offset.
type spilledRun struct {
	pages      []parquet.StoredPage
	offset     int64
	size       int
	compressed bool
}

func newScratch(spill *spill, layout *topology.Schema) *scratch {
	s := &scratch{spill: spill}
	s.gatherer = block.Gatherer{Layout: layout, Emit: s.spillRun}
	return s
}

func (s *scratch) add(c block.Chunk) error {
	if err := s.gatherer.Add(c); err != nil || s.gatherer.Size() < coldfile.LargestBuffer {
		return err
	}
	return s.gatherer.Flush()
}

func (s *scratch) spillRun(_ int, run block.Chunk) error {
	out, place := s.spill, spilledRun{offset: s.spill.size()}
	row := 0
	for _, page := range run.Pages {
		stored := parquet.StoredPage{Page: page, Row: row, Offset: out.size(), Size: len(page.Data)}
		if out.held += cap(page.Data); out.held > mostHeld {
			stored.Data, out.memory = nil, append(out.memory, page.Data...)
		}
		place.pages, row = append(place.pages, stored), row+page.Rows
	}
	if place.compressed = place.offset > largestPlainSpill; run.Pages == nil && place.compressed {
		s.buffer = run.AppendArrow(s.buffer[:0])
		out.memory = zstdframe.Append(out.memory, s.buffer)
	} else if run.Pages == nil {
		out.memory = run.AppendArrow(out.memory)
	}
	place.size = int(out.size() - place.offset)
	s.runs = append(s.runs, coldfile.Run{Series: run.Series, Group: len(s.runs), Rows: run.Rows, First: run.Time(0), Last: run.Time(run.Rows - 1)})
	s.places = append(s.places, place)
	return out.trim()
}

// Pages is like that of a cold file.
func (s *scratch) Pages(group int) ([]parquet.StoredPage, error) { return s.places[group].pages, nil }

// AppendCounts is like that of a cold file.
func (s *scratch) AppendCounts(dst []byte, pages []parquet.StoredPage) (_ []byte, err error) {
	for i := 0; err == nil && i < len(pages); i++ {
		page := pages[i].Page
		if page.Data == nil {
			s.buffer = slices.Grow(s.buffer[:0], pages[i].Size)[:pages[i].Size]
			page.Data, err = s.buffer, s.spill.read(s.buffer, pages[i].Offset)
		}
		if err == nil {
			dst, err = page.AppendCounts(dst, s.gatherer.Layout.Fields[0].Type)
		}
	}
	return dst, err
}

// Group is like that of a cold file, for a run that is not in pages.
func (s *scratch) Group(group int) (*block.Block, error) {
	place := &s.places[group]
	stream := make([]byte, place.size)
	err := s.spill.read(stream, place.offset)
	if err == nil && place.compressed {
		stream, err = zstdframe.AppendExpanded(nil, stream)
	}
	if err != nil {
		return nil, err
	}
	b, err := new(block.Decoder).Decode("", stream)
	if err == nil {
		b.Schema = s.gatherer.Layout
	}
	return b, err
}

// keep stores a chunk from Kafka if the query selects any of it.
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
			p.schema, p.held = b.Schema, b.Unpack().Sorted()
			err = errors.Join(err, r.offerPrevious(&p, true))
		})
	}
	selected := false
	r.eachSelected(&found, func(p piece) {
		selected = true
		if r.tally != nil {
			p.series.Rate, p.schema, p.held = b.DeclaredRate(), b.Schema, b.Sorted() // counting needs only the times, so pages stay packed
			err = errors.Join(err, r.count(&p))
		}
	})
	if !selected || r.tally != nil || err != nil {
		return err
	}
	if r.scratch == nil || !coldfile.Holds(r.scratch.gatherer.Layout, b.Schema) {
		layout := b.Schema
		if r.scratch != nil {
			if union, err := r.scratch.gatherer.Layout.Union(layout); err == nil && coldfile.Holds(union, layout) {
				layout = union
			}
		}
		if err := r.finishScratch(); err != nil {
			return err
		}
		r.scratch = newScratch(&r.spill, layout)
	}
	return r.scratch.add(b)
}

func (r *Result) finishScratch() error {
	finished := r.scratch
	if finished == nil {
		return nil
	}
	r.scratch = nil
	if err := finished.gatherer.Flush(); err != nil {
		return err
	}
	return r.addSource(&source{scratch: finished, order: 1<<38 + len(r.sources)})
}
