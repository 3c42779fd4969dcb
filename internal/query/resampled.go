package query

import (
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query/resample"
)

// streamResampled sends out one series as a row for each step.
func (r *Result) streamResampled(pieces *pieceReader, plan *thinPlan) error {
	r.resampler = resample.New(r.Resample, r.layout, len(r.Shots) > 0, r.output.add)
	err := r.merge(pieces, plan, func(b *block.Block) error {
		if b.Schema.Counts && !r.Raw {
			b = b.WithValues()
		}
		return r.resampler.Add(b)
	})
	if err != nil {
		return err
	}
	r.resampler.End()
	return r.passResampled()
}

// passResampled is giveWay for the merge. It first has the rows written that a resampler owes, of which a few samples can make any number.
func (r *Result) passResampled() (err error) {
	for more := r.resampler != nil; more; {
		if more, err = r.resampler.Write(); err == nil && more {
			err = r.giveWay()
		}
		if err != nil {
			return err
		}
	}
	return r.giveWay()
}
