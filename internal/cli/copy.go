package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/migrate"
)

type copyVerb struct {
	Kafka   copyKafkaVerb   `cmd:"" help:"Copy every topic from the old cluster to kafka.brokers, while the daemon is stopped."`
	Archive copyArchiveVerb `cmd:"" help:"Copy a cold store, or add what an earlier copy lacks. This is also the backup."`
}

type copyKafkaVerb struct {
	clusterFlags
	From       []string `xor:"source" placeholder:"HOST:PORT" help:"The old cluster's brokers. By default it is the embedded broker in data_dir."`
	FromConfig string   `xor:"source" placeholder:"FILE" help:"A config that names the old cluster, for one that needs TLS or a login."`
}

func (v *copyKafkaVerb) Run(ctx context.Context) error {
	source := kafka.Options{Brokers: v.From}
	if v.FromConfig != "" {
		old, err := config.Load(v.FromConfig)
		if err != nil {
			return fmt.Errorf("--from-config: %w", err)
		}
		source = old.Connection
	}
	c, destination, err := v.connect()
	if err != nil {
		return err
	}
	defer destination.Close()
	if len(c.Connection.Brokers) == 0 {
		return fmt.Errorf("%s has no kafka.brokers: name the new cluster there first", v.Config)
	}
	stopShowing := showWhile(func(waited time.Duration) string { return "Copying: " + waited.String() })
	copied, err := migrate.CopyKafka(ctx, migrate.Daemon{DataDir: c.DataDir, Topology: c.Rules.Topology, Replication: c.Kafka.Replication}, source, destination)
	stopShowing()
	if err != nil {
		return err
	}
	if v.JSON {
		return printJSON(copied)
	}
	return printCopiedCluster(copied)
}

func printCopiedCluster(copied *migrate.CopiedCluster) error {
	topics := newTable(os.Stdout, "TOPIC", "RECORDS COPIED", "ALREADY THERE")
	for _, topic := range copied.Topics {
		if topic.Records+topic.Present > 0 {
			topics.row(topic.Topic, humanize.Comma(topic.Records), humanize.Comma(topic.Present))
		}
	}
	err := topics.end()
	fmt.Println()
	if len(copied.LeftBehind) > 0 {
		fmt.Println("These topics were not copied, because the config does not have them:", printable(strings.Join(copied.LeftBehind, ", ")))
	}
	fmt.Printf("The daemon now belongs to the cluster %s, and can be started. The old cluster's records are unchanged.\n", printable(copied.Cluster))
	return err
}

type copyArchiveVerb struct {
	From string `arg:"" help:"A cold store: a folder, or s3://BUCKET/PREFIX. A daemon may be using it."`
	To   string `arg:"" help:"An empty place, or an earlier copy of the same archive."`
	jsonFlag
}

func (v *copyArchiveVerb) Run(ctx context.Context) error {
	from, fromErr := coldstore.ParseLocation(v.From)
	to, toErr := coldstore.ParseLocation(v.To)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return usageError{err}
	}
	if from.Contains(&to) || to.Contains(&from) {
		return usageError{fmt.Errorf("%s and %s are one place, or one lies within the other: copy to another place", &from, &to)}
	}
	source, fromErr := from.Open("", "")
	destination, toErr := to.Open("copy", os.TempDir())
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	if err := destination.Sweep(); err != nil {
		return fmt.Errorf("clear what a broken copy left in %s: %w", &to, err)
	}
	stopShowing := showWhile(func(waited time.Duration) string { return "Copying: " + waited.String() })
	copied, err := migrate.CopyArchive(ctx, source, destination)
	stopShowing()
	if err != nil {
		return err
	}
	if v.JSON {
		return printJSON(copied)
	}
	fmt.Printf("Copied %s (%s) to %s, which had the other %s already.\n",
		english.Plural(copied.Files, "file", ""), humanize.IBytes(uint64(copied.Bytes)), printable(to.String()), humanize.Comma(int64(copied.Present)))
	return nil
}

func (*copyVerb) Help() string {
	return example("copy archive data/cold /backup/cold", "copy kafka -c ingestd.yaml")
}
func (*copyKafkaVerb) Help() string {
	return example("copy kafka -c ingestd.yaml", "copy kafka -c ingestd.yaml --from old-kafka:9092")
}
func (*copyArchiveVerb) Help() string {
	return example("copy archive data/cold /backup/cold", "copy archive data/cold s3://archive/daq")
}
