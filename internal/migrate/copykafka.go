package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/embedded"
	"github.com/ingestd/ingestd/internal/kafka/move"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Daemon is what a copy needs of a stopped daemon's config.
type Daemon struct {
	DataDir     string
	Topology    *topology.Topology
	Replication int
}

// CopiedCluster is what CopyKafka did.
type CopiedCluster struct {
	// Cluster is the id of the one that the daemon uses from now on.
	Cluster string        `json:"cluster"`
	Topics  []move.Copied `json:"topics"`
	// LeftBehind is the source's topics that the config does not have.
	LeftBehind []string `json:"left_behind"`
}

// CopyKafka moves a stopped daemon to another cluster, with all that the source holds.
// A source without brokers is the embedded broker's folder in the data directory.
func CopyKafka(ctx context.Context, d Daemon, source kafka.Options, destination *kafka.Cluster) (*CopiedCluster, error) {
	if _, err := os.Stat(d.DataDir); err != nil {
		return nil, fmt.Errorf("the daemon has never run with this data_dir, so it has nothing to move: %w", err)
	}
	lock, err := disk.Lock(d.DataDir)
	if err != nil {
		return nil, fmt.Errorf("stop the daemon first: the data directory %w", err)
	}
	defer lock.Close()
	if len(source.Brokers) == 0 {
		address, stop, err := embedded.Open(ctx, filepath.Join(d.DataDir, "broker"))
		if err != nil {
			return nil, fmt.Errorf("%w; if the old cluster is another one, name it with --from", err)
		}
		defer stop()
		source.Brokers = []string{address}
	}
	old, err := kafka.Connect(source)
	if err != nil {
		return nil, err
	}
	defer old.Close()
	return moveTo(ctx, d, &move.Move{From: old, To: destination, Replication: d.Replication})
}

// moveTo changes the identity last, so that a daemon that starts after a broken copy writes nothing to the new cluster.
func moveTo(ctx context.Context, d Daemon, m *move.Move) (*CopiedCluster, error) {
	bookmarks := jsonfile.Folder(filepath.Join(d.DataDir, "bookmarks"))
	identity, err := kafka.LoadIdentity(bookmarks)
	if err != nil {
		return nil, err
	}
	claims, err := ledger.Open(jsonfile.Folder(filepath.Join(d.DataDir, "ledger")))
	if err != nil {
		return nil, err
	}
	copied := &CopiedCluster{Topics: []move.Copied{}, LeftBehind: []string{}}
	if copied.Cluster, err = m.Begin(ctx, identity); err != nil {
		return nil, err
	}
	// What hosts once said of themselves would look like news in the copy.
	reports := d.Topology.Own(topology.HostReported)
	m.Topics = slices.DeleteFunc(d.Topology.Stored(), func(topic *topology.Topic) bool { return topic == reports })
	m.Topics = append(m.Topics, loss.Stranded(d.Topology, claims)...)
	others, err := m.LeftBehind(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the old cluster's topics: %w", err)
	}
	copied.LeftBehind = append(copied.LeftBehind, slices.DeleteFunc(others, func(name string) bool { return name == reports.Name })...)
	topics, err := m.Run(ctx)
	if errors.Is(err, move.ErrOtherRecords) && identity.ID() == copied.Cluster {
		return nil, errors.New("nothing was copied, because the daemon already uses the cluster in kafka.brokers, and that has newer records")
	} else if err != nil {
		return nil, err
	}
	copied.Topics = append(copied.Topics, topics...)
	if err := events.MoveBookmarks(ctx, bookmarks, m); err != nil {
		return nil, err
	}
	// The old cluster may have lost samples of late, and an audit of the new one shows that.
	if err := alarmAll(claims); err != nil {
		return nil, err
	}
	return copied, identity.Set(copied.Cluster)
}
