package ledger

import (
	"math"
	"slices"
)

// When a partition has mostEntries entries, all but the newest keptExact are merged. The newest stay separate so that a shot
// that is about to be tiered does not share an entry with the next shot.
const mostEntries, keptExact = 128, 32

func (c *contents) add(entry Entry) {
	if c.Entries == nil {
		c.Entries = map[int32][]Entry{}
	}
	entries := append(c.Entries[entry.Partition], entry)
	if older := len(entries) - keptExact; len(entries)%mostEntries == 0 {
		entries = append(Coarsen(entries[:older], older/2), entries[older:]...)
	}
	c.Entries[entry.Partition] = entries
}

func (e *Entry) marks() [3]bool { return [3]bool{e.Tiered, e.StateSaved, e.StateLost} }

// Coarsen returns about as many entries as asked for, which cover the same samples. It merges the neighbours that
// are closest in time first, so that the pauses between shots stay outside every entry for as long as they can.
func Coarsen(entries []Entry, wanted int) []Entry {
	entries = slices.Clone(entries)
	for len(entries) > wanted {
		costs := make([]uint64, len(entries)-1)
		for i := range costs {
			costs[i] = mergedLength(&entries[i], &entries[i+1])
		}
		if len(costs) == 0 || slices.Min(costs) == unmergeable {
			break
		}
		limit := min(slices.Sorted(slices.Values(costs))[min(len(entries)-wanted-1, len(costs)/2)], unmergeable-1)
		merged := entries[:0]
		for i := 0; i < len(entries); i++ {
			entry := entries[i]
			if i < len(costs) && costs[i] <= limit {
				i++
				entry = merge(entry, &entries[i])
			}
			merged = append(merged, entry)
		}
		entries = merged
	}
	return entries
}

const unmergeable = math.MaxUint64

func mergedLength(earlier, later *Entry) uint64 {
	if earlier.Source != later.Source || earlier.Partition != later.Partition || earlier.Numbers.To != later.Numbers.From || earlier.marks() != later.marks() {
		return unmergeable
	}
	span := earlier.Extent.Overall()
	span.Cover(later.Extent.Overall())
	return min(uint64(span.Last-span.First), unmergeable-1)
}

func merge(earlier Entry, later *Entry) Entry {
	earlier.Numbers.To, earlier.To, earlier.Acknowledged = later.Numbers.To, max(earlier.To, later.To), later.Acknowledged
	earlier.Extent = earlier.Extent.Union(later.Extent)
	return earlier
}
