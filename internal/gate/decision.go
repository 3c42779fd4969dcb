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

// What a gate decides. An intent is followed by one of the three after it.
const (
	intended = "intent"
	issued   = "issued"
	notSent  = "not_sent"
	unknown  = "unknown"
	refused  = "refused"
)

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
	// These are known once the token's signature holds.
	ID       string `json:"jti,omitempty"`
	Expiry   int64  `json:"exp,omitempty"`
	Proposal string `json:"proposal,omitempty"`

	Command *chain.Ref `json:"command,omitempty"`
	Offset  *int64     `json:"offset,omitempty"`
	// Omitted counts the principal's trespasses since its last that was audited.
	Omitted int `json:"omitted,omitempty"`
}

func newDecision(gate string, command *Command) *decision {
	d := &decision{Gate: gate, Principal: command.Principal, Topic: command.Topic, Key: command.Key, BodyHash: hashOf(command.Body)}
	if command.Token != "" {
		d.TokenHash = hashOf([]byte(command.Token))
	}
	return d
}

func (d *decision) learn(claims *Claims) {
	if d.ID, d.Proposal = claims.ID, claims.Proposal; claims.ExpiresAt != nil {
		d.Expiry = claims.ExpiresAt.Unix()
	}
}

func (g *Gate) audit(ctx context.Context, d *decision, overdraw bool) error {
	d.Time = block.FormatTime(time.Now().UnixNano())
	body, _ := json.Marshal(d) // it holds only text and numbers
	_, err := g.Audit.Append(ctx, topology.AuditName(d.Topic), cmp.Or(d.ID, rand.Text()), body, chain.Claims{Principal: d.Principal, Gate: d.Gate}, overdraw)
	if err == nil {
		g.Decided(d.Topic, d.Decision)
	}
	return err
}

// refuse audits a command that was not sent, and returns the error for its caller.
func (g *Gate) refuse(ctx context.Context, d *decision, kind, reason error) error {
	if d.Decision, d.Reason = refused, reason.Error(); errors.Is(kind, ErrNotSent) {
		d.Decision = notSent
	}
	if err := g.audit(ctx, d, false); err != nil {
		if !errors.Is(kind, ErrUsed) {
			kind = ErrNotSent
		}
		return fmt.Errorf("%w: %s; and that could not be audited: %w", kind, d.Reason, err)
	}
	return fmt.Errorf("%w: %w", kind, reason)
}

// trespasses counts one principal's commands to topics that are closed to it.
type trespasses struct {
	since            time.Time
	audited, omitted int
}

// Trespass refuses a command from a principal who may not submit it. The audit topic is
// kept for ever, so of a flood only the first few each minute get a record, which counts the rest.
func (g *Gate) Trespass(ctx context.Context, command *Command, reason error) error {
	const mostAMinute = 60
	settings := g.Settings.Load()
	d := newDecision(settings.Name, command)
	g.mu.Lock()
	count := cmp.Or(g.trespasses[command.Principal], &trespasses{})
	if g.trespasses[command.Principal] = count; time.Since(count.since) >= time.Minute {
		count.since, count.audited = time.Now(), 0
	}
	flood := count.audited >= mostAMinute
	if flood {
		count.omitted++
	} else {
		d.Omitted, count.omitted, count.audited = count.omitted, 0, count.audited+1
	}
	g.mu.Unlock()
	if flood {
		g.Decided(d.Topic, refused)
		return fmt.Errorf("%w: %w", ErrForbidden, reason)
	}
	if claims, err := open(command.Token, settings.TokenKeys); err == nil {
		d.learn(claims)
	}
	return g.refuse(ctx, d, ErrForbidden, reason)
}
