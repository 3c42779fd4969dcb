package loss

import (
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// Accounted is the numbers that a topic's partitions have, as samples or as exact gaps.
type Accounted map[int32]sequence.Set

// AccountedFor returns the sample numbers that each partition's progress accounts for.
func AccountedFor(progress map[int32]coldfile.Progress) Accounted {
	accounted := Accounted{}
	for index, each := range progress {
		if accounted[index] = each.Seen; len(each.Gaps) > 0 {
			accounted[index] = each.ExactGaps()
			accounted[index].Include(each.Seen)
		}
	}
	return accounted
}

// Missing returns the numbers of a claim that no partition accounts for.
func (a Accounted) Missing(claim *spool.Claim) []sequence.Range {
	missing := a[claim.Partition].Missing(claim.Source, claim.Numbers)
	if len(missing) == 0 {
		return nil
	}
	remapped := remappedSource(claim)
	for _, numbers := range a {
		var still []sequence.Range
		for _, each := range missing {
			still = append(still, numbers.Missing(remapped, each)...)
		}
		missing = still
	}
	return missing
}

// remappedSource is the source that a claim's samples have in Kafka if the topic lacked their partition.
func remappedSource(claim *spool.Claim) string {
	return fmt.Sprintf("%s.%d", claim.Source, claim.Partition)
}

// Outstanding returns the parts of some entries that are not accounted for.
func (a Accounted) Outstanding(entries []ledger.Entry) (outstanding []ledger.Entry) {
	for _, entry := range entries {
		if entry.Tiered {
			continue
		}
		for _, entry.Numbers = range a.Missing(&entry.Claim) {
			outstanding = append(outstanding, entry)
		}
	}
	return outstanding
}

// GapOf returns the gap that a claim's samples would leave, and its partition, given the topic's number of partitions.
func GapOf(claim *spool.Claim, partitions int) (int32, coldfile.Gap) {
	index, source, span := claim.Partition%int32(partitions), claim.Source, claim.Extent.Overall()
	if index != claim.Partition {
		source = remappedSource(claim)
	}
	return index, coldfile.Gap{Source: source, Numbers: claim.Numbers, Extent: &claim.Extent, From: span.First, To: span.Last}
}

// Record adds an exact gap for each of the entries that is missing from partitions that have been read to Kafka's end.
// Kafka must have confirmed the entries before that. It returns the partitions whose progress it changed.
//
// The exact gaps take the place of the estimates that tiering made for the same samples.
func Record(progress map[int32]coldfile.Progress, partitions int, entries []ledger.Entry, offsets map[int32]ledger.Offsets) (changed []int32) {
	const mostGapsAtOnce = 32
	before := map[int32][]coldfile.Gap{}
	for index, each := range progress {
		before[index] = each.Gaps
	}
	for _, lost := range ledger.Coarsen(AccountedFor(progress).Outstanding(entries), mostGapsAtOnce) {
		index, gap := GapOf(&lost.Claim, partitions)
		each := progress[index]
		each.AddGap(gap)
		progress[index] = each
	}
	for index, each := range progress {
		each.TidyGaps()
		each.Gaps = slices.DeleteFunc(each.Gaps, func(gap coldfile.Gap) bool {
			return gap.TopicID != "" && offsets[index].Own(gap.TopicID, int64(gap.Offsets.From), int64(gap.Offsets.To))
		})
		if progress[index] = each; !slices.Equal(each.Gaps, before[index]) {
			changed = append(changed, index)
		}
	}
	slices.Sort(changed)
	return changed
}
