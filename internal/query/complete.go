package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// suspects lists the samples of a topic that are out of reach or in doubt. Only those that touch the result make it
// incomplete.
type suspects struct {
	lacks  []loss.Lack
	losses []loss.Loss
	// doubtful has the bursts that could belong to more than one shot, each with an extent of its own.
	doubtful    map[shot.BurstID]*block.Extent
	accepted    *loss.Accepted
	retirements []*correction.Correction
	// excused is set if the result lacks samples that were retired, or whose loss a correction accepts.
	excused bool
}

func (s *suspects) pending(extent block.Extent, format string, args ...any) {
	s.lacks = append(s.lacks, loss.Lack{Cause: loss.Pending, Text: fmt.Sprintf(format, args...), Extent: extent})
}

// noteDoubts keeps the bursts of an extent that have no certain shot.
func (s *suspects) noteDoubts(extent *block.Extent, placements map[shot.BurstID]shot.Placement) {
	for _, burst := range extent.Bursts {
		id := shot.IDOf(&burst)
		if placements[id].Doubt == "" {
			continue
		}
		if s.doubtful == nil {
			s.doubtful = map[shot.BurstID]*block.Extent{}
		}
		alone := block.Extent{Keys: extent.Keys, Bursts: []block.BurstExtent{burst}}
		s.doubtful[id] = new(alone.Union(*cmp.Or(s.doubtful[id], &block.Extent{})))
	}
}

// hideKeys reports whether every key that the read did not come across may be among the samples that it could not look at.
func (s *suspects) hideKeys(keys *keyChoice) bool {
	var extents []block.Extent
	for _, lack := range s.lacks {
		extents = append(extents, lack.Extent)
	}
	for _, lost := range s.losses {
		extents = append(extents, lost.Extent)
	}
	for _, extent := range extents {
		if extent.Keys.Many {
			return true
		}
		for _, key := range extent.Keys.List {
			keys.note(key)
		}
	}
	return !slices.Contains(keys.found, false)
}

// suspect lists the samples of a part that the read could not get. It runs after the files and Kafka have been read.
func (r *Result) suspect(p *part) {
	if r.Live {
		return
	}
	for i := range p.snapshot.Partitions {
		r.suspects.losses = append(r.suspects.losses, loss.OfAbsences(p.topic.Name, &p.snapshot.Partitions[i], r.retired)...)
	}
	if r.engine.Running == nil {
		r.suspectGaps(p, p.progress, nil)
		return
	}
	r.suspects.lacks = append(r.suspects.lacks, r.engine.Elsewhere(p.topic.Name)...)
	if p.kafkaAway != nil {
		r.suspectKafka(p)
	}
	recorded := p.progress
	if p.snapshot.Away != nil {
		r.suspectStore(p)
		recorded = p.recordedWhileAway()
	}
	r.suspectGaps(p, recorded, r.suspectClaims(p, recorded))
}

// suspectEnds is for an archive that is read alone, and that may be a copy which was broken off. A daemon looks when it first starts.
func (r *Result) suspectEnds(ctx context.Context, topic *topology.Topic) error {
	if r.engine.Running != nil {
		return nil
	}
	missing, err := r.engine.Archive.MissingEnds(ctx, topic.Name)
	for _, claim := range missing {
		if !claim.Tiered { // the others are of the current state
			_, gap := loss.GapOf(&claim.Claim, int(claim.Partition)+1)
			r.suspects.losses = append(r.suspects.losses, loss.OfGap(topic.Name, claim.Partition, &gap))
		}
	}
	return err
}

// recordedWhileAway returns the cold store's remembered progress, plus the sample numbers found in Kafka. A scan that did
// not start where the files end mistakes the files' samples for gaps, so only the gaps beyond the files count.
func (p *part) recordedWhileAway() map[int32]coldfile.Progress {
	recorded := p.snapshot.Progress()
	for index, scanned := range p.progress {
		each := recorded[index]
		each.Seen = each.Seen.Clone()
		each.Seen.Include(scanned.Seen)
		for _, gap := range scanned.Gaps {
			if gap.Source != "" && p.snapshot.Remembered && !slices.Contains(each.Gaps, gap) {
				each.AddGap(gap)
			}
		}
		each.TidyGaps()
		recorded[index] = each
	}
	return recorded
}

