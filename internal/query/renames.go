package query

import (
	"context"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// openUnlisted opens a part for each former name that the topic's aliases leave out. No sample is read from those. A reader
// without a config has none, since it takes every former name from the archive's notes.
func (r *Result) openUnlisted(ctx context.Context) (parts []*part) {
	if r.Live || r.engine.Running == nil {
		return nil
	}
	for _, name := range r.engine.Notes.Renames().Unlisted(r.engine.Topology(), r.Topic) {
		parts = append(parts, r.openPart(ctx, topology.Undeclared(name)))
	}
	return parts
}

// suspectNames lists the samples that a rename has put out of reach, or has parted from their shots.
func (r *Result) suspectNames(listed, unlisted []*part) {
	suspectAll := func(p *part, text string) {
		for _, extent := range loss.Extents(p.snapshot, p.claims) {
			r.suspects.lacks = append(r.suspects.lacks, loss.Lack{Cause: loss.Ambiguous, Text: text, Extent: extent})
		}
	}
	for _, p := range unlisted {
		if p.snapshot.Away != nil && !p.snapshot.Remembered {
			r.suspects.pending(block.Everything(), "older samples may be under the former name %s, and %v", p.topic.Name, p.snapshot.Away)
		}
		suspectAll(p, loss.Unlisted(r.Topic, p.topic.Name))
	}
	for _, p := range listed {
		if !r.Live && p.topic.Machine() != r.Topic.Machine() {
			suspectAll(p, loss.OtherMachine(r.Topic, p.topic))
		}
	}
}
