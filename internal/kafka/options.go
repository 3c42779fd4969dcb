// Package kafka makes the clients that the stages share, and hides how they are set up.
package kafka

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Options says how to reach a cluster.
type Options struct {
	Brokers     []string
	TLS         *tls.Config
	SASL        sasl.Mechanism
	Compression string
	// Identity, if set, makes every request fail while the brokers are another cluster than the one that it names.
	Identity *Identity
	// Saw, if set, is called with a topic's partitions whenever they have been fetched.
	Saw func([]Partition)
}

// NewSASL returns the mechanism of that name.
func NewSASL(mechanism, user, password string) (sasl.Mechanism, error) {
	switch strings.ToLower(mechanism) {
	case "plain":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("unknown mechanism %q%s", mechanism,
		suggest.Hint(mechanism, []string{"plain", "scram-sha-256", "scram-sha-512"}))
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
