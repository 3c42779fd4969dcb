package coldindex

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/block"
)

func TestGroupsSpareLooksAndHideNoFile(t *testing.T) {
	t.Parallel()
	const files = 10*groupSize + 5
	index := &partitionIndex{}
	for number := range int64(files) {
		extent := block.Extent{Times: block.SpanOf(number, number), Bursts: []block.BurstExtent{{Burst: block.Burst{Arrival: number}}}}
		extent.Shots.Add(fmt.Sprint(number % 100)) // as if late samples had come for each shot
		entry := &Entry{Extent: extent}
		entry.Number, index.known = number, append(index.known, file{number: number, held: entry})
		index.addFile(int(number), entry)
	}
	for shot := range 100 {
		looks := 0
		hasShot := func(extent *block.Extent) bool {
			looks++
			return extent.Shots.Has(fmt.Sprint(shot))
		}
		got := slices.Collect(index.Touching(hasShot))
		if looks > files/2 {
			t.Errorf("shot %d took %d looks, among %d files", shot, looks, files)
		}
		if want := slices.DeleteFunc(slices.Collect(index.Indexed()), func(file *Entry) bool { return !hasShot(&file.Extent) }); !slices.Equal(got, want) {
			t.Errorf("shot %d is in %d files, and %d were found", shot, len(want), len(got))
		}
	}
	bursts := index.AppendBursts(nil)
	for number := range files {
		if len(bursts) != files || bursts[number].Arrival != int64(number) {
			t.Fatalf("the %d bursts lack that of file %d", len(bursts), number)
		}
	}
}
