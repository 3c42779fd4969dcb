package chain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// KeeperOptions is what a keeper works with.
type KeeperOptions struct {
	Cluster *kafka.Cluster
	Archive *archive.Archive
	Audit   *Audit
	Signer  *Signer
	// TrustedKeys are the keys of the other daemons whose records a head may vouch for. The signer's own key is always trusted.
	TrustedKeys Trusted
}

// Keeper puts signed heads in the archive, which Kafka's administrators cannot change. It is safe for concurrent use.
type Keeper struct {
	KeeperOptions
	trusted Trusted

	// turn guards auditAtLastHead. It is a channel so that a caller can stop waiting for it.
	turn chan struct{}
	// auditAtLastHead has, for each topic, how far Kafka had confirmed its machine's audit log at the topic's last head.
	auditAtLastHead map[string]spool.Position
}

// headBookmark is the last record that the heads in one archive cover.
type headBookmark struct {
	record.Place
	Archive string `json:"archive,omitempty"`
}

// NewKeeper returns a keeper. It contacts nobody.
func NewKeeper(options KeeperOptions) *Keeper {
	own := options.Signer.Public()
	if len(options.TrustedKeys) > 0 && options.TrustedKeys[KeyID(own)] == nil {
		slog.Warn("the signing key is not among chain.trusted_keys, so `ingestd verify` will refuse this daemon's records")
	}
	trusted := Trust(own)
	maps.Copy(trusted, options.TrustedKeys)
	return &Keeper{KeeperOptions: options, trusted: trusted, turn: make(chan struct{}, 1), auditAtLastHead: map[string]spool.Position{}}
}

// KeepHeads writes a head for each command and audit topic that has grown. Every command
// adds to its machine's audit log, so Kafka is asked only about machines whose log has grown.
func (k *Keeper) KeepHeads(ctx context.Context, topics *topology.Topology) error {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	errs := []error{k.Audit.Save()}
	for _, topic := range topics.Topics() {
		audit := topology.AuditName(topic.Name)
		if !topic.Class.Permanent() || topics.Lookup(audit) == nil {
			continue
		}
		confirmed := k.Audit.Spool.Log(audit).Confirmed()
		if confirmed == k.auditAtLastHead[topic.Name] {
			continue
		}
		if err := k.keepHead(ctx, topic.Name); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", topic.Name, err))
			continue
		}
		k.auditAtLastHead[topic.Name] = confirmed
	}
	return errors.Join(errs...)
}

// Forget has every chain get a new head, because its last one may be missing from an archive that was adopted.
func (k *Keeper) Forget(ctx context.Context, topics *topology.Topology) (err error) {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	clear(k.auditAtLastHead)
	for _, topic := range topics.Topics() {
		if topic.Class.Permanent() {
			err = errors.Join(err, k.Audit.Bookmarks.Save("head."+topic.Name, headBookmark{}))
		}
	}
	return err
}

// keepHead writes a head with the last record of each chain that has grown in Kafka, if any has.
func (k *Keeper) keepHead(ctx context.Context, topic string) error {
	archiveID, err := k.Archive.ID(ctx)
	if err != nil {
		return err
	}
	partitions, err := k.Cluster.Partitions(ctx, topic)
	if err != nil {
		return err
	}
	partition := &partitions[0]
	var last headBookmark
	if err := k.Audit.Bookmarks.Load("head."+topic, &last); err != nil {
		return err
	}
	sameLog, err := last.Holds(ctx, k.Cluster, partition)
	if err != nil {
		return err
	}
	// A topic that was created anew, or an archive that was adopted since, needs a head for every chain.
	from := partition.Start
	if sameLog && last.Archive == archiveID {
		from = max(from, last.Offset+1)
	}
	grown := map[string]Ref{}
	_, err = k.Cluster.Scan(ctx, partition, from, func(r *kgo.Record) error {
		if s, err := k.trusted.check(topic, r); err == nil && s.Position >= grown[s.Chain].Position {
			grown[s.Chain] = s.ref
		}
		last = headBookmark{record.PlaceOf(partition, r), archiveID}
		return nil
	})
	if err != nil || len(grown) == 0 {
		return err
	}
	name, content := newHeadFile(k.Signer, topic, slices.Collect(maps.Values(grown)))
	if err := k.Archive.PutHead(ctx, topic, name, content); err != nil {
		return err
	}
	return k.Audit.Bookmarks.Save("head."+topic, last)
}
