package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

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
	// Keys has those of the daemons whose records a head may vouch for.
	Keys *Keyring
}

// Keeper puts signed heads and copies of the records in the archive, which Kafka's administrators cannot change. It is safe for concurrent use.
type Keeper struct {
	KeeperOptions

	// turn guards the fields below. It is a channel so that a caller can stop waiting for it.
	turn chan struct{}
	// auditAtLastHead has, for each topic, how far Kafka had confirmed its machine's audit log at the topic's last head.
	auditAtLastHead map[string]spool.Position
	// unfiled has the topics whose files may lack records, and since when.
	unfiled map[string]time.Time
}

// headBookmark is the last record that the heads in one archive cover.
type headBookmark struct {
	record.Place
	Archive string `json:"archive,omitempty"`
}

// NewKeeper returns a keeper. It contacts nobody.
func NewKeeper(options KeeperOptions) *Keeper {
	if listed := options.Keys.Listed; len(listed) > 0 && options.Signer.Lost == nil && listed[KeyID(options.Signer.Public())] == nil {
		slog.Warn("the signing key is not among chain.trusted_keys, so `ingestd verify` will refuse this daemon's records")
	}
	return &Keeper{KeeperOptions: options, turn: make(chan struct{}, 1), auditAtLastHead: map[string]spool.Position{}, unfiled: map[string]time.Time{}}
}

// Keep writes a head for each command and audit topic that has grown, and files the records that have waited for so long.
// Every command adds to its machine's audit log, so Kafka is asked only about machines whose log has grown.
func (k *Keeper) Keep(ctx context.Context, topics *topology.Topology, fileAfter time.Duration) error {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	errs := []error{k.Audit.Save()}
	if k.Signer.Lost != nil { // the daemon reports that
		return errs[0]
	}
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
		k.auditAtLastHead[topic.Name], k.unfiled[topic.Name] = confirmed, cmp.Or(k.unfiled[topic.Name], time.Now())
	}
	for topic, since := range k.unfiled {
		if time.Since(since) < fileAfter {
			continue
		} else if err := k.fileRecords(ctx, topic); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", topic, err))
			continue
		}
		delete(k.unfiled, topic)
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
	grown, trusted := map[string]Ref{}, k.Keys.Trusted()
	_, err = k.Cluster.Scan(ctx, partition, from, func(r *kgo.Record) error {
		if s, err := trusted.Check(topic, r); err == nil && s.Position >= grown[s.Chain].Position {
			grown[s.Chain] = s.Ref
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
