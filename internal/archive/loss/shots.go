package loss

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
)

// OfShots returns the announcements that a snapshot of a shots topic has lost, and that a timeline does not have either.
// A daemon announces again the lost shots that it remembers, so most gaps of such a topic lose nothing.
func OfShots(snapshot *archive.Snapshot, timeline *shot.Timeline) (losses []Loss) {
	for i := range snapshot.Partitions {
		partition := snapshot.Partitions[i]
		for _, absence := range partition.Absent {
			if !absence.Indexed { // the guess goes by the files around it, which tell nothing of its shots
				absence.Extent = block.Everything()
			}
			losses = append(losses, OfAbsence(snapshot.Topic, partition.Index, &absence))
		}
		for _, gap := range partition.Progress.Gaps {
			if gap.Extent != nil { // compaction leaves estimated gaps, and keeps each shot's last record, which has all its moments
				losses = append(losses, OfGap(snapshot.Topic, partition.Index, &gap))
			}
		}
	}
	return slices.DeleteFunc(losses, func(l Loss) bool { return Announced(&l.Extent, timeline) })
}

// Announced reports whether a timeline has the announcements of an extent, or later ones of the same shots.
func Announced(extent *block.Extent, timeline *shot.Timeline) bool {
	latest := int64(math.MinInt64)
	for _, id := range extent.Keys.List {
		known, _, _ := timeline.Find(id)
		own := int64(math.MinInt64)
		for _, moment := range []*shot.Moment{known.Start, known.Trigger, known.End} {
			if moment != nil {
				own = max(own, moment.Announced)
			}
		}
		if own < extent.Times.First {
			return false
		}
		latest = max(latest, own)
	}
	return !extent.Keys.Many && latest >= extent.Times.Last
}

// ShotsLack returns a loss of announcements as the reason that reads of the machine's other topics fail. It reaches the
// shots that they were for, and the times from a while before the first announcement until the next shot that is known.
func (l *Loss) ShotsLack(timeline *shot.Timeline) Lack {
	lack := Lack{Cause: Lost, Extent: block.Everything(), Text: "some shots may be unknown or have other moments, because of a gap in " + l.Topic + ": " +
		l.String() + "; announce them again, or run `ingestd gaps accept " + l.Topic + "`"}
	if l.Extent.Keys.Many {
		return lack
	}
	span := block.SpanOf(l.Extent.Times.First-int64(shot.LatestUpload), math.MaxInt64)
	for known := range timeline.Backward("") {
		_, window, _ := timeline.Find(known.ID)
		if l.Extent.Keys.Has(known.ID) && window.Shot != "" {
			span.First = min(span.First, window.From)
		} else if window.From > l.Extent.Times.Last {
			span.Last = window.From - 1
		}
	}
	lack.Extent = block.Anywhere(span.First, span.Last)
	lack.Extent.Shots = l.Extent.Keys
	return lack
}
