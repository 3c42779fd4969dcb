package query

import (
	"fmt"

	"github.com/ingestd/ingestd/internal/query/resample"
	"github.com/ingestd/ingestd/internal/topology"
)

// A large sample is in memory whole while it is read: once as it is stored, and once decoded.
const copiesOfSample = 2

// turnSize is the memory that the read works in.
func (r *Result) turnSize() int64 {
	size := max(r.learned.largestSample, int64(r.Topic.FixedArrays()))
	if size <= topology.OrdinarySampleBytes {
		return r.budget().Step()
	}
	return r.budget().Step() + copiesOfSample*size
}

// needRoom makes the turn large enough for a sample. If it has to wait for that, the query starts again.
func (r *Result) needRoom(sample int64) error {
	const covered = 4 << 20 // by a usual turn
	if sample <= covered || r.turnSize() >= r.budget().Step()+copiesOfSample*sample {
		return nil
	}
	r.learned.largestSample = max(sample, r.learned.largestSample*3/2) // or samples that grow would each cause an attempt
	if r.turn.working == nil || r.turn.working.Borrow(r.turnSize()) {
		return nil
	}
	return errAgain
}

// fitWidened makes room for large arrays that a correction or resampling turns into float64.
func (r *Result) fitWidened() error {
	if r.Resample.Step == 0 && len(r.scaled) == 0 {
		return nil
	}
	widened := int64(r.layout.FixedArrays())
	if widened == 0 {
		widened = r.learned.largestSample * int64(topology.Float64.Size())
	}
	var kept int64 // between the read's turns
	if r.Resample.Method == resample.Linear && widened > topology.OrdinarySampleBytes {
		kept = widened * resample.SamplesKept
	}
	if r.Resample.Step != 0 {
		widened *= 2 // for the sums and their counts
	}
	if widened > 2*int64(r.budget().LargestSample()) || restingBytes+kept > r.budget().LargestClaim() {
		return fmt.Errorf("%w: as float64, which a gain or resampling makes it, one sample of %s is too large for limits.memory: "+
			"read it --as-recorded and without --resample, or raise that limit", ErrInvalid, r.Topic.Name)
	}
	if err := r.needRoom(max(widened, kept/copiesOfSample)); err != nil { // what is kept is copied as it grows
		return err
	}
	return r.pin(kept)
}
