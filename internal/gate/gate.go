// Package gate issues a command only for a valid token, at most once, and audits every decision.
//
// Commands are never spooled, since one that is delivered after an outage is a hazard.
package gate

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// stepTimeout is how long a command waits for its turn, again for Kafka to be ready, and again for its confirmation.
const stepTimeout = 5 * time.Second

// These errors say why a command was not issued, or why it may not have been.
var (
	ErrNoValidToken = errors.New("refused")
	ErrForbidden    = errors.New("refused")
	ErrInvalid      = errors.New("refused")
	ErrUsed         = errors.New("refused")
	ErrNotSent      = errors.New("nothing was sent, and this request did not use the token")
	ErrUnknown      = errors.New("the command was sent and not confirmed, so it may or may not be issued; its token is used")
)

// Settings is the part of the config that a reload replaces.
type Settings struct {
	Name      string
	TokenKeys []ed25519.PublicKey
}

// Command is a request to the gate.
type Command struct {
	Topic, Key       string
	Body             []byte
	Principal, Token string
}

// Receipt says where a command was issued.
type Receipt struct {
	chain.Ref
	Offset int64  `json:"offset"`
	ID     string `json:"jti"`
}

// Options is what a gate works with.
type Options struct {
	Cluster   *kafka.Cluster
	Audit     *chain.Audit
	Signer    *chain.Signer
	Bookmarks jsonfile.Folder
	// Decided is called with each decision, so that it can be counted.
	Decided func(topic, decision string)
}

// Gate is safe for concurrent use. It issues one command at a time.
type Gate struct {
	Options
	Settings atomic.Pointer[Settings]

	turn    chan struct{} // guards journal
	journal journal

	mu        sync.Mutex
	forbidden map[string]*forbiddenCount // by principal
	// tokensInUse has the jti of each command that waits or is being sent.
	tokensInUse sync.Map
}

// Open returns a gate, once it has audited the command that a crash left in doubt, if there is one.
func Open(ctx context.Context, options Options) (*Gate, error) {
	g := &Gate{
		Options: options, turn: make(chan struct{}, 1), forbidden: map[string]*forbiddenCount{},
		journal: journal{Used: map[string]int64{}, Topics: map[string]*topicProgress{}},
	}
	if err := g.Bookmarks.Load(journalName, &g.journal); err != nil {
		return nil, err
	}
	if pending := g.journal.Pending; pending != nil && pending.Decision == intended {
		pending.Decision, pending.Reason = unknown, "the gate stopped before it knew the outcome"
	}
	return g, g.auditPending(ctx)
}

// Submit decides on a command from a principal who may submit it.
func (g *Gate) Submit(ctx context.Context, command *Command) (Receipt, error) {
	// A command must get its audit record even if its caller hangs up.
	ctx = context.WithoutCancel(ctx)
	settings := g.Settings.Load()
	d := newDecision(settings.Name, command)
	claims, err := parseToken(command.Token, settings.TokenKeys)
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNoValidToken, err)
	}
	d.addClaims(claims)
	if err := claims.checkFor(settings.Name, command); err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrForbidden, err)
	}
	if !json.Valid(command.Body) || !utf8.Valid(command.Body) {
		return Receipt{}, g.refuse(ctx, d, ErrInvalid, errors.New("the body is not JSON"))
	}
	// A retry must not hear that nothing was sent while its first request sends.
	if _, taken := g.tokensInUse.LoadOrStore(claims.ID, nil); taken {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errors.New("another request is using the token"))
	}
	defer g.tokensInUse.Delete(claims.ID)
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
		return g.issue(ctx, d, command, claims)
	case <-time.After(stepTimeout):
		return Receipt{}, g.refuse(ctx, d, ErrNotSent, errors.New("earlier commands are still waiting for Kafka"))
	}
}

