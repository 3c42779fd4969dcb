package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	roundTimeout = 20 * time.Second
	resendAfter  = 100 * time.Millisecond
)

var errUnconfirmed = errors.New("no confirmation from Kafka within " + roundTimeout.String())

// keyHash keeps no state for records that have a key.
var keyHash = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf returns the partition that a Java client would choose for a key.
func PartitionOf(key string, partitions int) int32 {
	return int32(keyHash.Partition(&kgo.Record{Key: append([]byte{}, key...)}, partitions))
}

// Producer writes to one topic in rounds, idempotently and with all in-sync replicas. A partition
// has one batch in flight, so what arrives is always a prefix. One goroutine may fill and seal
// rounds while another sends them, in the same order.
type Producer struct {
	*Packer
	// GiveUp, if set, is asked after each failed try, with how long the round has taken. It can end Send before its timeout.
	GiveUp func(failing time.Duration) bool

	cluster    *Cluster
	client     *kgo.Client
	giveBack   func()
	partitions []Partition
}

// NewProducer returns a producer to those partitions whose batches fit the topic's limit. It has connections of its own.
func (c *Cluster) NewProducer(ctx context.Context, partitions []Partition, batchLimit int) (*Producer, error) {
	return c.newProducer(ctx, partitions, batchLimit, true)
}

// NewPooledProducer is like NewProducer, but shares connections once there are many producers. Another's fault can then
// make it send a batch again, so it does not suit SendOnce.
func (c *Cluster) NewPooledProducer(ctx context.Context, partitions []Partition, batchLimit int) (*Producer, error) {
	return c.newProducer(ctx, partitions, batchLimit, false)
}

func (c *Cluster) newProducer(ctx context.Context, partitions []Partition, batchLimit int, alone bool) (p *Producer, err error) {
	p = &Producer{cluster: c, partitions: partitions}
	if p.Packer, err = NewPacker(c.options.Compression, len(partitions), batchLimit); err != nil {
		return nil, err
	}
	if p.client, p.giveBack, err = c.pool.lend(&c.options, alone); err != nil {
		return nil, err
	}
	if err = p.register(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("refused by Kafka as a producer: %w", err)
	}
	return p, nil
}

// register gets the id by which brokers recognise a repeated batch. A broker that has just started may have none to give yet.
func (p *Producer) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		answer, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		p.id, p.epoch = answer.ProducerID, answer.ProducerEpoch
		if err = kerr.ErrorForCode(answer.ErrorCode); !kerr.IsRetriable(err) || !sleep.For(ctx, resendAfter) {
			return err
		}
	}
}

// Send stores a sealed round. After an error, the producer must be closed.
func (p *Producer) Send(ctx context.Context, round *Round) error { return p.send(ctx, round, true) }

// SendOnce is like Send, but never sends a batch again, whatever the fault.
func (p *Producer) SendOnce(ctx context.Context, round *Round) error {
	return p.send(ctx, round, false)
}

// NotStored reports whether an error is one that a broker gives before it appends. After any other error, the batch may have
// been stored.
func NotStored(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.TopicAuthorizationFailed, kerr.NotEnoughReplicas, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidTimestamp,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}

func (p *Producer) send(ctx context.Context, round *Round, again bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, roundTimeout, errUnconfirmed)
	defer cancel()
	began := time.Now()
	for waiting := slices.Clone(round.batches); len(waiting) > 0; {
		err := p.sendFirsts(ctx, waiting)
		if refusal, refused := errors.AsType[*kerr.Error](err); refused && !refusal.Retriable {
			return fmt.Errorf("refused by Kafka: %w", err)
		} else if err != nil && (!again || p.GiveUp != nil && p.GiveUp(time.Since(began))) {
			return err
		} else if err != nil {
			// Sending again is safe, because the broker recognises a repeated batch by its sequence number.
			if !sleep.For(ctx, resendAfter) {
				return fmt.Errorf("%w: %w", context.Cause(ctx), err)
			}
			if err := cmp.Or(p.findLeaders(ctx), p.lacksLeader(waiting)); err != nil {
				return err
			}
		}
		waiting = slices.DeleteFunc(waiting, func(b *batch) bool { return b.stored })
	}
	return nil
}

// lacksLeader ends a round that waits for one partition while others could go on.
func (p *Producer) lacksLeader(waiting []*batch) error {
	for _, b := range waiting {
		if away := p.partitions[b.partition].Away; away != nil && !b.stored && slices.ContainsFunc(p.partitions, func(p Partition) bool { return p.Away == nil }) {
			return away
		}
	}
	return nil
}

// findLeaders fails only if the topic is gone. While Kafka does not answer, the leaders stay as they were.
func (p *Producer) findLeaders(ctx context.Context) error {
	listed := p.cluster.listLeaders(ctx, []string{p.partitions[0].Topic})[0]
	partitions, err := listed.Partitions, listed.Err
	switch {
	case errors.Is(err, ErrNoTopic), errors.Is(err, ErrOtherCluster):
		return err
	case err == nil && (partitions[0].topicID != p.partitions[0].topicID || len(partitions) < len(p.partitions)):
		return errors.New("the topic was created anew")
	case slices.ContainsFunc(partitions, func(p Partition) bool { return p.Away == nil }):
		p.partitions = partitions
	}
	return nil
}

// sendFirsts sends each partition's first batch, in a request to each leader.
func (p *Producer) sendFirsts(ctx context.Context, waiting []*batch) error {
	byLeader := map[int32]map[int32]*batch{}
	for _, b := range slices.Backward(waiting) {
		leader := p.partitions[b.partition].leader
		if byLeader[leader] == nil {
			byLeader[leader] = map[int32]*batch{}
		}
		byLeader[leader][b.partition] = b
	}
	var requests sync.WaitGroup
	errs := make([]error, 0, len(byLeader))
	for leader, batches := range byLeader {
		errs = append(errs, nil)
		outcome := &errs[len(errs)-1]
		if len(errs) < len(byLeader) {
			requests.Go(func() { *outcome = p.request(ctx, leader, batches) })
		} else { // the last needs no goroutine of its own
			*outcome = p.request(ctx, leader, batches)
		}
	}
	requests.Wait()
	return errors.Join(errs...)
}

func (p *Producer) request(ctx context.Context, leader int32, batches map[int32]*batch) error {
	topic := kmsg.ProduceRequestTopic{Topic: p.partitions[0].Topic, TopicID: p.partitions[0].topicID}
	for index, b := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: b.sealed})
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis, request.Topics = -1, int32(requestTimeout.Milliseconds()), []kmsg.ProduceRequestTopic{topic}
	response, err := request.RequestWith(ctx, p.client.Broker(int(leader)))
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != len(batches) {
		return errors.New("the broker answered for other partitions than were sent")
	}
	for _, answer := range response.Topics[0].Partitions {
		if b := batches[answer.Partition]; b != nil && answer.ErrorCode == 0 {
			b.offset, b.stored = answer.BaseOffset, true
		} else {
			err = cmp.Or(err, kerr.ErrorForCode(answer.ErrorCode), errNoProgress)
		}
	}
	return err
}

// Close abandons whatever is in flight.
func (p *Producer) Close() { p.giveBack() }
