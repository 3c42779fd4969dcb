// Package kafka makes the clients that the stages share, and hides how they are set up.
package kafka

import (
	"crypto/tls"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Options says how to reach a cluster.
type Options struct {
	Brokers     []string
	TLS         *tls.Config
	SASL        sasl.Mechanism
	Compression string
	// Identity, if set, makes every request fail while the brokers are another cluster than the one that it names.
	Identity *Identity
	// Saw, if set, is called with each partition whose offsets have been fetched.
	Saw func(*Partition)
}

func (o *Options) newClient(extra ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(o.Brokers...),
		kgo.ClientID("ingestd"),
		kgo.DisableClientMetrics(),
		kgo.DialTimeout(5 * time.Second),
		kgo.MetadataMinAge(100 * time.Millisecond),
		// The client gives up early, because every stage retries on its own and should report the problem first.
		kgo.RetryTimeout(2 * time.Second),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(min(tries, 10)) * 50 * time.Millisecond }),
	}
	if o.TLS != nil {
		options = append(options, kgo.DialTLSConfig(o.TLS))
	}
	if o.SASL != nil {
		options = append(options, kgo.SASL(o.SASL))
	}
	return kgo.NewClient(slices.Concat(options, extra)...)
}
