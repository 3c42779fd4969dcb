package query

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Shots returns a machine's timeline, and each reason that it may lack announcements.
func (e *Engine) Shots(ctx context.Context, machine string) (timeline *shot.Timeline, lacks []loss.Lack) {
	err := e.RefreshShots(ctx, machine)
	timeline = e.Timeline(machine)
	if err != nil {
		lacks = append(lacks, unreadShots(err, timeline))
	}
	return timeline, append(lacks, e.lostShots(topology.ShotsName(machine), timeline)...)
}

// unreadShots is the lack of a daemon that cannot read the archive's shots.
func unreadShots(cause error, timeline *shot.Timeline) loss.Lack {
	if !errors.Is(cause, archive.ErrAway) { // a damaged file could have any shot or amendment
		return loss.Lack{Cause: loss.Unreadable, Text: cause.Error(), Extent: block.Everything()}
	}
	// Kafka has the later shots, so the archive's can only claim samples before the first one that is known.
	lack := loss.Lack{Text: cause.Error(), Extent: block.Anywhere(math.MinInt64, math.MaxInt64)}
	if first := timeline.First(); first.Zero() != nil {
		lack.Extent.Times.Last = first.Place() - 1
	}
	return lack
}

// lostShots returns a lack for each gap of a shots topic that is open, or that an audit is about to record.
func (e *Engine) lostShots(topic string, timeline *shot.Timeline) (lacks []loss.Lack) {
	var losses []loss.Loss
	if e.Running != nil { // the ledger first, since a claim leaves it only once the snapshot has its gap
		for _, claim := range e.Ledger.Book(topic).Entries() {
			if !claim.Tiered && claim.To == 0 && !loss.Announced(&claim.Extent, timeline) {
				partition, gap := loss.GapOf(&claim.Claim, 1)
				losses = append(losses, loss.OfGap(topic, partition, &gap))
			}
		}
	}
	losses = append(losses, loss.OfShots(cmp.Or(e.Archive.Latest(topic), &archive.Snapshot{}), timeline)...)
	if len(losses) == 0 {
		return nil
	}
	accepted := loss.AcceptedIn(e.Notes)
	for _, lost := range losses {
		if accepted.Note(&lost) == nil {
			lacks = append(lacks, lost.ShotsLack(timeline))
		}
	}
	return lacks
}

// suspectShots notes the lacks of the timeline. Any of them may be the reason that a shot is unknown, or may add a shot to a range.
func (r *Result) suspectShots(lacks []loss.Lack) {
	unknown := slices.ContainsFunc(r.windows.list, func(w *window) bool { return w.shot != "" && !w.announced })
	expanded := slices.ContainsFunc(r.Shots, func(asked string) bool { return r.windows.byShot[asked] == nil })
	for _, lack := range lacks {
		if unknown || expanded && lack.Cause != loss.Pending || r.Topic.IsShots() {
			lack.Extent = block.Everything()
		}
		r.suspects.lacks = append(r.suspects.lacks, lack)
	}
}
