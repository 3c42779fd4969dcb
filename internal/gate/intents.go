package gate

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// The audit topic has one order, so it settles which of several gates may use a token. A gate writes its intent, reads
// the topic up to that, and sends the command only if no other intent for the token stands before it. That holds
// however long a gate is paused, and whatever it believes of its lease.

// intents is those of one machine whose tokens have not expired.
type intents struct {
	read record.Place
	// known is by the hash of the command that each would send, and seen counts them, which gives their order.
	known map[string]*intent
	seen  int
}

type intent struct {
	// id is "" if no trusted key has signed the intent. It then counts only by its proof, which its writer needed the token for.
	id, proof string
	expiry    int64
	order     int
	withdrawn bool
}

func proofOf(token string) string { return hashOf([]byte("ingestd-intent " + token)) }

// learnIntents reads a command topic's audit topic to its end.
func (g *Gate) learnIntents(ctx context.Context, topic string, longestLife time.Duration) (*intents, error) {
	const clockSlack = time.Hour
	partitions, err := g.Cluster.Partitions(ctx, topology.AuditName(topic))
	if err != nil {
		return nil, err
	}
	all := g.intents[topic]
	if all == nil {
		all = &intents{known: map[string]*intent{}}
		g.intents[topic] = all
	}
	recent := []kafka.Partition{partitions[0]}
	if all.read.TopicID == "" {
		if err := g.Cluster.SkipTo(ctx, recent, time.Now().Add(-longestLife-clockSlack)); err != nil {
			return nil, err
		}
	}
	now, check := time.Now().Unix(), g.Records.Checker(ctx)
	maps.DeleteFunc(all.known, func(_ string, each *intent) bool { return each.expiry < now-int64(clockSlack.Seconds()) })
	return all, g.readOn(ctx, &partitions[0], &all.read, recent[0].Start, func(r *kgo.Record) {
		if d, ofGate := chain.ReadDecision(r); ofGate && d.Command != nil && d.Expiry >= now && (d.Kind == chain.Intended || d.Kind == chain.NotSent) {
			_, signed := check(r)
			all.add(&d, signed)
		}
		g.noteSigner(r, check)
	})
}

func (g *Gate) noteSigner(r *kgo.Record, check func(*kgo.Record) (chain.Signed, bool)) {
	signer := chain.SignerOf(r)
	if signer == "" || g.Records.Keys.Own[signer] != nil && len(g.Records.Keys.Listed) == 0 {
		return
	} else if check(r); g.Records.Keys.Trusted()[signer] == nil || g.Records.Keys.Unlisted(signer) { // the check learns of a new daemon's key
		g.unlistedKey.Store(&signer)
	}
}

// CheckLastSigner looks at the last record of each audit topic, so that a daemon with a new key says so before it issues anything.
func (g *Gate) CheckLastSigner(ctx context.Context) error {
	for _, topic := range cmp.Or(g.Settings(), &Settings{}).Topics {
		partitions, err := g.Cluster.Partitions(ctx, topology.AuditName(topic))
		if err != nil {
			return err
		}
		last, err := g.Cluster.First(ctx, &partitions[0], max(partitions[0].End-1, partitions[0].Start))
		if err != nil {
			return err
		} else if last != nil {
			g.noteSigner(last, g.Records.Checker(ctx))
		}
	}
	return nil
}

func (all *intents) add(d *chain.Decision, signed bool) {
	// An unsigned record is filed apart, so that it can neither withdraw a true intent nor take its place.
	name := d.Command.Hash
	if !signed {
		name = "unsigned " + d.TokenProof
	}
	known := all.known[name]
	switch {
	case !signed && (d.Kind != chain.Intended || d.TokenProof == "" || len(d.TokenProof) > longestClaim || len(all.known) >= 2*maxUsedTokens):
		return
	case known == nil:
		all.seen++
		known = &intent{proof: d.TokenProof, order: all.seen}
		all.known[name] = known
	}
	if known.expiry = max(known.expiry, d.Expiry); signed {
		known.id, known.withdrawn = d.ID, known.withdrawn || d.Kind == chain.NotSent
	}
}

// standsBefore reports whether an intent for a token has not been withdrawn, and comes before that for some command.
// For a command that has none, it may come anywhere.
func (all *intents) standsBefore(id, proof, command string) bool {
	own, now := all.known[command], time.Now().Unix()
	for _, other := range all.known {
		sameToken := other.proof == proof || other.id == id && other.expiry >= now
		if sameToken && !other.withdrawn && (own == nil || other.order < own.order) {
			return true
		}
	}
	return false
}
