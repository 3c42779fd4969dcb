package tiering

import (
	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// burstPlacer gives bursts the shots and the times that are known when they are tiered, for
// those who read the files with other tools. Each block keeps its evidence, so reads can still join it anew.
type burstPlacer struct {
	timeline *shot.Timeline
	// evidence returns the bursts that are known from the cold store and the ledger.
	evidence func() []block.BurstExtent

	known      []block.BurstExtent
	placements map[shot.BurstID]shot.Placement
}

func (t *Tierer) newBurstPlacer(topic *topology.Topic, snapshot *archive.Snapshot) *burstPlacer {
	return &burstPlacer{timeline: t.Timeline(topic.Machine()), evidence: func() []block.BurstExtent {
		bursts := snapshot.Bursts()
		for _, entry := range t.Ledger.Book(topic.Name).Entries() {
			bursts = append(bursts, entry.Extent.Bursts...)
		}
		return bursts
	}}
}

func (p *burstPlacer) place(b *block.Block) {
	burst, _ := block.BurstOf(&b.Series)
	if p.placements == nil {
		p.known = p.evidence()
	}
	if _, placed := p.placements[shot.IDOf(&burst)]; !placed {
		p.known = append(p.known, burst)
		p.placements = p.timeline.Join(p.known)
	}
	placement := p.placements[shot.IDOf(&burst)]
	b.Shift(placement.Apply(b.Schema, &b.Series))
	b.ShotInferred = b.Shot != "" || b.Schema.ShotKeyed()
}
