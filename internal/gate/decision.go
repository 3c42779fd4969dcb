package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology"
)

func newDecision(gate string, command *Command) *chain.Decision {
	d := &chain.Decision{Gate: gate, Principal: command.Principal, Topic: command.Topic, Key: command.Key, BodyHash: hashOf(command.Body)}
	if command.Token != "" {
		d.TokenHash = hashOf([]byte(command.Token))
	}
	return d
}

func (c *Claims) addTo(d *chain.Decision) {
	d.ID, d.Proposal, d.Issuer, d.TokenKey = c.ID, c.Proposal, c.Issuer, c.keyID
	if c.ExpiresAt != nil {
		d.Expiry = c.ExpiresAt.Unix()
	}
}

func (g *Gate) audit(ctx context.Context, d *chain.Decision, overdraw bool) error {
	d.Time = block.FormatTime(time.Now().UnixNano())
	body, _ := json.Marshal(d) // cannot fail, because a decision holds only text and numbers
	_, err := g.Audit.Append(ctx, topology.AuditName(d.Topic), cmp.Or(d.ID, d.Proposal, rand.Text()), body, chain.Claims{Principal: d.Principal, Gate: d.Gate}, overdraw)
	if err == nil {
		g.Decided(d.Topic, d.Kind)
	}
	return err
}

// refuse audits a command that was not sent, and returns the error for its caller.
func (g *Gate) refuse(ctx context.Context, d *chain.Decision, kind, reason error) error {
	d.Kind, d.Reason = chain.Refused, reason.Error()
	if errors.Is(kind, ErrNotSent) {
		d.Kind = chain.NotSent
	}
	if err := g.audit(ctx, d, false); err != nil {
		if !errors.Is(kind, ErrUsed) {
			kind = ErrNotSent
		}
		return fmt.Errorf("%w: %s; this refusal could not be audited either: %w", kind, d.Reason, err)
	}
	return fmt.Errorf("%w: %w", kind, reason)
}

// forbiddenCount counts one principal's commands to topics that are closed to it, in the current minute.
type forbiddenCount struct {
	since            time.Time
	audited, omitted int
}

// RefuseForbidden refuses a command from a principal who may not submit it. The audit topic is kept for ever,
// so only a principal's first such commands in each minute get a record. The next record counts the others.
func (g *Gate) RefuseForbidden(ctx context.Context, command *Command, reason error) error {
	settings := g.Settings()
	d := newDecision(settings.Name, command)
	omitted, toBeAudited := g.countForbidden(command.Principal)
	if !toBeAudited {
		g.Decided(d.Topic, chain.Refused)
		return fmt.Errorf("%w: %w", ErrForbidden, reason)
	}
	d.Omitted = omitted
	if claims, err := parseToken(command.Token, settings.TokenKeys); err == nil {
		claims.addTo(d)
	}
	return g.refuse(ctx, d, ErrForbidden, reason)
}

// countForbidden reports whether a forbidden command gets an audit record, and how many before it got none.
func (g *Gate) countForbidden(principal string) (omitted int, toBeAudited bool) {
	const maxPerMinute = 60
	g.mu.Lock()
	defer g.mu.Unlock()
	count := g.forbidden[principal]
	if count == nil {
		count = &forbiddenCount{}
		g.forbidden[principal] = count
	}
	if time.Since(count.since) >= time.Minute {
		count.since, count.audited = time.Now(), 0
	}
	if count.audited >= maxPerMinute {
		count.omitted++
		return 0, false
	}
	count.audited++
	omitted, count.omitted = count.omitted, 0
	return omitted, true
}
