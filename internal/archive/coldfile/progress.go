package coldfile

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// mostGaps bounds a footer. Older gaps are folded into one.
const mostGaps = 256

// Progress is how far a partition is tiered, once a file and all before it are there.
type Progress struct {
	TopicID string `json:"topic_id"`
	// First is the offset that this file began at, and Next the one to go on from.
	First int64 `json:"first_offset"`
	Next  int64 `json:"next_offset"`
	// Last is the last record taken, or nil before the first.
	Last *record.Place `json:"last_record,omitempty"`
	// LastTime is the time of the last sample taken.
	LastTime *int64 `json:"last_time,omitempty"`
	// Seen has the numbers that are tiered. A footer lists only the sources that its file added to,
	// so that it does not grow with every start of a daemon; the index adds up all the footers.
	Seen sequence.Set `json:"seen"`
	// Proofs is listed and added up in the same way.
	Proofs record.Proofs `json:"proofs,omitempty"`
	Gaps   []Gap         `json:"gaps,omitempty"`
}

// Gap is samples that should be in the cold store and are not.
type Gap struct {
	// Source and Numbers name samples that never showed up; the gap closes if they do.
	Source  string         `json:"source,omitempty"`
	Numbers sequence.Range `json:"numbers,omitzero"`
	// Records counts records that Kafka dropped before they were tiered. Since version 2, TopicID and Offsets say which.
	Records int64          `json:"records,omitempty"`
	TopicID string         `json:"topic_id,omitempty"`
	Offsets sequence.Range `json:"offsets,omitzero"`
	// Extent is where the samples lay, if the daemon that acknowledged them could tell.
	// Without it, From and To are an estimate: the times of the samples on either side.
	Extent *block.Extent `json:"extent,omitempty"`
	From   int64         `json:"from"`
	To     int64         `json:"to"`
}

// Where returns the gap's extent, exact or estimated.
func (g *Gap) Where() block.Extent {
	if g.Extent != nil {
		return *g.Extent
	}
	return block.Anywhere(g.From, g.To)
}

// AddGap appends a gap.
func (p *Progress) AddGap(gap Gap) {
	if p.Gaps = slices.Clone(p.Gaps); len(p.Gaps) >= mostGaps {
		oldest, next := p.Gaps[0], p.Gaps[1]
		where := oldest.Where().Union(next.Where())
		p.Gaps = p.Gaps[1:]
		p.Gaps[0] = Gap{Records: max(oldest.Records, 1) + max(next.Records, 1), Extent: &where, From: min(oldest.From, next.From), To: max(oldest.To, next.To)}
	}
	p.Gaps = append(p.Gaps, gap)
}

// ExactGaps returns the numbers of the gaps whose extents are known.
func (p *Progress) ExactGaps() sequence.Set {
	numbers := sequence.Set{}
	for _, gap := range p.Gaps {
		if gap.Extent != nil {
			numbers.Add(gap.Source, gap.Numbers)
		}
	}
	return numbers
}

// TidyGaps drops the gaps whose samples have come after all, and the estimates of gaps that are known exactly.
func (p *Progress) TidyGaps() {
	exact := p.ExactGaps()
	p.Gaps = slices.DeleteFunc(slices.Clone(p.Gaps), func(gap Gap) bool {
		stillMissing := func(numbers sequence.Range) bool { return gap.Extent != nil || !exact.Contains(gap.Source, numbers) }
		return gap.Source != "" && !slices.ContainsFunc(p.Seen.Missing(gap.Source, gap.Numbers), stillMissing)
	})
}

// Since returns the progress to write in a footer, with only the sources whose numbers differ from those of the earlier
// files.
func (p Progress) Since(before *Progress) Progress {
	changed := sequence.Set{}
	for source, ranges := range p.Seen {
		if !slices.Equal(ranges, before.Seen[source]) {
			changed[source] = ranges
		}
	}
	p.Seen, p.Proofs = changed, p.Proofs.Since(before.Proofs)
	return p
}
