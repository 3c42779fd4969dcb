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
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// stepTimeout is how long a command waits at each step: for its turn, for Kafka, for its intent and for its confirmation.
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
	// LongestLife is the most that a token may have.
	LongestLife time.Duration
	// Topics lists the command topics.
	Topics []string
}

// Command is a request to the gate.
type Command struct {
	Topic, Key       string
	Body             []byte
	Principal, Token string
	// Schema, if set, is what the body must fit.
	Schema *topology.BodySchema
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
	Records   *lineage.Reader
	Bookmarks jsonfile.Folder
	// Instance tells this daemon from others, and stays the same when it restarts.
	Instance string
	// Decided is called with each decision, so that it can be counted.
	Decided func(topic, decision string)
}

// Gate is safe for concurrent use. It issues one command at a time.
type Gate struct {
	Options
	settings atomic.Pointer[Settings]
	leases   leases
	// unlistedKey is that of another daemon whose audit records this one's config would not verify.
	unlistedKey atomic.Pointer[string]

	turn    chan struct{} // guards journal and intents
	journal journal
	intents map[string]*intents // by command topic

	mu        sync.Mutex
	forbidden map[string]*forbiddenCount // by principal
	// tokensInUse has the jti of each command that waits or is being sent.
	tokensInUse sync.Map
}

// Open returns a gate, once it has audited the command that a crash left in doubt, if there is one.
func Open(ctx context.Context, options Options) (*Gate, error) {
	g := &Gate{
		Options: options, turn: make(chan struct{}, 1), forbidden: map[string]*forbiddenCount{}, intents: map[string]*intents{},
		journal: journal{Used: map[string]int64{}, Topics: map[string]*topicProgress{}},
	}
	if err := g.Bookmarks.Load(journalName, &g.journal); err != nil {
		return nil, err
	}
	if pending := g.journal.Pending; pending != nil && pending.Kind == chain.Intended {
		pending.Kind, pending.Reason = chain.Unknown, "the gate stopped before it knew the outcome"
		pending.TokenProof, pending.Cited = "", nil
	}
	return g, g.auditPending(ctx)
}

// Submit decides on a command from a principal who may submit it.
func (g *Gate) Submit(ctx context.Context, command *Command) (Receipt, error) {
	// A command must get its audit record even if its caller hangs up.
	ctx = context.WithoutCancel(ctx)
	settings := g.Settings()
	d := newDecision(settings.Name, command)
	claims, err := parseToken(command.Token, settings.TokenKeys)
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNoValidToken, err)
	}
	claims.addTo(d)
	if err := claims.checkFor(settings, command); err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrForbidden, err)
	}
	if !json.Valid(command.Body) || !utf8.Valid(command.Body) {
		return Receipt{}, g.refuse(ctx, d, ErrInvalid, errors.New("the body is not JSON"))
	} else if err := command.Schema.Check(command.Body); err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrInvalid, err)
	}
	// A retry must not hear that nothing was sent while its first request sends.
	if _, taken := g.tokensInUse.LoadOrStore(claims.ID, nil); taken {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errors.New("another request is using the token"))
	}
	defer g.tokensInUse.Delete(claims.ID)
	leave, err := g.awaitTurn()
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNotSent, err)
	}
	defer leave()
	return g.issue(ctx, d, command, claims, settings)
}

func (g *Gate) awaitTurn() (leave func(), err error) {
	select {
	case g.turn <- struct{}{}:
		return func() { <-g.turn }, nil
	case <-time.After(stepTimeout):
		return nil, errors.New("earlier commands are still waiting for Kafka")
	}
}

var errReused = errors.New("the token has been used, and each token issues one command: mint a new one to send another")

func (g *Gate) issue(ctx context.Context, d *chain.Decision, command *Command, claims *Claims, settings *Settings) (Receipt, error) {
	if g.journal.isUsed(claims) {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errReused)
	}
	partitions, earlier, err := g.catchUp(ctx, d.Topic, settings)
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNotSent, err)
	} else if g.journal.isUsed(claims) || earlier.standsBefore(claims.ID, proofOf(command.Token), "") {
		return Receipt{}, g.refuse(ctx, d, ErrUsed, errReused)
	}
	producer, err := g.prepare(ctx, d, partitions)
	if err != nil {
		return Receipt{}, g.refuse(ctx, d, ErrNotSent, err)
	}
	defer producer.Close()
	if kind, reason := g.cite(ctx, d); reason != nil {
		return Receipt{}, g.refuse(ctx, d, kind, reason)
	}

	tip := &g.journal.topic(command.Topic).Tip
	link, ref := tip.Next(command.Topic, command.Key, command.Body,
		chain.Claims{Principal: command.Principal, Gate: d.Gate, ID: claims.ID, Expiry: claims.ExpiresAt.Unix(), Proposal: claims.Proposal})
	before := *tip
	// From here a crash leaves the token used and the outcome unknown.
	tip.Unsure(ref)
	d.Kind, d.Command, d.TokenProof = chain.Intended, &ref, proofOf(command.Token)
	g.journal.Pending = d
	g.journal.Used[claims.ID] = claims.ExpiresAt.Unix()
	var offset int64
	outcome := g.claim(ctx, d, settings)
	if outcome == nil {
		offset, outcome = g.send(ctx, d, producer, recordOf(command, link, ref))
	}

	switch d.TokenProof, d.Cited = "", nil; {
	case outcome == nil:
		tip.Stored(ref)
		d.Kind, d.Offset = chain.Issued, &offset
	case errors.Is(outcome, ErrNotSent), errors.Is(outcome, ErrUsed):
		*tip = before
		d.Kind, d.Reason = chain.NotSent, outcome.Error()
		delete(g.journal.Used, claims.ID)
	default:
		d.Kind, d.Reason = chain.Unknown, outcome.Error()
	}
	// The intent is audited already, and no later command passes until the outcome is audited too.
	if err := g.auditPending(ctx); err != nil {
		slog.Error("the outcome of a command could not be audited yet", "topic", d.Topic, "jti", d.ID, "error", err)
	}
	return Receipt{ref, offset, claims.ID}, outcome
}

