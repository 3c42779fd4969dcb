package coldindex

import (
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"sort"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
)

// A read passes over a whole group of files at once if their joint extent has nothing for it.
// A group is small enough that its extent can still name each shot of its files.
const groupSize = 32

// file is all that stays in memory of most files. The rest of their entries is read from the journal when it is needed.
type file struct {
	number int64
	// size tells a listing that the file was replaced.
	size int64
	line line
	// held is the entry of a file that is not in the journal.
	held *Entry
	// times is set if that alone says where the samples lie, since none names a shot or is part of a burst.
	times block.Span
}

// mayPass spares a read the entries of most files in a group, which take a while to parse.
func (f *file) mayPass(touches func(*block.Extent) bool, scratch *block.Extent) bool {
	*scratch = block.Anywhere(f.times.First, f.times.Last)
	return !f.times.Set || touches(scratch)
}

// shelf is where a partition's entries are.
type shelf struct {
	ref     coldfile.Ref
	journal *os.File
	stale   *atomic.Bool
}

// entry returns one that says ErrChanged if the journal has been damaged, and has the partition indexed again.
func (s *shelf) entry(f *file) *Entry {
	if f.held != nil {
		return f.held
	}
	e := &Entry{Handle: Handle{Ref: s.ref, stale: s.stale}, journal: s.journal, line: f.line}
	if json.Unmarshal(f.line.read(s.journal, entryLine), e) != nil || e.Number != f.number {
		s.stale.Store(true)
		e = &Entry{Handle: Handle{Ref: s.ref}, Extent: block.Everything()}
		e.Number, e.Size = f.number, f.size
		e.Unreadable = fmt.Errorf("the index of cold file %s: %w", e.Name(), ErrChanged)
	}
	return e
}

// cover returns the extent of a group with one more file. It keeps their bursts apart, so that it has the evidence of each as it is.
func cover(group, file block.Extent) block.Extent {
	bursts := append(group.Bursts, file.Bursts...)
	group.Bursts, file.Bursts = nil, nil
	group = group.Union(file)
	group.Bursts = bursts
	return group
}

// Last returns the entry of the last file that is there, or nil.
func (p *Partition) Last() *Entry { return p.last }

// File returns the entry of the file with a number, or nil if that is not there.
func (p *Partition) File(number int64) *Entry {
	at := sort.Search(len(p.files), func(i int) bool { return p.files[i].number >= number })
	if at == len(p.files) || p.files[at].number != number {
		return nil
	}
	return p.entryAt(at)
}

func (p *Partition) entryAt(at int) *Entry {
	if at == len(p.files)-1 {
		return p.last
	}
	return p.entry(&p.files[at])
}

func (p *Partition) groupOf(at int) *block.Extent {
	if at/groupSize < len(p.groups) {
		return &p.groups[at/groupSize]
	}
	return &p.openGroup
}

// Anything is the test that every extent passes.
func Anything(*block.Extent) bool { return true }

// Touching yields, in order, the files whose extents pass a test. An extent must pass if one that it covers does.
func (p *Partition) Touching(touches func(*block.Extent) bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		var coarse block.Extent
		for at := 0; at < len(p.files); at++ {
			if at%groupSize == 0 && !touches(p.groupOf(at)) {
				at += groupSize - 1
			} else if !p.files[at].mayPass(touches, &coarse) {
				continue
			} else if entry := p.entryAt(at); touches(&entry.Extent) && !yield(entry) {
				return
			}
		}
	}
}

// TouchingBackward is Touching from the last file to the first. The test may grow stricter meanwhile.
func (p *Partition) TouchingBackward(touches func(*block.Extent) bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		var coarse block.Extent
		for at := len(p.files) - 1; at >= 0; at-- {
			if !touches(p.groupOf(at)) {
				at -= at % groupSize
			} else if !p.files[at].mayPass(touches, &coarse) {
				continue
			} else if entry := p.entryAt(at); touches(&entry.Extent) && !yield(entry) {
				return
			}
		}
	}
}

// Indexed yields the entry of every file that was ever indexed, in order, whether or not it is still there.
func (p *Partition) Indexed() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := range p.known {
			if !yield(p.entry(&p.known[i])) {
				return
			}
		}
	}
}

// AppendBursts appends the bursts of all the files.
func (p *Partition) AppendBursts(bursts []block.BurstExtent) []block.BurstExtent {
	for i := 0; p.bursts > 0 && i < len(p.groups); i++ {
		bursts = append(bursts, p.groups[i].Bursts...)
	}
	return append(bursts, p.openGroup.Bursts...)
}
