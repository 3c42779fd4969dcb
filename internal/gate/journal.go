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
	Pending *decision                 `json:"pending,omitempty"`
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

// learnUsedTokens learns the used tokens from the commands themselves, for a data directory that was lost or restored.
func (j *journal) learnUsedTokens(ctx context.Context, cluster *kafka.Cluster, partition *kafka.Partition, gate string) error {
	read := &j.topic(partition.Topic).Read
	from := read.Offset + 1
	if held, err := read.Holds(ctx, cluster, partition); err != nil {
		return err
	} else if !held {
		from = 0
	}
	now := time.Now().Unix()
	_, err := cluster.Scan(ctx, partition, max(from, partition.Start), func(r *kgo.Record) error {
		if link, err := chain.ReadLink(r); err == nil && link.Gate == gate && link.Expiry >= now {
			j.Used[link.ID] = link.Expiry
		}
		*read = record.PlaceOf(partition, r)
		return nil
	})
	return err
}
