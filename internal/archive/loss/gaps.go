package loss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Gap is a loss as the routes show it.
type Gap struct {
	Topic string `json:"topic"`
	What  string `json:"what"`
	// Samples is 0, and From, To and Keys are left out, where they are not known.
	Samples uint64   `json:"samples"`
	From    string   `json:"from,omitempty"`
	To      string   `json:"to,omitempty"`
	Keys    []string `json:"keys,omitempty"`
	// Accepted is nil for a gap that still makes reads fail.
	Accepted *Decision `json:"accepted"`

	loss Loss
}

// Decision says who accepted a gap, when and why.
type Decision struct {
	By   string `json:"by"`
	Time string `json:"time"`
	Why  string `json:"why"`
}

// Refresh has a topic's files listed anew, so that Gaps misses none that has just gone.
func (s *Survey) Refresh(ctx context.Context, topic *topology.Topic) error {
	if machine := topic.Machine(); machine != "" && topic.Tiered() {
		if err := s.Corrections.Of(machine).Refresh(ctx); err != nil {
			return err
		}
	}
	for _, each := range topic.WithFormer() {
		if !each.Tiered() {
			continue
		}
		if away := s.Archive.Snapshot(ctx, each.Name, true).Away; away != nil {
			return away
		}
	}
	return nil
}

// Gaps returns a topic's gaps, under any of its names, as they were last seen.
func (s *Survey) Gaps(topic *topology.Topic) (gaps []Gap) {
	var losses []Loss
	for _, each := range topic.WithFormer() {
		snapshot := cmp.Or(s.Archive.Latest(each.Name), &archive.Snapshot{})
		if topic.IsShots() {
			losses = OfShots(snapshot, s.Timeline(topic.Machine()))
			continue
		}
		retired := s.Corrections.Retired(each.Name)
		for i := range snapshot.Partitions {
			losses = append(losses, InPartition(each.Name, &snapshot.Partitions[i], retired)...)
		}
	}
	inFiles := len(losses)
	if topic.Class == topology.State && !topic.IsShots() {
		inHistory := sequence.Set{}
		for _, l := range losses {
			inHistory.Add(l.Counter, l.Numbers)
		}
		for _, l := range s.OfState(topic.Name) {
			if !inHistory.Contains(l.Counter, l.Numbers) {
				losses = append(losses, l)
			}
		}
	}
	if len(losses) == 0 {
		return nil
	}
	accepted := AcceptedIn(s.Notes)
	for i, l := range losses {
		gap := showGap(topic.Name, l, accepted.Note(&l))
		if gap.Accepted == nil && i < inFiles && topic.Class == topology.Measurement { // a state lacks its updates whatever its history says
			if c := s.Excuse(topic, &l); c != nil {
				gap.Accepted = &Decision{c.By, block.FormatTime(c.At), c.Why + " (correction " + c.ID.String() + ")"}
			}
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

func showGap(topic string, l Loss, acceptance *notes.Note) Gap {
	gap := Gap{Topic: topic, What: l.String(), Samples: l.Samples, Keys: l.Extent.Keys.List, loss: l}
	span := l.Extent.Overall()
	if span.Set && span.First > math.MinInt64 {
		gap.From = block.FormatTime(span.First)
	}
	if span.Set && span.Last < math.MaxInt64 {
		gap.To = block.FormatTime(span.Last)
	}
	if acceptance != nil {
		gap.Accepted = &Decision{acceptance.By, block.FormatTime(acceptance.At), acceptance.Why}
	}
	return gap
}

// Open returns the gaps that nobody has accepted.
func Open(gaps []Gap) []Gap {
	return slices.DeleteFunc(gaps, func(gap Gap) bool { return gap.Accepted != nil })
}

// Accept gives up for good the samples of every open gap of a topic, and returns those gaps.
func (s *Survey) Accept(ctx context.Context, topic *topology.Topic, by, why string) ([]Gap, error) {
	if err := errors.Join(s.AwaitAudit(ctx, topic), s.Refresh(ctx, topic)); err != nil {
		return nil, err
	}
	gaps := Open(s.Gaps(topic))
	if len(gaps) == 0 {
		return nil, nil
	}
	var losses []Loss
	for _, gap := range gaps {
		losses = append(losses, gap.loss)
	}
	note := Acceptance(losses, by, why)
	if err := s.Notes.Add(note); err != nil {
		return nil, err
	}
	for i := range gaps {
		gaps[i] = showGap(topic.Name, gaps[i].loss, &note)
	}
	_ = s.Notes.Exchange(ctx) // the survey tries again, and reports what goes wrong
	return gaps, nil
}

// AwaitAudit waits a while for the audit of a topic that may have just lost samples, so that its gaps are all known.
func (s *Survey) AwaitAudit(ctx context.Context, topic *topology.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for slices.ContainsFunc(topic.WithFormer(), s.Suspect) {
		if !sleep.For(ctx, 20*time.Millisecond) {
			return fmt.Errorf("%s may have lost samples, and the audit that looks for them needs Kafka and the cold store: see `ingestd status`", topic.Name)
		}
	}
	return nil
}

// Suspect reports whether a topic waits for an audit of samples that the spool could not send again.
func (s *Survey) Suspect(topic *topology.Topic) bool {
	book := s.Ledger.Book(topic.Name)
	if _, open := book.Alarms(); !open || !topic.Tiered() {
		return false
	}
	oldest := s.Spool.Log(topic.Name).Oldest()
	return slices.ContainsFunc(book.Entries(), func(entry ledger.Entry) bool {
		remembered := topic.IsShots() && Announced(&entry.Extent, s.Timeline(topic.Machine()))
		return !entry.Tiered && entry.From < max(oldest, 1) && !remembered
	})
}
