package ingest

import (
	"cmp"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/shot"
)

// BurstSeries is Series for a burst, which reads join to its shot by its evidence. The identity's shot, if it has one,
// is stored as a hint. The samples are neither joined to a shot by their times nor refused for want of one.
func (b *Batch) BurstSeries(id *Identity) (*Series, *deadletter.Refusal) {
	if id.Topic.ShotKeyed() && id.Key == "" {
		id.Key = cmp.Or(id.Shot, shot.UnplacedKey(id.Burst))
	}
	s, refusal := b.Series(id)
	if refusal == nil {
		s.named, s.block.ShotInferred = true, s.block.Shot != ""
	}
	return s, refusal
}