// catchUp learns what this gate and any other have done with tokens, and returns the command topic's partitions.
func (g *Gate) catchUp(ctx context.Context, topic string, settings *Settings) ([]kafka.Partition, *intents, error) {
	if err := g.auditPending(ctx); err != nil {
		return nil, nil, fmt.Errorf("the last command's outcome could not be audited: %w", err)
	}
	g.journal.forgetExpired()
	if len(g.journal.Used) >= maxUsedTokens {
		return nil, nil, fmt.Errorf("%d used tokens have not expired yet, which is the limit: mint tokens with shorter lives", maxUsedTokens)
	} else if g.Signer.Lost != nil {
		return nil, nil, g.Signer.Lost
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	partitions, err := g.Cluster.Partitions(ctx, topic)
	if err != nil {
		return nil, nil, err
	} else if err := g.Audit.AwaitKafka(ctx, topology.AuditName(topic)); err != nil { // it may have the withdrawal of an intent
		return nil, nil, err
	} else if err := g.learnUsedTokens(ctx, &partitions[0]); err != nil {
		return nil, nil, err
	}
	earlier, err := g.learnIntents(ctx, topic, settings.LongestLife)
	return partitions, earlier, err
}

// prepare returns a producer once the gate is in charge. That is new, because a connection that died while idle would leave the outcome in doubt.
func (g *Gate) prepare(ctx context.Context, d *chain.Decision, partitions []kafka.Partition) (*kafka.Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*stepTimeout) // a broker lets a new group wait for some seconds
	defer cancel()
	if err := g.inCharge(ctx, d.Topic, d.Gate, (*kafka.Lease).Await); err != nil {
		return nil, err
	}
	return g.Cluster.NewProducer(ctx, partitions, kafka.DefaultBatchLimit)
}

func recordOf(command *Command, link []byte, ref chain.Ref) *kgo.Record {
	stamp := record.Stamp{Source: ref.Chain, Numbers: sequence.Range{From: ref.Position, To: ref.Position + 1}}
	return &kgo.Record{
		Key: []byte(command.Key), Value: command.Body,
		Headers: append(stamp.Headers(record.JSON), kgo.RecordHeader{Key: chain.LinkHeader, Value: link}),
	}
}

// claim returns nil once Kafka has the intent, no other for the token stands before it, and the gate is still in charge.
func (g *Gate) claim(ctx context.Context, d *chain.Decision, settings *Settings) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var all *intents
	if err = g.Bookmarks.Save(journalName, &g.journal); err == nil {
		err = g.audit(ctx, d, false)
	}
	if err == nil {
		err = g.Audit.AwaitKafka(ctx, topology.AuditName(d.Topic))
	}
	if err == nil {
		all, err = g.learnIntents(ctx, d.Topic, settings.LongestLife)
	}
	switch {
	case time.Now().Unix() >= d.Expiry:
		return fmt.Errorf("%w: %w", ErrNotSent, errExpired)
	case err != nil:
		return fmt.Errorf("%w: the intent to send the command could not be audited: %w", ErrNotSent, err)
	case all.known[d.Command.Hash] == nil:
		return fmt.Errorf("%w: Kafka has lost the intent to send the command", ErrNotSent)
	case all.standsBefore(d.ID, d.TokenProof, d.Command.Hash):
		return fmt.Errorf("%w: another gate is using the token", ErrUsed)
	}
	if err := g.inCharge(ctx, d.Topic, d.Gate, (*kafka.Lease).Confirm); err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return nil
}

var errExpired = errors.New("the token expired while the gate waited for Kafka: mint a new one")

// send sends the command once.
func (g *Gate) send(ctx context.Context, d *chain.Decision, producer *kafka.Producer, r *kgo.Record) (offset int64, err error) {
	if err := g.Signer.Sign(d.Topic, r); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrNotSent, err)
	} else if time.Now().Unix() >= d.Expiry {
		return 0, fmt.Errorf("%w: %w", ErrNotSent, errExpired)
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
