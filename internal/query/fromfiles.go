package query

import (
	"cmp"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// Many slow series make many short runs, which share row groups. If a result has more than a few runs of one group,
	// their samples are spilled while that is decoded, or it would be decoded again for each series.
	mostSharing = 3
	// Past this size of the spill they are not, since a slow read is better than a full disk.
	largestSpillOfFiles = 8 << 30
	// sourceBytes is the memory that a result keeps of each of its files.
	sourceBytes = 160
)

// visitedFile is a file of the cold store while a read selects from it.
type visitedFile struct {
	*coldindex.Entry
	schema *topology.Schema
	// source is its place among the result's sources.
	source int
	// order is its place among all files, in the order that they were written.
	order int
	// sound tells, for each row group that has been verified, whether it passed.
	sound map[int]bool
	// shortRuns counts those that have been selected of the row group sharedGroup.
	sharedGroup, shortRuns int
}

// addFiles selects from the files of a part. The place is the part's index among the topic's names.
func (r *Result) addFiles(p *part, place int) error {
	if p.snapshot.Away != nil {
		return nil // suspectStore judges a store that is away
	}
	for i := range p.snapshot.Partitions {
		partition := &p.snapshot.Partitions[i]
		for _, lost := range loss.OfAbsences(p.topic.Name, partition, r.retired) {
			if !r.learned.relist && r.touches(&lost.Extent) && r.unaccepted(lost) {
				return errStale // the files may have been put back
			}
		}
		if len(partition.Unreadable) == 0 && !r.wantsSomeSeries(partition) && partition.SeriesErr() == nil {
			continue
		}
		for entry := range partition.Touching(r.touches) {
			r.suspects.noteDoubts(&entry.Extent, r.placements)
			if err := r.visitFile(entry, place, r.selectFrom); err != nil {
				return err
			}
		}
	}
	return nil
}

// visitFile makes a file a source of the result. A file that cannot be read, or a part of one, is a lack.
func (r *Result) visitFile(entry *coldindex.Entry, place int, visit func(*visitedFile) error) (err error) {
	if err := cmp.Or(r.begin(), r.pin(sourceBytes)); err != nil {
		return err
	}
	f := &visitedFile{Entry: entry, source: len(r.sources), order: place<<28 + int(entry.Number), sound: map[int]bool{}}
	r.sources = append(r.sources, entry.Handle)
	if f.schema = r.fileSchemas[entry.SchemaText]; f.schema == nil {
		f.schema, err = entry.Schema()
	}
	if err == nil {
		r.fileSchemas[entry.SchemaText] = f.schema
		err = visit(f)
	}
	if err := r.noteUnreadable(f, 0, err); err != nil {
		return err
	}
	return r.giveWay()
}

func (r *Result) selectFrom(f *visitedFile) error {
	selected := false
	err := r.eachRun(f, false, func(found *stored, run *coldfile.Run) (err error) {
		r.eachSelected(found, func(p piece) {
			if err != nil {
				return
			}
			var sound bool
			p.run, p.order = runIn(f.source, run), f.order<<24+run.Number
			if sound, err = r.verify(f, &p); sound {
				selected, err = true, r.take(f, &p)
			}
		})
		return err
	})
	if err == nil && selected && r.tallies != nil && !r.learned.relist {
		err = r.checkSource(f.source)
	}
	return err
}

// eachRun visits those of a file that are of a wanted series. Going forward, it may skip those outside the query's times.
func (r *Result) eachRun(f *visitedFile, backward bool, visit func(*stored, *coldfile.Run) error) error {
	wanted := func(s *coldindex.Section) bool {
		if !backward && s.ByTime.Set && !r.touchesTimes(new(block.Anywhere(s.ByTime.First, s.ByTime.Last))) {
			return false
		}
		return f.schema.ShotKeyed() || r.storedKeys.wantsBetween(s.LeastKey, s.GreatestKey)
	}
	folder := f.Folder()
	for runs, err := range f.Runs(r.ctx, r.engine.Archive.Store, wanted, backward) {
		for i := 0; err == nil && i < len(runs); i++ {
			run := &runs[i]
			if backward {
				run = &runs[len(runs)-1-i]
			}
			if found, wanted := r.locate(f.schema, run.Series, run.First, run.Last); wanted {
				found.Folder, found.File = folder, f.Number
				err = visit(&found, run)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take adds a piece of a file that has been verified.
func (r *Result) take(f *visitedFile, p *piece) error {
	if r.tallies != nil {
		return r.count(p)
	}
	p.window.hasSamples = true
	if p.run.group != f.sharedGroup {
		f.sharedGroup, f.shortRuns = p.run.group, 0
	}
	if f.shortRuns++; p.run.rows < block.LongRun && f.shortRuns > mostSharing && r.spill.bytes.Size() < largestSpillOfFiles {
		samples, err := r.cut(p)
		if err != nil {
			return err
		} else if samples.Rows == 0 {
			r.noteColumns(p)
			return nil
		} else if err := r.spillPiece(p, samples); err != nil {
			return err
		}
	}
	return r.choose(p)
}

// spillPiece has a piece refer to a copy of its samples.
func (r *Result) spillPiece(p *piece, samples *block.Block) (err error) {
	p.from, p.to, p.shift, p.held = samples.Time(0), samples.Time(samples.Rows-1), 0, nil
	p.run = storedRun{source: inSpill, rows: samples.Rows, first: p.from, last: p.to}
	p.run.spilled, err = r.spill.add(samples, spilled{})
	return err
}
