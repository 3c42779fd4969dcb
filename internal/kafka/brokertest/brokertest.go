// Package brokertest gives the tests of the kafka packages a broker in their own process.
package brokertest

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
)

// Broker is a cluster of its own on loopback, and a connection to it. Both end with the test.
type Broker struct {
	*kafka.Cluster
	Fake *kfake.Cluster
	t    *testing.T
}

// Start returns a broker that has no topics.
func Start(t *testing.T, options ...kfake.Opt) *Broker {
	t.Helper()
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.ClusterID(rand.Text())}, options...)...)
	testenv.Must(t, err)
	t.Cleanup(fake.Close)
	b := Connect(t, kafka.Options{Brokers: fake.ListenAddrs()})
	b.Fake = fake
	return b
}

// Connect is Start for a broker that is running already.
func Connect(t *testing.T, options kafka.Options) *Broker {
	t.Helper()
	if options.Compression == "" {
		options.Compression = "zstd"
	}
	cluster, err := kafka.Connect(options)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return &Broker{Cluster: cluster, t: t}
}

// AddTopic creates a topic. Settings alternates names and values.
func (b *Broker) AddTopic(name string, partitions int, settings ...string) {
	b.t.Helper()
	config := map[string]string{}
	for i := 0; i < len(settings); i += 2 {
		config[settings[i]] = settings[i+1]
	}
	testenv.Must(b.t, b.Create(b.t.Context(), []kafka.NewTopic{{Name: name, Partitions: partitions, Replication: 1, Config: config}})[name])
}

// Topic returns the partitions of a topic as they are now.
func (b *Broker) Topic(name string) []kafka.Partition {
	b.t.Helper()
	partitions, err := b.Partitions(b.t.Context(), name)
	testenv.Must(b.t, err)
	return partitions
}

// Produce stores records, each in the partition that it names.
func (b *Broker) Produce(topic string, records ...*kgo.Record) {
	b.t.Helper()
	producer, err := b.NewProducer(b.t.Context(), b.Topic(topic), kafka.DefaultBatchLimit)
	testenv.Must(b.t, err)
	defer producer.Close()
	round := producer.NewRound()
	for _, r := range records {
		round.Add(r)
	}
	producer.Seal(round)
	testenv.Must(b.t, producer.Send(b.t.Context(), round))
}

// Values returns the value of each record of one partition.
func (b *Broker) Values(topic string, partition int) (values []string) {
	b.t.Helper()
	found := &b.Topic(topic)[partition]
	_, err := b.Scan(b.t.Context(), found, found.Start, func(r *kgo.Record) error {
		values = append(values, string(r.Value))
		return nil
	})
	testenv.Must(b.t, err)
	return values
}

// DropBefore deletes a partition's records before an offset, as retention would.
func (b *Broker) DropBefore(topic string, partition int32, offset int64) {
	b.t.Helper()
	var cuts kadm.Offsets
	cuts.AddOffset(topic, partition, offset, -1)
	deleted, err := b.Admin.DeleteRecords(b.t.Context(), cuts)
	testenv.Must(b.t, errors.Join(err, deleted.Error()))
}

// Records returns a record for each value, with the value as its key too.
func Records(partition int32, values ...string) (records []*kgo.Record) {
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Key: []byte(value), Value: []byte(value)})
	}
	return records
}
