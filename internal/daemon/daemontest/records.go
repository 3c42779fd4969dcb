package daemontest

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func (b *Broker) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.Address()))...)
	testenv.Must(b.t, err)
	return client
}

// Produce writes a record as any client of Kafka could.
func (b *Broker) Produce(r *kgo.Record) {
	client := b.client()
	defer client.Close()
	testenv.Must(b.t, client.ProduceSync(b.t.Context(), &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}).FirstErr())
}

// First returns the first record of a topic that has any.
func (b *Broker) First(topic string) *kgo.Record {
	client := b.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	fetches := client.PollRecords(b.t.Context(), 1)
	testenv.Must(b.t, fetches.Err())
	return fetches.Records()[0]
}
