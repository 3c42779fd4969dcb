package query

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
)

// placedBursts is the bursts of a topic, joined to the shots. It never changes.
type placedBursts struct {
	placements map[shot.BurstID]shot.Placement
	// triggered tells for each burst whether the arrival of its trigger's row was known.
	triggered map[shot.BurstID]bool

	// rowsOf has the span of each burst's rows, counted from its trigger, and burstRows covers them all.
	rowsOf    map[shot.BurstID]block.Span
	burstRows block.Span

	// They were made from these. The last has the bursts that are in no file.
	timeline *shot.Timeline
	plan     *correction.Plan
	asOf     int64
	versions []int64
	others   []block.BurstExtent
}

// lastPlaced keeps a topic's placements, since making them goes through all of its bursts, and they change only with a shot or a file.
type lastPlaced struct {
	mu     sync.Mutex
	placed *placedBursts
	hold   *memory.Hold
}

// placeBursts joins every known burst to the shots.
func (r *Result) placeBursts(parts []*part) {
	const burstBytes = 320
	wanted := &placedBursts{timeline: r.timeline, plan: r.corrections, asOf: *cmp.Or(r.AsOf, new(int64(math.MaxInt64))), others: slices.Clone(r.learned.bursts)}
	var snapshots []*archive.Snapshot
	for _, p := range parts {
		snapshot := p.snapshot
		if r.Live {
			snapshot = cmp.Or(r.engine.Archive.Latest(p.topic.Name), snapshot)
		}
		snapshots = append(snapshots, snapshot)
		for i := range snapshot.Partitions {
			wanted.versions = append(wanted.versions, snapshot.Partitions[i].Version)
		}
		for _, claim := range p.claims {
			wanted.others = append(wanted.others, claim.Extent.Bursts...)
		}
	}
	type name struct {
		topic string
		usual bool
	}
	found, _ := r.engine.placed.LoadOrStore(name{r.Topic.Name, r.View == correction.View{}}, &lastPlaced{hold: r.budget().Lasting(memory.Index)})
	last := found.(*lastPlaced)
	last.mu.Lock()
	defer last.mu.Unlock()
	if last.placed == nil || !last.placed.isLike(wanted) {
		wanted.join(snapshots)
		last.placed = wanted
		last.hold.Resize(burstBytes * int64(len(wanted.placements)))
	}
	r.placedBursts = last.placed
}

func (p *placedBursts) isLike(other *placedBursts) bool {
	sameEvidence := func(a, b block.BurstExtent) bool { return a.Feed == b.Feed && a.Burst == b.Burst && a.Shot == b.Shot }
	return p.timeline == other.timeline && p.plan == other.plan && p.asOf == other.asOf &&
		slices.Equal(p.versions, other.versions) && slices.EqualFunc(p.others, other.others, sameEvidence)
}

func (p *placedBursts) join(snapshots []*archive.Snapshot) {
	var bursts []block.BurstExtent
	for _, snapshot := range snapshots {
		bursts = append(bursts, snapshot.Bursts()...)
	}
	bursts = append(bursts, p.others...)
	p.triggered, p.rowsOf = map[shot.BurstID]bool{}, map[shot.BurstID]block.Span{}
	var counted, others []block.BurstExtent
	for _, burst := range bursts {
		id, rows := shot.IDOf(&burst), burst.Rows
		rows.Cover(p.rowsOf[id])
		p.triggered[id], p.rowsOf[id] = p.triggered[id] || burst.TriggerArrival != 0, rows
		p.burstRows.Cover(rows)
		if cameLater := burst.Arrival > p.asOf && burst.Shot == ""; cameLater || p.plan.Settles(id) {
			others = append(others, burst)
		} else {
			counted = append(counted, burst)
		}
	}
	p.placements = p.timeline.Join(counted)
	for _, burst := range others {
		p.placements[shot.IDOf(&burst)] = shot.Placement{Trigger: burst.Anchor}
	}
}

// LoneBursts returns the bursts that a query selects, if it selects by time alone, and each of them is whole and of no shot.
func (r *Result) LoneBursts() (ids []shot.BurstID) {
	if len(r.Shots)+len(r.Keys)+len(r.Labels) > 0 || r.To == nil {
		return nil
	}
	for id, placement := range r.placements {
		span := r.rowsOf[id].Moved(placement.Trigger)
		if selected := span.Within(r.windows.list[0].bounds); selected == span && placement.Shot == "" {
			ids = append(ids, id)
		} else if selected.Set {
			return nil
		}
	}
	return ids
}

// isNewEvidence reports whether a series has evidence of its burst that the placements lacked, and saves it for the next
// attempt.
func (r *Result) isNewEvidence(series *block.Series) bool {
	burst, anchored := block.BurstOf(series)
	if !anchored || !r.isUnplaced(burst) {
		return false
	}
	r.newBursts[shot.IDOf(&burst)] = burst.TriggerArrival != 0
	r.learned.bursts = append(r.learned.bursts, burst)
	return true
}

// isUnplaced reports whether the placements were made without a burst, or without the arrival of its trigger's row.
func (r *Result) isUnplaced(burst block.BurstExtent) bool {
	triggered, known := r.newBursts[shot.IDOf(&burst)]
	if !known {
		triggered, known = r.triggered[shot.IDOf(&burst)]
	}
	return !known || !triggered && burst.TriggerArrival != 0
}
