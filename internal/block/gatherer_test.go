package block_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
)

type gatheredSample struct {
	at    int64
	count int16
}

func samplesOf(b *block.Block) (samples []gatheredSample) {
	for row, count := range block.View[int16](b.Columns[0].Data) {
		samples = append(samples, gatheredSample{b.Time(row), count})
	}
	return samples
}

func byTime(a, b gatheredSample) int { return cmp.Compare(a.at, b.at) }

func TestRunsHoldEverySampleInOrderWhateverFormItCameIn(t *testing.T) {
	testenv.Seeds(t, 20, func(t *testing.T, random *rand.Rand) {
		sent, got, next := map[string][]gatheredSample{}, map[string][]gatheredSample{}, map[string]int64{}
		g := block.Gatherer{Layout: blocktest.Counts, Emit: func(_ int, run block.Chunk) error {
			samples := samplesOf(run.Unpack())
			if len(samples) != run.Rows || !slices.IsSortedFunc(samples, byTime) || run.Pages != nil && run.Rows < block.LongRun {
				t.Fatalf("a run of %d rows in %d pages has %d samples, or is out of order", run.Rows, len(run.Pages), len(samples))
			}
			for counts, pages := block.View[int16](run.Unpack().Columns[0].Data), run.Pages; len(pages) > 0; counts, pages = counts[pages[0].Rows:], pages[1:] {
				if own := counts[:pages[0].Rows]; pages[0].Least != int64(slices.Min(own)) || pages[0].Greatest != int64(slices.Max(own)) {
					t.Fatalf("a page has the extremes %d and %d", pages[0].Least, pages[0].Greatest)
				}
			}
			got[run.Key] = append(got[run.Key], samples...)
			block.RecyclePages(run.Pages) // later runs must not be harmed by sharing this one's memory
			return nil
		}}
		for i := range 30 {
			key, counts := fmt.Sprint(random.IntN(2)), blocktest.Noise(random, []int{1, 500, 9000, 40_000}[random.IntN(4)])
			counts[random.IntN(len(counts))] = int16(random.Uint32())
			start := next[key]
			switch random.IntN(15) {
			case 0:
				start += 12_345
			case 1:
				start = -int64(i+1) * 1e9
			}
			c := blocktest.Packed(key, start, counts)
			if next[key] = max(next[key], c.Time(c.Rows)); random.IntN(5) == 0 { // as the first release wrote it
				c = block.Chunk{Block: c.Unpack()}
			}
			sent[key] = append(sent[key], samplesOf(c.Unpack())...)
			testenv.Must(t, g.Add(c))
			for _, page := range c.Pages {
				clear(page.Data) // the memory of a fetch is used again
			}
		}
		if testenv.Must(t, g.Flush()); g.Size() != 0 || g.Open() != 0 {
			t.Errorf("%d bytes in %d runs are left", g.Size(), g.Open())
		}
		for key, want := range sent {
			slices.SortFunc(want, byTime)
			if slices.SortFunc(got[key], byTime); !slices.Equal(got[key], want) {
				t.Errorf("the %d samples of %s came out as %d others", len(want), key, len(got[key]))
			}
		}
	})
}

func TestLongPagesPassThroughUnchangedAndShortOnesAreJoined(t *testing.T) {
	var runs []block.Chunk
	g := block.Gatherer{Layout: blocktest.Counts, Emit: func(_ int, run block.Chunk) error {
		runs = append(runs, run)
		return nil
	}}
	random, start := rand.New(rand.NewPCG(1, 1)), int64(0)
	var sent []block.Page
	for _, rows := range []int{10_000, 12_000, 100, 200, 9000, 11_000} {
		c := blocktest.Packed("a", start, blocktest.Noise(random, rows))
		testenv.Must(t, g.Add(c))
		sent, start = append(sent, c.Pages[0]), c.Time(rows)
	}
	if testenv.Must(t, g.Flush()); len(runs) != 1 || len(runs[0].Pages) != 4 {
		t.Fatalf("got %d runs, the first of %d pages", len(runs), len(runs[0].Pages))
	}
	pages := runs[0].Pages
	if !bytes.Equal(pages[0].Data, sent[0].Data) || !bytes.Equal(pages[1].Data, sent[1].Data) || pages[2].Rows != 9300 || !bytes.Equal(pages[3].Data, sent[5].Data) {
		t.Error("a long page was changed, or the short ones were not joined with the next")
	}
}
