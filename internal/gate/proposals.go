package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

const longestReason = 4 << 10

// cite copies into a decision the proposal that its token cites. It returns the kind of refusal if the proposal allows no such command.
func (g *Gate) cite(ctx context.Context, d *chain.Decision) (kind, reason error) {
	if d.Proposal == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	p, err := g.Records.Entry(ctx, d.Topic, d.Proposal)
	switch {
	case errors.Is(err, lineage.ErrNotFound):
		return ErrForbidden, fmt.Errorf("the token cites a proposal that is %w", err)
	case err != nil:
		return ErrNotSent, fmt.Errorf("the proposal that the token cites cannot be read: %w", err)
	case p.State == lineage.Refused:
		return ErrForbidden, errors.New("the token cites a proposal that has been refused")
	case p.Expired():
		d.Cited = p.Copy()
		return ErrForbidden, fmt.Errorf("the token cites a proposal that expired at %s", p.Expires)
	case p.For != "" && (p.For != d.Key || hashOf([]byte(p.Body)) != d.BodyHash):
		return ErrForbidden, fmt.Errorf("the token cites a proposal for another command: that is its own body, to %.256q", p.For)
	}
	d.Cited = p.Copy()
	return nil, nil
}

// Decline records that an open proposal is refused. No token can cite it from then on.
func (g *Gate) Decline(ctx context.Context, machine, id, principal, why string) (*chain.Decision, error) {
	if why == "" || len(why) > longestReason {
		return nil, fmt.Errorf("%w: say why, in at most %d bytes", ErrInvalid, longestReason)
	}
	d := &chain.Decision{Kind: chain.Declined, Reason: why, Gate: g.Settings().Name, Principal: principal, Topic: topology.ProposalsName(machine), Proposal: id}
	leave, err := g.awaitTurn() // so that no command is on its way for it meanwhile
	if err != nil {
		return nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*stepTimeout)
	defer cancel()
	if commands := topology.CommandsName(machine); slices.Contains(g.Settings().Topics, commands) {
		if err := g.inCharge(ctx, commands, d.Gate, (*kafka.Lease).Confirm); err != nil {
			return nil, err
		}
	}
	p, err := g.Records.Entry(ctx, machine, id)
	if err != nil {
		return nil, err
	} else if p.State != lineage.Open {
		return nil, fmt.Errorf("%w: only an open proposal can be refused, and this one is %s", ErrUsed, p.State)
	}
	d.Key, d.Cited = p.Key, p.Copy()
	if err := g.audit(ctx, d, false); err != nil {
		return nil, err
	} else if err := g.Audit.AwaitKafka(ctx, topology.AuditName(machine)); err != nil {
		return nil, fmt.Errorf("the refusal is in the spool, and holds once Kafka has it: %w", err)
	}
	return d, nil
}

// Report records what an actuator did with a command, which is named by its token's id.
func (g *Gate) Report(ctx context.Context, topic, id, principal, outcome, detail string) (*chain.Decision, error) {
	if !slices.Contains(lineage.Outcomes, outcome) {
		return nil, fmt.Errorf("%w: there is no outcome %.64q%s", ErrInvalid, outcome, suggest.Hint(outcome, lineage.Outcomes))
	} else if len(detail) > longestReason {
		return nil, fmt.Errorf("%w: the detail has at most %d bytes", ErrInvalid, longestReason)
	}
	command, err := g.Records.Command(ctx, topic, id)
	if err != nil {
		return nil, err
	}
	d := &chain.Decision{
		Kind: chain.Reported, Outcome: outcome, Reason: detail, Gate: g.Settings().Name, Principal: principal,
		Topic: topic, Key: command.Key, ID: id, Proposal: command.Proposal, Command: &command.Ref,
	}
	return d, g.audit(ctx, d, false)
}