func (g *Gate) issue(ctx context.Context, d *decision, command *Command, claims *Claims) (Receipt, error) {
	errReused := errors.New("the token has been used, and each token issues one command: mint a new one to send another")
	if g.journal.isUsed(claims) {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errReused)
	}
	producer, err := g.prepare(ctx, d)
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNotSent, err)
	}
	defer producer.Close()
	// Preparing has read the command topic, which may show a use that the journal did not know of.
	if g.journal.isUsed(claims) {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errReused)
	}

	tip := &g.journal.topic(command.Topic).Tip
	link, ref := tip.Next(command.Topic, command.Key, command.Body,
		chain.Claims{Principal: command.Principal, Gate: d.Gate, ID: claims.ID, Expiry: claims.ExpiresAt.Unix(), Proposal: claims.Proposal})
	before := *tip
	// From here a crash leaves the token used and the outcome unknown.
	tip.Unsure(ref)
	d.Decision, d.Command = intended, &ref
	g.journal.Pending = d
	g.journal.Used[claims.ID] = claims.ExpiresAt.Unix()
	offset, outcome := g.auditAndSend(ctx, d, producer, g.record(command, link, ref))

	switch {
	case outcome == nil:
		tip.Stored(ref)
		d.Decision, d.Offset = issued, &offset
	case errors.Is(outcome, ErrNotSent):
		*tip = before
		d.Decision, d.Reason = notSent, outcome.Error()
		delete(g.journal.Used, claims.ID)
	default:
		d.Decision, d.Reason = unknown, outcome.Error()
	}
	// The intent is audited already, and no later command passes until the outcome is audited too.
	if err := g.auditPending(ctx); err != nil {
		slog.Error("the outcome of a command could not be audited yet", "topic", d.Topic, "jti", d.ID, "error", err)
	}
	return Receipt{ref, offset, claims.ID}, outcome
}

// prepare does all that can fail before a command is sent. The producer is new,
// because a connection that died while idle would leave the outcome in doubt.
func (g *Gate) prepare(ctx context.Context, d *decision) (*kafka.Producer, error) {
	if err := g.auditPending(ctx); err != nil {
		return nil, fmt.Errorf("the last command's outcome could not be audited: %w", err)
	}
	g.journal.forgetExpired()
	if len(g.journal.Used) >= maxUsedTokens {
		return nil, fmt.Errorf("%d used tokens have not expired yet, which is the limit: mint tokens with shorter lives", maxUsedTokens)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	partitions, err := g.Cluster.Partitions(ctx, d.Topic)
	if err != nil {
		return nil, err
	}
	if err := g.journal.learnUsedTokens(ctx, g.Cluster, &partitions[0], d.Gate); err != nil {
		return nil, err
	}
	return g.Cluster.NewProducer(ctx, partitions, kafka.DefaultBatchLimit)
}

func (g *Gate) record(command *Command, link []byte, ref chain.Ref) *kgo.Record {
	stamp := record.Stamp{Source: ref.Chain, Numbers: sequence.Range{From: ref.Position, To: ref.Position + 1}}
	r := &kgo.Record{
		Key: []byte(command.Key), Value: command.Body,
		Headers: append(stamp.Headers(record.JSON), kgo.RecordHeader{Key: chain.LinkHeader, Value: link}),
	}
	g.Signer.Sign(command.Topic, r)
	return r
}

// auditAndSend makes the intent durable, and then sends the command once.
func (g *Gate) auditAndSend(ctx context.Context, d *decision, producer *kafka.Producer, r *kgo.Record) (offset int64, err error) {
	if err = g.Bookmarks.Save(journalName, &g.journal); err == nil {
		err = g.audit(ctx, d, false)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: the intent to send the command could not be audited: %w", ErrNotSent, err)
	}
	if time.Now().Unix() >= d.Expiry {
		return 0, fmt.Errorf("%w: the token expired while the gate waited for Kafka: mint a new one", ErrNotSent)
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	round := producer.NewRound()
	round.Add(r)
	producer.Seal(round)
	if err := producer.SendOnce(ctx, round); kafka.NotStored(err) {
		return 0, fmt.Errorf("%w: %w", ErrNotSent, err)
	} else if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	for stored := range round.Stored() {
		offset = stored.First
	}
	return offset, nil
}

func (g *Gate) auditPending(ctx context.Context) error {
	if g.journal.Pending == nil {
		return nil
	}
	if err := g.audit(ctx, g.journal.Pending, true); err != nil {
		return err
	}
	g.journal.Pending = nil
	return g.Bookmarks.Save(journalName, &g.journal)
}
