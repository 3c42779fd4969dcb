package lineage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ingestd/ingestd/internal/gate/chain"
)

// Lineage is all that led to a command and came of it, or all that came of a proposal.
type Lineage struct {
	// Proposal is nil for a command whose token cited none.
	Proposal *Entry `json:"proposal"`
	// Decisions has the gates' records in their order: refusals, tokens that were used, and what actuators reported.
	Decisions []chain.Decision `json:"decisions"`
	Commands  []Command        `json:"commands"`
}

// mostDecisions bounds a lineage, since a token or a proposal can be refused any number of times.
const mostDecisions = 10_000

// proposalOf returns the proposal that a token of some id last cited, or else that id itself.
func (r *Reader) proposalOf(ctx context.Context, machine, id string) (string, error) {
	proposal := id
	err := r.decisions(ctx, machine, time.Time{}, []string{member("jti", id)}, func(d *chain.Decision) {
		if d.ID == id && d.Proposal != "" && (proposal == id || d.Kind == chain.Intended) {
			proposal = d.Proposal
		}
	})
	return proposal, err
}

// Trace returns the lineage of a token's id, or of a proposal's.
func (r *Reader) Trace(ctx context.Context, machine, id string) (*Lineage, error) {
	l := &Lineage{Decisions: []chain.Decision{}, Commands: []Command{}}
	proposal, err := r.proposalOf(ctx, machine, id)
	if err != nil {
		return nil, err
	}
	mentioned := []string{member("jti", id), member("proposal", proposal)}
	var cited json.RawMessage
	var f fate
	err = r.decisions(ctx, machine, time.Time{}, mentioned, func(d *chain.Decision) {
		ofProposal := proposal != "" && d.Proposal == proposal
		if ofProposal {
			f.add(d)
		}
		if ofProposal && d.Cited != nil {
			cited = d.Cited
		}
		if d.Cited = nil; (ofProposal || d.ID == id) && (d.Kind != chain.Refused || len(l.Decisions) < mostDecisions) {
			l.Decisions = append(l.Decisions, *d)
		}
	})
	if err != nil {
		return nil, err
	}
	commands, err := r.commands(ctx, machine, time.Time{}, mentioned...)
	if l.Commands = append(l.Commands, commands...); err != nil {
		return l, err
	}
	p, err := r.Proposal(ctx, machine, proposal)
	if errors.Is(err, ErrNotFound) && cited != nil { // Kafka has dropped it
		err = json.Unmarshal(cited, &p)
	}
	switch {
	case err == nil:
		l.Proposal = f.entry(p)
	case !errors.Is(err, ErrNotFound):
		return nil, err
	case len(l.Decisions) == 0:
		return nil, fmt.Errorf("%w: %s has no proposal, and has seen no token, with the id %.256q", ErrNotFound, machine, id)
	}
	return l, nil
}
