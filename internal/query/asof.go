package query

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// pastShots keeps the timeline that a machine was last read as of, since an analysis makes many reads as of one time.
type pastShots struct {
	mu        sync.Mutex
	now, then *shot.Timeline
	asOf      int64
	hold      *memory.Hold
}

// rewindShots gives the result the shots as they were known at its AsOf.
func (r *Result) rewindShots(ctx context.Context) error {
	const amendedBytes = 600
	found, _ := r.engine.past.LoadOrStore(r.Topic.Machine(), &pastShots{hold: r.budget().Lasting(memory.Index)})
	past := found.(*pastShots)
	if then := past.of(r.timeline, *r.AsOf); then != nil {
		r.timeline = then
		return nil
	}
	amended := r.timeline.AmendedAfter(*r.AsOf)
	if len(amended) == 0 {
		return nil
	}
	history, lacks, err := r.engine.shotHistory(ctx, r.Topic.Machine(), amended, *r.AsOf)
	if err != nil {
		return err
	}
	now := r.timeline
	r.timeline = now.AsOf(*r.AsOf, history)
	for _, lack := range lacks {
		lack.Text, lack.Extent = "the shots as they were then are not all known: "+lack.Text, block.Everything()
		r.suspects.lacks = append(r.suspects.lacks, lack)
	}
	if len(lacks) == 0 {
		past.mu.Lock()
		defer past.mu.Unlock()
		past.now, past.then, past.asOf = now, r.timeline, *r.AsOf
		past.hold.Resize(amendedBytes * int64(len(amended)))
	}
	return nil
}

func (p *pastShots) of(now *shot.Timeline, asOf int64) *shot.Timeline {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.now != now || p.asOf != asOf {
		return nil
	}
	return p.then
}

// ShotsAsOf returns a machine's shots with the moments that they had at a time.
func (e *Engine) ShotsAsOf(ctx context.Context, shots *topology.Topic, at int64) (*shot.Timeline, error) {
	r := e.newResult(ctx, Query{Topic: shots, View: correction.View{AsOf: &at}}, &learned{})
	defer r.Close()
	r.timeline = e.Timeline(shots.Machine())
	if err := r.rewindShots(ctx); err != nil {
		return nil, err
	} else if len(r.suspects.lacks) > 0 {
		return nil, &loss.IncompleteError{Topic: shots.Name, Lacks: r.suspects.lacks}
	}
	return r.timeline, nil
}

// explainLaterShots tells of the query's shots that are announced now, and were not yet at the time that it is as of.
func (r *Result) explainLaterShots(unresolved error) error {
	now := r.engine.Timeline(r.Topic.Machine())
	for _, id := range r.Shots {
		_, _, known := now.Find(id)
		if _, _, knownThen := r.timeline.Find(id); !known || knownThen {
			continue
		}
		text := fmt.Sprintf("shot %s had not been announced by %s, so it has no times as of then", id, block.FormatTime(*r.AsOf))
		if errors.Is(unresolved, ErrNotFound) {
			return fmt.Errorf("%w: %s", ErrNotFound, text)
		}
		r.warn(text)
	}
	return unresolved
}

// shotHistory returns the announcements of some shots up to a time, shot by shot and in order.
func (e *Engine) shotHistory(ctx context.Context, machine string, ids []string, until int64) (history []shot.Shot, lacks []loss.Lack, err error) {
	const mostAsked = 256 // beyond which it is quicker to pass over the others
	q := Query{Topic: topology.ShotsTopic(machine), AllowPartial: true}
	if q.To = new(block.Later(until, 1)); len(ids) <= mostAsked {
		q.Keys = ids
	}
	r, err := e.Plan(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	err = r.EachBlock(func(b *block.Block) error {
		history = append(history, shot.FromHistory(b)...)
		return nil
	})
	return history, r.Lacks, err
}
