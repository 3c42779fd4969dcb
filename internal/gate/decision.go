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

// The decisions of a gate. Every intent is followed by issued, notSent or unknown.
const (
	intended = "intent"
	issued   = "issued"
	notSent  = "not_sent"
	unknown  = "unknown"
	refused  = "refused"
)

// Issued is the decision on a command that Kafka has confirmed.
const Issued = issued

// decision is the body of a gate's audit record. It has a token's hash, and never the token.
type decision struct {
	Time      string `json:"time"`
	Decision  string `json:"decision"`
	Reason    string `json:"reason,omitempty"`
	Gate      string `json:"gate"`
	Principal string `json:"principal"`
	Topic     string `json:"topic"`
	Key       string `json:"key"`
	BodyHash  string `json:"body_sha256"`
	TokenHash string `json:"token_sha256,omitempty"`
	// The token's claims are recorded only if its signature is valid.
	ID       string `json:"jti,omitempty"`
	Expiry   int64  `json:"exp,omitempty"`
	Proposal string `json:"proposal,omitempty"`

	Command *chain.Ref `json:"command,omitempty"`
	Offset  *int64     `json:"offset,omitempty"`
	// Omitted counts the principal's forbidden commands that got no audit record since the last one that did.
	Omitted int `json:"omitted,omitempty"`
}

func newDecision(gate string, command *Command) *decision {
	d := &decision{Gate: gate, Principal: command.Principal, Topic: command.Topic, Key: command.Key, BodyHash: hashOf(command.Body)}
	if command.Token != "" {
		d.TokenHash = hashOf([]byte(command.Token))
	}
	return d
}

func (d *decision) addClaims(claims *Claims) {
	d.ID, d.Proposal = claims.ID, claims.Proposal
	if claims.ExpiresAt != nil {
		d.Expiry = claims.ExpiresAt.Unix()
	}
}

func (g *Gate) audit(ctx context.Context, d *decision, overdraw bool) error {
	d.Time = block.FormatTime(time.Now().UnixNano())
	body, _ := json.Marshal(d) // cannot fail, because a decision holds only text and numbers
	_, err := g.Audit.Append(ctx, topology.AuditName(d.Topic), cmp.Or(d.ID, rand.Text()), body, chain.Claims{Principal: d.Principal, Gate: d.Gate}, overdraw)
	if err == nil {
		g.Decided(d.Topic, d.Decision)
	}
	return err
}

// refuse audits a command that was not sent, and returns the error for its caller.
func (g *Gate) refuse(ctx context.Context, d *decision, kind, reason error) error {
	d.Decision, d.Reason = refused, reason.Error()
	if errors.Is(kind, ErrNotSent) {
		d.Decision = notSent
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
	settings := g.Settings.Load()
	d := newDecision(settings.Name, command)
	omitted, toBeAudited := g.countForbidden(command.Principal)
	if !toBeAudited {
		g.Decided(d.Topic, refused)
		return fmt.Errorf("%w: %w", ErrForbidden, reason)
	}
	d.Omitted = omitted
	if claims, err := parseToken(command.Token, settings.TokenKeys); err == nil {
		d.addClaims(claims)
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
