package coldindex

import (
	"context"
	"encoding/base64"
	"iter"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// sectionRuns is how many runs a section has. A file's runs come mostly in the order of their keys, so a read of one key needs few sections.
const sectionRuns = 512

// Section is consecutive runs of a file.
type Section struct {
	LeastKey    string `json:"least"`
	GreatestKey string `json:"greatest"`
	// ByTime is the span of its samples, if that alone tells their shots: none names one, or is part of a burst.
	ByTime block.Span `json:"by_time,omitzero"`
	// Its line in the journal starts so many bytes Before that of the entry.
	Before int `json:"before"`
	Length int `json:"length"`
}

func packSections(sum string, schema *topology.Schema, runs []coldfile.Run) (sections []Section, packed [][]byte) {
	for part := range slices.Chunk(runs, sectionRuns) {
		section := Section{LeastKey: part[0].Key, GreatestKey: part[0].Key}
		var extent block.Extent
		var w pack.Writer
		w.Texts(sum)
		for i := range part {
			run := &part[i]
			section.LeastKey, section.GreatestKey = min(section.LeastKey, run.Key), max(section.GreatestKey, run.Key)
			extent.Add(schema, &run.Series, run.First, run.Last)
			run.Pack(&w)
			w.Ints(int64(run.Number), int64(run.Group), int64(run.Offset), int64(run.Rows), run.First, run.Last)
		}
		section.ByTime = extent.TimesAlone()
		sections, packed = append(sections, section), append(packed, w)
	}
	return sections, packed
}

// readSection returns nil unless the journal has the section intact.
func (e *Entry) readSection(section *Section) (runs []coldfile.Run) {
	if e.journal == nil {
		return nil
	}
	content := line{e.line.at - int64(section.Before), int32(section.Length)}.read(e.journal, runsLine)
	data, err := base64.StdEncoding.AppendDecode(nil, content)
	if r := pack.Reader(data); err == nil && len(r) > 0 && r.Text() == e.Sum {
		for len(r) > 0 {
			runs = append(runs, coldfile.Run{
				Series: block.UnpackSeries(&r), Number: r.Int(), Group: r.Int(), Offset: r.Int(), Rows: r.Int(), First: r.Int64(), Last: r.Int64(),
			})
		}
	}
	return runs
}

// Runs yields the runs of each wanted section, from the index if that has them. The sections come in the file's order, or against it.
func (e *Entry) Runs(ctx context.Context, store coldstore.Store, wanted func(*Section) bool, backward bool) iter.Seq2[[]coldfile.Run, error] {
	sections := slices.All(e.Sections)
	if backward {
		sections = slices.Backward(e.Sections)
	}
	return func(yield func([]coldfile.Run, error) bool) {
		var inFooter []coldfile.Run
		for i, section := range sections {
			if !wanted(&section) {
				continue
			}
			runs := e.readSection(&section)
			if runs == nil && inFooter == nil {
				var err error
				if inFooter, err = e.runsInFooter(ctx, store); err != nil {
					yield(nil, err)
					return
				}
			}
			if runs == nil {
				runs = inFooter[i*sectionRuns : min((i+1)*sectionRuns, len(inFooter))]
			}
			if !yield(runs, nil) {
				return
			}
		}
	}
}

func (e *Entry) runsInFooter(ctx context.Context, store coldstore.Store) ([]coldfile.Run, error) {
	file, err := e.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Runs()
}
