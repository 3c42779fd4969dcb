package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A transaction that stays open for longer than this is reported.
	transactionPatience = 2 * time.Second
	// A quota that lets nothing through for this long is too small for one batch.
	quotaPatience = 5 * time.Minute
)

var (
	errNoProgress = errors.New("the broker sent no records")
	errThrottled  = errors.New("the read quota of this client in Kafka (consumer_byte_rate) lets nothing through: raise it")
	// ErrOpenTransaction ends a scan at records that are neither committed nor aborted yet.
	ErrOpenTransaction = errors.New("another producer has a transaction open there, which holds back every record after it")
)

// fetching says what a scan asks for.
type fetching struct {
	size int32
	// committed leaves out aborted transactions, and stops at an open one.
	committed bool
	// endsAt, if set, sees each batch before it is decoded, and reports whether the scan has no need of it or of any after it.
	endsAt func(batch []byte) bool
}

// fetch waits out a quota. Over that, a broker answers with a time to wait, and with no partition.
func (c *Cluster) fetch(ctx context.Context, partition *Partition, from int64, how fetching) (kmsg.FetchResponseTopicPartition, error) {
	for giveUp := time.Now().Add(quotaPatience); ; {
		began := time.Now().UnixNano()
		if wait := time.Duration(c.throttledUntil.Load() - began); wait > 0 && !sleep.For(ctx, wait) {
			return kmsg.FetchResponseTopicPartition{}, context.Cause(ctx)
		}
		began = time.Now().UnixNano()
		answer, err := c.fetchOnce(ctx, partition, from, how)
		// The broker also stops reading the connection, which others share.
		heldUp := errors.Is(err, context.DeadlineExceeded) && c.throttledUntil.Load() > began
		if !errors.Is(err, errThrottled) && !heldUp || ctx.Err() != nil || time.Now().After(giveUp) {
			return answer, err
		}
	}
}

func (c *Cluster) fetchOnce(ctx context.Context, partition *Partition, from int64, how fetching) (answer kmsg.FetchResponseTopicPartition, err error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition.Index, from, how.size
	request := kmsg.NewPtrFetchRequest()
	if request.SessionEpoch = -1; how.committed {
		request.IsolationLevel = 1
	}
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: partition.Topic, TopicID: partition.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, retrying{c.client.Broker(int(partition.leader))})
	if err == nil && response.ThrottleMillis > 0 {
		c.throttledUntil.Store(time.Now().Add(time.Duration(response.ThrottleMillis) * time.Millisecond).UnixNano())
	}
	switch {
	case err != nil:
		return answer, err
	case response.ErrorCode != 0:
		return answer, kerr.ErrorForCode(response.ErrorCode)
	case len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1:
		answer = response.Topics[0].Partitions[0]
		return answer, kerr.ErrorForCode(answer.ErrorCode)
	case response.ThrottleMillis > 0:
		return answer, errThrottled
	}
	return answer, errNoProgress
}

// fetchSettled is fetch, but waits a moment for a transaction that is open at the offset.
func (c *Cluster) fetchSettled(ctx context.Context, partition *Partition, from int64, how fetching) (kmsg.FetchResponseTopicPartition, error) {
	for giveUp := time.Now().Add(transactionPatience); ; {
		answer, err := c.fetch(ctx, partition, from, how)
		if err != nil || !how.committed || len(answer.RecordBatches) > 0 || answer.LastStableOffset > from || answer.HighWatermark <= from {
			return answer, err
		} else if time.Now().After(giveUp) || !sleep.For(ctx, 50*time.Millisecond) {
			return answer, fmt.Errorf("%w (since offset %d)", ErrOpenTransaction, answer.LastStableOffset)
		}
	}
}
