package coldindex

import (
	"iter"

	"github.com/ingestd/ingestd/internal/block"
)

// A read passes over a whole group of files at once if their joint extent has nothing for it.
// A group is small enough that its extent can still name each shot of its files.
const groupSize = 32

// extentOf covers some files. It keeps their bursts apart, so that it has the evidence of each as it is.
func extentOf(files []*Entry) (all block.Extent) {
	var bursts []block.BurstExtent
	for _, file := range files {
		rest := file.Extent
		bursts, rest.Bursts = append(bursts, rest.Bursts...), nil
		all = all.Union(rest)
	}
	all.Bursts = bursts
	return all
}

// Touching yields, in order, the files whose extents pass a test. An extent must pass if one that it covers does.
func (p *Partition) Touching(touches func(*block.Extent) bool) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for first := 0; first < len(p.Files); first += groupSize {
			if group := first / groupSize; group < len(p.groups) && !touches(&p.groups[group]) {
				continue
			}
			for _, file := range p.Files[first:min(first+groupSize, len(p.Files))] {
				if touches(&file.Extent) && !yield(file) {
					return
				}
			}
		}
	}
}

// AppendBursts appends the bursts of all the files.
func (p *Partition) AppendBursts(bursts []block.BurstExtent) []block.BurstExtent {
	for i := range p.groups {
		bursts = append(bursts, p.groups[i].Bursts...)
	}
	for _, file := range p.Files[len(p.groups)*groupSize:] {
		bursts = append(bursts, file.Extent.Bursts...)
	}
	return bursts
}