// suspectKafka notes a lack if Kafka is away and may hold untiered records of other daemons. This daemon's claims describe
// only its own records.
func (r *Result) suspectKafka(p *part) {
	offsets := r.engine.Ledger.Book(p.topic.Name).Offsets()
	unknown := len(offsets) < p.topic.Partitions && p.topic == r.Topic // one may have been away whenever this daemon looked
	for index, seen := range offsets {
		from := seen.Start
		if tiered := p.snapshot.Partition(index).Progress; tiered.TopicID == seen.TopicID {
			from = tiered.Next
		}
		unknown = unknown || !seen.Own(seen.TopicID, from, seen.End)
	}
	if unknown {
		r.suspects.pending(block.Everything(), "Kafka may hold samples that are not yet in Parquet, and it cannot be read: %v", p.kafkaAway)
	}
}

// suspectStore notes the lacks caused by a cold store that is away. The index still tells what each file holds, and Kafka
// may have supplied the same samples.
func (r *Result) suspectStore(p *part) {
	unknown := !p.snapshot.Remembered
	offsets := r.engine.Ledger.Book(p.topic.Name).Offsets()
	for _, partition := range p.partitions { // records that Kafka has dropped may be in files that the index never saw
		from := int64(0)
		if tiered := p.snapshot.Partition(partition.Index).Progress; tiered.TopicID == partition.TopicID() {
			from = tiered.Next
		}
		unknown = unknown || !offsets[partition.Index].Own(partition.TopicID(), from, partition.Start)
	}
	if unknown {
		r.suspects.pending(block.Everything(), "older samples may be in Parquet, and %v", p.snapshot.Away)
		return
	}
	if !r.needsFiles(p) {
		return
	}
	const mostApart = 1000
	var extents []block.Extent
	rescanned := p.kafkaAway == nil
	for i := range p.snapshot.Partitions {
		partition := &p.snapshot.Partitions[i]
		for claim := range archive.Claims(partition) {
			if rescanned && p.progress[partition.Index].Seen.Contains(claim.Source, claim.Numbers) || !r.Previous && !r.touches(&claim.Extent) {
				continue
			} else if len(extents) == mostApart {
				extents[mostApart-1] = extents[mostApart-1].Union(claim.Extent)
			} else {
				extents = append(extents, claim.Extent)
			}
		}
	}
	for _, extent := range extents {
		r.suspects.pending(extent, "some samples are only in Parquet, and %v", p.snapshot.Away)
	}
}

// suspectClaims lists the acknowledged samples that neither tier gave, and returns their numbers by partition.
func (r *Result) suspectClaims(p *part, progress map[int32]coldfile.Progress) map[int32]sequence.Set {
	log, book := r.engine.Spool.Log(p.topic.Name), r.engine.Ledger.Book(p.topic.Name)
	numbers, lost := map[int32]sequence.Set{}, false
	_, auditing := book.Alarms()
	for _, claim := range loss.AccountedFor(progress).Outstanding(p.claims) {
		index, gap := loss.GapOf(&claim.Claim, cmp.Or(len(p.partitions), p.topic.Partitions))
		if numbers[index] == nil {
			numbers[index] = sequence.Set{}
		}
		numbers[index].Add(gap.Source, gap.Numbers)
		switch {
		case p.kafkaAway != nil:
			r.suspects.pending(claim.Extent, "accepted samples are not yet in Parquet, and Kafka cannot be read: %v", p.kafkaAway)
		case int(index) < len(p.partitions) && p.partitions[index].Away != nil:
			r.suspects.pending(claim.Extent, "accepted samples are not yet in Parquet, and a part of Kafka cannot be read: %v", p.partitions[index].Away)
		case claim.To > log.Oldest():
			r.suspects.pending(claim.Extent, "accepted samples still wait in the spool for Kafka: see `ingestd status`")
		case p.snapshot.Away != nil:
			r.suspects.pending(claim.Extent, "accepted samples are not in Kafka, and %v", p.snapshot.Away)
		case auditing && claim.To == 0 && log.Oldest() < log.Written(): // an adopted claim does not say where in the spool it lies
			r.suspects.pending(claim.Extent, "accepted samples are not in Kafka or the cold store, and an audit is looking for them in the spool")
		default:
			r.suspects.losses, lost = append(r.suspects.losses, loss.OfGap(p.topic.Name, index, &gap)), true
		}
	}
	if lost && !auditing {
		book.Alarm()
	}
	return numbers
}

