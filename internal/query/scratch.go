package query

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Kafka interleaves series and a result does not, so the samples selected from Kafka are first written as temporary cold
// files. After that, both tiers are read in the same way.

const spillAfter = 8 << 20

// spill holds the temporary cold files one after another: in memory, then in a file with no name.
type spill struct {
	folder string
	memory []byte
	file   *os.File
	size   int64

	writer *coldfile.Writer
	layout *topology.Schema
	start  int64
}

func (s *spill) Write(data []byte) (int, error) {
	if s.size += int64(len(data)); s.size <= spillAfter {
		s.memory = append(s.memory, data...)
		return len(data), nil
	}
	if s.file == nil {
		file, err := disk.Unnamed(s.folder)
		if err != nil {
			return 0, err
		}
		s.file = file
		if _, err := file.Write(s.memory); err != nil {
			return 0, err
		}
		s.memory = nil
	}
	return s.file.Write(data)
}

func (s *spill) ReadAt(into []byte, at int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(into, at)
	}
	return bytes.NewReader(s.memory).ReadAt(into, at)
}

func (s *spill) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// keep stores a block from Kafka if the query selects any of it.
func (r *Result) keep(b *block.Block) (err error) {
	if r.isNewEvidence(b) {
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
			p.schema, p.held = b.Schema, b.Sorted()
			err = errors.Join(err, r.offerPrevious(&p, true))
		})
	}
	selected := false
	r.eachSelected(&found, func(p piece) {
		selected = true
		if r.tally != nil {
			p.series.Rate, p.schema, p.held = b.RateHz, b.Schema, b.Sorted()
			err = errors.Join(err, r.count(&p))
		}
	})
	if !selected || r.tally != nil || err != nil {
		return err
	}
	s := &r.scratch
	if s.writer == nil || !coldfile.Holds(s.layout, b.Schema) {
		layout := b.Schema
		if s.writer != nil {
			if union, err := s.layout.Union(layout); err == nil && coldfile.Holds(union, layout) {
				layout = union
			}
		}
		if err := r.finishScratch(); err != nil {
			return err
		}
		s.layout, s.start = layout, s.size
		s.writer = coldfile.NewWriter(s, layout, math.MaxInt32)
	}
	return s.writer.Add(b)
}

func (r *Result) finishScratch() error {
	s := &r.scratch
	if s.writer == nil {
		return nil
	}
	if err := s.writer.Close(&coldfile.Progress{}); err != nil {
		return err
	}
	s.writer = nil
	return r.addSource(&source{reader: io.NewSectionReader(s, s.start, s.size-s.start), order: 1<<38 + len(r.sources)})
}
