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

// Kafka has series interleaved and a result does not, so what is selected there is
// first written as cold files of the query's own. From then on the tiers are alike.

const spillAfter = 8 << 20

// spill holds those files one after another: in memory, then in a file with no name.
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
	first, last := b.Span()
	r.eachBefore(b.Schema, b.Series, first, last, func(series block.Series, from, to int64) {
		err = errors.Join(err, r.offerPrevious(b.Schema, piece{series: series, from: from, to: to, held: b.Sorted()}, true))
	})
	selected := false
	r.eachSelected(b.Schema, b.Series, first, last, func(series block.Series, from, to int64) {
		if series.Rate, selected = b.RateHz, true; r.tally != nil {
			err = errors.Join(err, r.count(&piece{series: series, schema: b.Schema, from: from, to: to, held: b.Sorted()}))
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
	return r.addSource(&source{reader: io.NewSectionReader(s, s.start, s.size-s.start), order: math.MaxInt32 + len(r.sources)})
}
