package tiering

import (
	"time"

	"github.com/ingestd/ingestd/internal/kafka/record"
)

// stall watches over a sample whose last parts are not in Kafka. No file can begin after its first part. Mostly
// the rest comes at once, and otherwise when its daemon is back. If that takes long, the daemon sends it all again.
type stall struct {
	// The sample has had no more parts since the first of these times.
	sample        *record.Unfinished
	since, looked time.Time
}

// note takes the sample that a scan to the partition's end has found unfinished, or nil.
func (s *stall) note(sample *record.Unfinished) {
	if sample == nil {
		*s = stall{}
	} else if s.looked = time.Now(); s.sample == nil || s.sample.Latest != sample.Latest {
		s.sample, s.since = sample, s.looked
	}
}

// resting keeps a partition from reading the same parts again in every round, and from making a file of each round's other records.
func (s *stall) resting() bool {
	return time.Since(s.looked) < min(s.looked.Sub(s.since)/2, 30*time.Second)
}

// givenUp returns the sample once it is no longer waited for.
func (s *stall) givenUp() *record.Unfinished {
	if s.looked.Sub(s.since) < record.PartPatience {
		return nil
	}
	return s.sample
}
