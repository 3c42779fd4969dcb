package coldindex

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// versions numbers the states of all partitions.
var versions atomic.Int64

func (p *partitionIndex) search(number int64) (at int, found bool) {
	return slices.BinarySearchFunc(p.known, number, func(f file, number int64) int { return cmp.Compare(f.number, number) })
}

// indexed returns the entry of a file that was ever indexed, or nil.
func (p *partitionIndex) indexed(number int64) *Entry {
	if at, found := p.search(number); found {
		return p.entry(&p.known[at])
	}
	return nil
}

// learnSeries leaves only those series in a summary that are new to the partition.
func (p *partitionIndex) learnSeries(s *summary) {
	s.newSeries = slices.DeleteFunc(s.newSeries, func(name SeriesName) bool {
		if p.knownSeries.Get(string(name)) != nil {
			return true
		}
		if err := p.knownSeries.Put(string(name), []byte{}); err != nil {
			slog.Warn("the index stays in memory, beyond limits.memory", "error", err)
		}
		return false
	})
	p.seriesCount += len(s.newSeries)
}

// learn takes in a file. The partitions that readers already have stay as they are, but for the numbers and proofs of Progress, which the caller has cloned.
func (p *partitionIndex) learn(s *summary) {
	s.stale, p.shelf.journal, p.Version = &p.stale, p.journal.file, versions.Add(1)
	f := file{number: s.Number, size: s.Size, line: s.line, times: s.Extent.TimesAlone()}
	if s.journal == nil {
		f.held = s.Entry
	}
	switch at, found := p.search(s.Number); {
	case found:
		p.known, p.disordered = slices.Clone(p.known), true
		p.known[at] = f
	case at < len(p.known):
		p.known, p.disordered = slices.Insert(slices.Clip(p.known), at, f), true
	default:
		p.known, p.disordered = append(p.known, f), p.disordered || s.Number != p.Next
	}
	if p.Next = max(p.Next, s.Number+1); !p.disordered {
		p.addFile(len(p.known)-1, s.Entry)
	}
	seen, proofs := p.Progress.Seen, p.Progress.Proofs
	proofs.Include(s.Progress.Proofs)
	if seen.Include(s.Seen); s.Unreadable == nil && s.Number >= p.progressOf {
		p.Progress, p.progressOf = s.Progress, s.Number
	}
	p.Progress.Seen, p.Progress.Proofs = seen, proofs
}

// arrange sets the files and the absences, given which of the known files are there.
func (p *partitionIndex) arrange(present func(number int64) bool) {
	p.files, p.Absent, p.Unreadable, p.groups, p.openGroup, p.last, p.bursts = nil, nil, nil, nil, block.Extent{}, nil, 0
	p.Version, p.disordered = versions.Add(1), false
	next := int64(0)
	for at := range p.known {
		if f := &p.known[at]; present(f.number) {
			p.addAbsent(next, f.number)
			p.addFile(at, p.entry(f))
			next = f.number + 1
		}
	}
	p.addAbsent(next, p.Next)
}

// addFile adds one of the known files to those that are there.
func (p *partitionIndex) addFile(at int, entry *Entry) {
	if at == len(p.files) { // while none is absent, the two lists share their memory
		p.files = p.known[: at+1 : at+1]
	} else {
		p.files = append(p.files, p.known[at])
	}
	if entry.Unreadable != nil {
		p.Unreadable = append(p.Unreadable, entry)
	}
	p.last, p.openGroup, p.bursts = entry, cover(p.openGroup, entry.Extent), p.bursts+len(entry.Extent.Bursts)
	if len(p.files)%groupSize != 0 {
		return
	}
	full := p.openGroup
	if before := len(p.groups) - 1; before >= 0 && slices.Equal(p.groups[before].Keys.List, full.Keys.List) {
		full.Keys.List = p.groups[before].Keys.List
	}
	full.Bursts = slices.Clone(full.Bursts)
	p.groups, p.openGroup = append(p.groups, full), block.Extent{}
}

// addAbsent makes one absence of each range of retired files, since those can be very many and no read needs their extents.
func (p *partitionIndex) addAbsent(from, to int64) {
	var retired []sequence.Range
	if from < to && p.retired != nil {
		retired = p.retired(p.ref.Topic)[p.ref.Folder()]
	}
	for _, numbers := range retired {
		if first, end := max(int64(numbers.From), from), min(int64(numbers.To), to); first < end {
			p.addLost(from, first)
			p.Absent, from = append(p.Absent, Absence{Numbers: sequence.Range{From: uint64(first), To: uint64(end)}, Extent: block.Everything()}), end
		}
	}
	p.addLost(from, to)
}

func (p *partitionIndex) addLost(from, to int64) {
	for number := from; number < to; number++ {
		absence := Absence{Numbers: sequence.Range{From: uint64(number), To: uint64(number + 1)}}
		at, found := p.search(number)
		if found {
			absence.Extent, absence.Indexed = p.entry(&p.known[at]).Extent, true
			p.Absent = append(p.Absent, absence)
			continue
		}
		if number = to - 1; at < len(p.known) {
			number = min(p.known[at].number, to) - 1
		}
		absence.Numbers.To, absence.Extent = uint64(number+1), p.guessExtent(absence.Numbers.From == 0, number+1)
		p.Absent = append(p.Absent, absence)
	}
}

// guessExtent is for files that were never indexed. Late samples can be in any file, so one that is missing between
// others may have held anything. The oldest files are deleted for their age, and are taken to end where the next begins.
func (p *partitionIndex) guessExtent(oldest bool, following int64) block.Extent {
	for ; oldest; following++ {
		entry := p.indexed(following)
		if entry == nil {
			break
		} else if next := entry.Extent.Overall(); next.Set && next.First > math.MinInt64 {
			return block.Anywhere(math.MinInt64, next.First-1)
		}
	}
	return block.Everything()
}

// publish makes what has been learned a part of the partition that readers get, and tells the budget of it.
func (p *partitionIndex) publish() {
	const partitionBytes, fileBytes, absenceBytes, burstBytes = 4 << 10, 100, 1 << 10, 200
	if p.published == p.Version {
		return
	}
	p.published, p.series = p.Version, p.knownSeries.Snapshot()
	p.hold.Resize(int64(partitionBytes + fileBytes*len(p.known) + absenceBytes*len(p.Absent) + burstBytes*p.bursts))
}