// suspectGaps lists the gaps of each partition. It skips an estimated gap if the claims describe its samples exactly.
func (r *Result) suspectGaps(p *part, progress map[int32]coldfile.Progress, claimed map[int32]sequence.Set) {
	var offsets map[int32]ledger.Offsets
	if r.engine.Running != nil {
		offsets = r.engine.Ledger.Book(p.topic.Name).Offsets()
	}
	for _, index := range slices.Sorted(maps.Keys(progress)) {
		known := claimed[index].Clone()
		known.Include(progress[index].Seen)
		for _, gap := range progress[index].Gaps {
			described := gap.Extent == nil && gap.Source != "" && known.Contains(gap.Source, gap.Numbers) ||
				gap.TopicID != "" && offsets[index].Own(gap.TopicID, int64(gap.Offsets.From), int64(gap.Offsets.To))
			if !described {
				r.suspects.losses = append(r.suspects.losses, loss.OfGap(p.topic.Name, index, &gap))
			}
		}
	}
}

// judge finds the suspects that touch the result, and fails the query for them unless it allows a partial result.
func (r *Result) judge() error {
	for _, lack := range r.suspects.lacks {
		if r.matters(&lack.Extent) {
			r.lack(lack)
		}
	}
	for _, lost := range r.suspects.losses {
		switch {
		case !r.matters(&lost.Extent), r.Topic.IsShots(): // lostShots has judged those of shots
		case r.excuses(&lost):
		case r.unaccepted(lost):
			r.Lost = append(r.Lost, lost)
			r.lack(lost.Lack())
		default:
			r.Accepted = append(r.Accepted, lost)
			r.warn("a gap that has been accepted: " + lost.String())
		}
	}
	r.judgeBursts()
	r.judgeRetired()
	if len(r.Lacks) > 0 && !r.AllowPartial {
		return &loss.IncompleteError{Topic: r.Topic.Name, Lacks: r.Lacks}
	}
	return nil
}

// matters reports whether the result could have samples that lie in an extent.
func (r *Result) matters(extent *block.Extent) bool {
	return r.touches(extent) || r.mayHavePrevious(extent)
}

// judgeBursts accepts a burst of uncertain shot only if the result has all its rows, wherever it may be placed. Those rows
// then name no shot.
func (r *Result) judgeBursts() {
	byArrival := func(a, b shot.BurstID) int {
		return cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Feed, b.Feed))
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.suspects.doubtful), byArrival) {
		extent, doubt := r.suspects.doubtful[id], r.placements[id].Doubt
		switch {
		case !r.touches(extent):
		case r.Live || len(r.Shots) == 0 && r.hasWholeBurst(&extent.Bursts[0]):
			r.warn(doubt)
		default:
			r.lack(loss.Lack{Cause: loss.Ambiguous, Text: doubt, Extent: *extent})
		}
	}
}

// lack adds a reason that the result is not whole. Reasons with the same text share one lack.
func (r *Result) lack(lack loss.Lack) {
	if at := slices.IndexFunc(r.Lacks, func(known loss.Lack) bool { return known.Text == lack.Text }); at >= 0 {
		r.Lacks[at].Extent = r.Lacks[at].Extent.Union(lack.Extent)
		return
	}
	r.Lacks = append(r.Lacks, lack)
	r.warn(lack.Text)
}

func (r *Result) unaccepted(lost loss.Loss) bool {
	if r.suspects.accepted == nil {
		r.suspects.accepted = loss.AcceptedIn(r.engine.Notes)
	}
	return r.suspects.accepted.Note(&lost) == nil
}

func (r *Result) warn(warning string) {
	const mostWarnings = 20
	if len(r.Warnings) < mostWarnings && !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(r.Warnings, warning)
	}
}
