package spool

import (
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// Claim says that some samples were acknowledged: which numbers they have, and where they lie.
type Claim struct {
	Source    string         `json:"source"`
	Partition int32          `json:"partition"`
	Numbers   sequence.Range `json:"numbers"`
	Extent    block.Extent   `json:"extent"`
	// From and To are the stretch of the log that holds the samples. Both are 0 for samples of another spool.
	From Position `json:"from,omitempty"`
	To   Position `json:"to,omitempty"`
}

// Ledger keeps the claims of every log for longer than the logs keep their entries.
type Ledger interface {
	// Acknowledge takes the claims of a log's entries, which are now durable up to a position.
	Acknowledge(topic string, claims []Claim, upTo Position)
	// Save makes a topic's claims durable. It is called before any of the log is deleted.
	Save(topic string) error
}

// claim adds a draft to the batch's claim for its partition, whose numbers count from 0 until it is written.
func (b *Batch) claim(draft *Draft) {
	if draft.Describe == nil {
		return
	}
	for int(draft.Partition) >= len(b.claims) {
		b.claims = append(b.claims, Claim{})
	}
	claim := &b.claims[draft.Partition]
	claim.Numbers.To += uint64(draft.Samples)
	draft.Describe(&claim.Extent)
}

// appendClaims fills in the sample numbers and log positions of a written batch's claims, and appends the claims to dst.
func (b *Batch) appendClaims(dst []Claim, source string, next map[int32]uint64, at Position) []Claim {
	for partition, claim := range b.claims {
		if count := claim.Numbers.Len(); count > 0 {
			claim.Source, claim.Partition = source, int32(partition)
			claim.Numbers = sequence.Range{From: next[claim.Partition] - count, To: next[claim.Partition]}
			claim.From, claim.To = at, at+Position(b.Size())
			dst = append(dst, claim)
		}
	}
	return dst
}

// Start is the position before the entry.
func (e *Entry) Start() Position {
	return e.End - Position(entryHeaderSize+len(e.Key)+len(e.Meta)+len(e.Value))
}
