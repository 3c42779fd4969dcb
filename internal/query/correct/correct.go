// Package correct checks corrections against the samples, and records them: changes, undos, new versions and retirements.
package correct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// ErrRefused marks a correction that makes no sense. Nothing of it was recorded.
var ErrRefused = errors.New("refused")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// Corrector is safe for concurrent use.
type Corrector struct {
	Queries *query.Engine
	Spool   *spool.Spool
	// Flush tiers all that has been acknowledged of a topic.
	Flush func(context.Context, *topology.Topic) error
}

// Reason is who asks for something, and why. With DryRun, it is only checked.
type Reason struct {
	By     string `json:"-"`
	Why    string `json:"why"`
	DryRun bool   `json:"dry_run,omitempty"`
}

func (r *Reason) check() error {
	const longest = 4 << 10
	if strings.TrimSpace(r.Why) == "" && !r.DryRun || len(r.Why) > longest {
		return refuse("say why, in at most %d bytes: the reason is kept with the correction", longest)
	}
	return nil
}

// Outcome is a correction with what it touched when it was made.
type Outcome struct {
	correction.Listed
	SeriesCount int   `json:"series_count"`
	Samples     int64 `json:"samples"`
	// Series has the first few.
	Series   []Touched `json:"series,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Touched is what a correction selects of one series.
type Touched struct {
	Key    string            `json:"key"`
	Labels map[string]string `json:"labels"`
	First  string            `json:"first"`
	Last   string            `json:"last"`
	Count  int64             `json:"count"`
}

// record adds the correction that prepare returns to a topic's book, unless the reason is only a dry run.
func (c *Corrector) record(ctx context.Context, machine string, reason Reason, prepare func() (*correction.Correction, error)) (*correction.Correction, error) {
	var tried *correction.Correction
	if err := reason.check(); err != nil {
		return nil, err
	}
	made, err := c.Queries.Corrections.Of(machine).Record(ctx, func() (_ *correction.Correction, err error) {
		if tried, err = prepare(); tried == nil || err != nil {
			return nil, err
		} else if tried.ID != 0 { // it was recorded before
			return nil, nil
		} else if tried.By, tried.Why = reason.By, reason.Why; reason.DryRun {
			return nil, nil
		}
		return tried, nil
	})
	if err != nil {
		return nil, err
	}
	return cmp.Or(made, tried), nil
}

// Correct records a change to the samples that a query selects.
func (c *Corrector) Correct(ctx context.Context, q query.Query, request Request) (*Outcome, error) {
	change, err := request.change(&q)
	if err != nil {
		return nil, err
	}
	if change.ToShot != "" {
		change.ToShot = cmp.Or(query.KnownID(change.ToShot, c.Queries.Timeline(q.Topic.Machine())), change.ToShot)
	}
	var outcome *Outcome
	var gaps []loss.Loss
	made, err := c.record(ctx, q.Topic.Machine(), request.Reason, func() (*correction.Correction, error) {
		made := &correction.Correction{Topic: q.Topic.Name, Change: change}
		outcome, gaps, err = c.try(ctx, q, made)
		return made, err
	})
	if err != nil {
		return nil, err
	}
	outcome.Listed = made.Listed()
	for _, gap := range gaps {
		if request.DryRun {
			outcome.Warnings = append(outcome.Warnings, "the selection reaches into a gap, and would accept the loss of what it selects there: "+gap.String())
		} else if c.Queries.Excuse(q.Topic, &gap) == nil {
			outcome.Warnings = append(outcome.Warnings, "only a part of a gap is marked as bad, so reads that need the rest of it still fail: "+gap.String())
		}
	}
	return outcome, nil
}

// try gives a correction its selection, and counts what that has now. For samples that are marked as bad, it also returns the gaps among them.
func (c *Corrector) try(ctx context.Context, q query.Query, made *correction.Correction) (outcome *Outcome, gaps []loss.Loss, err error) {
	const mostListed = 200
	q.AllowPartial = true // what is out of reach now is corrected once it is back
	result, err := c.Queries.Count(ctx, q, false)
	if err != nil {
		return nil, nil, err
	}
	defer result.Close()
	outcome, made.Selection = &Outcome{}, result.Selected()
	for t, err := range result.Tallies() {
		if err != nil {
			return nil, nil, err
		} else if shift := float64(made.Change.Shift); max(math.Abs(float64(t.First)+shift), math.Abs(float64(t.Last)+shift)) > 9.2e18 {
			return nil, nil, refuse("the shift would move samples outside the years 1678 to 2261, which 64-bit nanoseconds span")
		} else if outcome.SeriesCount, outcome.Samples = outcome.SeriesCount+1, outcome.Samples+t.Count; outcome.SeriesCount <= mostListed {
			outcome.Series = append(outcome.Series, Touched{t.Key, t.Labels, block.FormatTime(t.First), block.FormatTime(t.Last), t.Count})
		}
	}
	if made.Change.Bad || made.Change.ToShot != "" {
		made.Selection.Bursts = result.LoneBursts()
	}
	if made.Change.Bad {
		gaps = result.Lost
	}
	for _, lack := range result.Lacks {
		if len(gaps) == 0 || lack.Cause != loss.Lost {
			outcome.Warnings = append(outcome.Warnings, lack.Text)
		}
	}
	if id := made.Change.ToShot; id != "" {
		if _, _, known := c.Queries.Timeline(q.Topic.Machine()).Find(id); !known {
			outcome.Warnings = append(outcome.Warnings, fmt.Sprintf("the shot %.256q has not been announced, so its samples have no t", id))
		}
	}
	switch {
	case outcome.Samples > 0 || len(gaps) > 0:
		return outcome, gaps, nil
	case len(outcome.Warnings) > 0 && len(result.Lacks) > 0:
		return nil, nil, refuse("it selects no sample that can be read now: %s", outcome.Warnings[0])
	}
	return nil, nil, refuse("it selects no sample of %s (%s): `ingestd keys` shows what a selection has", q.Topic.Name, &made.Selection)
}

// Undo takes a correction back. May says why the caller must not touch a topic, or returns nil.
func (c *Corrector) Undo(ctx context.Context, machine string, id correction.ID, reason Reason, may func(topic string) error) (*Outcome, error) {
	log := &c.Queries.Corrections.Of(machine).Log
	made, err := c.record(ctx, machine, reason, func() (*correction.Correction, error) {
		all := log.All()
		if int(id) > len(all) {
			return nil, fmt.Errorf("%w: %s has no correction %s: see `ingestd corrections %[2]s`", query.ErrNotFound, machine, id)
		}
		switch undone, err := all[id-1], may(all[id-1].Topic); {
		case err != nil:
			return nil, err
		case log.UndoneBy(id) != 0:
			return nil, refuse("%s has already been undone, by %s", id, log.UndoneBy(id))
		case undone.Change.Undo != 0:
			return nil, refuse("%s is itself the undoing of %s: to have that again, make it anew", id, undone.Change.Undo)
		case undone.Change.Retire != nil:
			return nil, refuse("%s deleted files, which only a backup can bring back", id)
		default:
			return &correction.Correction{Topic: undone.Topic, Change: correction.Change{Undo: id}}, nil
		}
	})
	if err != nil {
		return nil, err
	}
	return &Outcome{Listed: made.Listed()}, nil
}
