package gate

import (
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const (
	journalName = "gate"
	// maxUsedTokens bounds the journal, which is written whole for each command.
	maxUsedTokens = 100_000
)

// journal is what a gate must remember across a crash.
type journal struct {
	// Used has the expiry of each token that may have issued a command, by its jti.
	Used map[string]int64 `json:"used"`
	// ForgottenUpTo is the latest expiry that was dropped from Used. Every token that expires by then
	// counts as used, so that a clock that steps back makes no token valid again.
	ForgottenUpTo int64 `json:"horizon"`
	// Pending is the command whose outcome is not audited yet.
	Pending *chain.Decision           `json:"pending,omitempty"`
	Topics  map[string]*topicProgress `json:"topics"`
}

// topicProgress is how far the gate has written and read one command topic.
type topicProgress struct {
	Tip chain.Tip `json:"tip"`
	// Read is the last command record whose token has been added to Used.
	Read record.Place `json:"read"`
}

func (j *journal) topic(name string) *topicProgress {
	if j.Topics[name] == nil {
		j.Topics[name] = &topicProgress{}
	}
	return j.Topics[name]
}

func (j *journal) isUsed(claims *Claims) bool {
	_, used := j.Used[claims.ID]
	return used || claims.ExpiresAt.Unix() <= j.ForgottenUpTo
}

func (j *journal) forgetExpired() {
	now := time.Now().Unix()
	maps.DeleteFunc(j.Used, func(_ string, expiry int64) bool {
		if expiry < now {
			j.ForgottenUpTo = max(j.ForgottenUpTo, expiry)
		}
		return expiry < now
	})
}

// learnUsedTokens learns them from the signed commands themselves, for a data directory that was lost or restored.
func (g *Gate) learnUsedTokens(ctx context.Context, partition *kafka.Partition) error {
	now, check := time.Now().Unix(), g.Records.Checker(ctx)
	return g.readOn(ctx, partition, &g.journal.topic(partition.Topic).Read, partition.Start, func(r *kgo.Record) {
		if link, err := chain.ReadLink(r); err == nil && link.Expiry >= now {
			if _, signed := check(r); signed {
				g.journal.Used[link.ID] = max(link.Expiry, g.journal.Used[link.ID])
			}
		}
	})
}

// readOn visits the records after the last that was read, or those from some offset on if the log is another than it was.
func (g *Gate) readOn(ctx context.Context, partition *kafka.Partition, last *record.Place, otherwise int64, visit func(*kgo.Record)) error {
	from := last.Offset + 1
	if held, err := last.Holds(ctx, g.Cluster, partition); err != nil {
		return err
	} else if !held {
		from = otherwise
	}
	_, err := g.Cluster.Scan(ctx, partition, max(from, partition.Start), func(r *kgo.Record) error {
		visit(r)
		*last = record.PlaceOf(partition, r)
		return nil
	})
	return err
}
