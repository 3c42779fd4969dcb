package lineage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// The states of a proposal.
const (
	Open       = "open"
	Granted    = "granted"
	Refused    = "refused"
	Expired    = "expired"
	CarriedOut = "carried_out"
)

// States lists them.
var States = []string{Open, Granted, Refused, Expired, CarriedOut}

// Outcomes lists what an actuator can report of a command.
var Outcomes = []string{CarriedOut, "rejected", "failed"}

// fate is what the audit records say of one proposal.
type fate struct {
	declined bool
	// sent has the commands that were or may have been issued for it, each with its latest outcome, or "".
	sent map[chain.Ref]string
}

func (f *fate) add(d *chain.Decision) {
	switch {
	case d.Kind == chain.Declined:
		f.declined = true
	case d.Command == nil:
	case d.Kind == chain.NotSent:
		delete(f.sent, *d.Command)
	case f.sent == nil:
		f.sent = map[chain.Ref]string{}
		fallthrough
	default:
		f.sent[*d.Command] = cmp.Or(d.Outcome, f.sent[*d.Command])
	}
}

// entry gives a proposal the worst outcome of its commands. One without a report is worse than one that was carried out.
func (f *fate) entry(p *Proposal) *Entry {
	e, reported := &Entry{Proposal: p, State: f.state(p)}, slices.Collect(maps.Values(f.sent))
	for _, outcome := range []string{CarriedOut, "", "rejected", "failed"} {
		if slices.Contains(reported, outcome) {
			e.Outcome = outcome
		}
	}
	return e
}

// state is carried out only once every command for the proposal has been.
func (f *fate) state(p *Proposal) string {
	for _, outcome := range f.sent {
		if outcome != CarriedOut {
			return Granted
		}
	}
	switch {
	case len(f.sent) > 0:
		return CarriedOut
	case f.declined:
		return Refused
	case p.Expired():
		return Expired
	}
	return Open
}

// Entry is a proposal in the queue.
type Entry struct {
	*Proposal
	State string `json:"state"`
	// Outcome is the worst that was reported of its commands.
	Outcome string `json:"outcome,omitempty"`
}

// Entry returns a proposal that Kafka has, with its state.
func (r *Reader) Entry(ctx context.Context, machine, id string) (*Entry, error) {
	p, err := r.Proposal(ctx, machine, id)
	if err != nil {
		return nil, err
	}
	var f fate
	made, _ := timeOf(id)
	err = r.decisions(ctx, machine, made, []string{member("proposal", id)}, f.add)
	return f.entry(p), err
}

// Queue is the latest proposals that match a request, earliest first.
type Queue struct {
	Proposals []Entry `json:"proposals"`
	// Earlier counts those that match too, and were left out.
	Earlier int `json:"earlier"`
}

// mostQueueBytes bounds the bodies of a queue's proposals together.
const mostQueueBytes = 4 << 20

// Queue returns at most so many of the proposals since some time that are in one of some states, or in any for none.
func (r *Reader) Queue(ctx context.Context, machine string, from time.Time, states []string, most int) (*Queue, error) {
	fates := map[string]*fate{}
	err := r.decisions(ctx, machine, from, []string{`"proposal":`}, func(d *chain.Decision) {
		fates[d.Proposal] = cmp.Or(fates[d.Proposal], &fate{})
		fates[d.Proposal].add(d)
	})
	if err != nil {
		return nil, err
	}
	q, size, seen := &Queue{Proposals: []Entry{}}, 0, map[string]bool{}
	signed := func(each *kgo.Record) bool { return record.Header(each, chain.LinkHeader) != "" }
	err = r.scan(ctx, topology.ProposalsName(machine), from, signed, func(each *kgo.Record, s *chain.Signed) error {
		p, f := proposalOf(each, s), cmp.Or(fates[s.Proposal], &fate{})
		entry := *f.entry(p)
		if made, _ := timeOf(p.ID); seen[p.ID] || made.Before(from.Truncate(time.Second)) || len(states) > 0 && !slices.Contains(states, entry.State) {
			return nil
		}
		at, _ := slices.BinarySearchFunc(q.Proposals, entry, func(a, b Entry) int { return cmp.Compare(a.Time, b.Time) })
		q.Proposals, size, seen[p.ID] = slices.Insert(q.Proposals, at, entry), size+len(p.Body), true
		for ; len(q.Proposals) > most || size > mostQueueBytes; q.Earlier++ {
			delete(seen, q.Proposals[0].ID)
			size, q.Proposals = size-len(q.Proposals[0].Body), q.Proposals[1:]
		}
		return nil
	})
	return q, err
}
