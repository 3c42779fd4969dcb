package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

const topicName = "m.d.s"

var schema = &topology.Schema{Key: "id", Fields: []topology.Field{{Name: "text", Type: topology.String}}}

type counter struct{ atomic.Int64 }

func (c *counter) Add(n float64) { c.Int64.Add(int64(n)) }

type deafObserver struct{}

func (deafObserver) Synced(string, int)                 {}
func (deafObserver) Damaged(string, int64, bool, error) {}

// rig is a publisher between a real spool and a broker whose folder can be put back to an earlier copy.
type rig struct {
	t      *testing.T
	folder string
	grace  time.Duration

	// listener outlasts the brokers, so that no other test can take their port in between.
	listener *net.TCPListener
	broker   *kfake.Cluster
	cluster  *kafka.Cluster

	*Publisher
	spool              *spool.Spool
	published, rewinds counter
	stop               func()
	// written is the text of every sample that was acknowledged.
	written []string
}

// borrowedListener interrupts its broker's Accept in place of closing the port.
type borrowedListener struct {
	*net.TCPListener
	closed atomic.Bool
}

func (l *borrowedListener) Close() error {
	l.closed.Store(true)
	return nil
}

func (l *borrowedListener) Accept() (net.Conn, error) {
	for !l.closed.Load() {
		_ = l.SetDeadline(time.Now().Add(20 * time.Millisecond))
		if conn, err := l.TCPListener.Accept(); err == nil && !l.closed.Load() {
			return conn, nil
		} else if err == nil {
			conn.Close()
		}
	}
	return nil, net.ErrClosed
}

func newRig(t *testing.T, partitions int32, grace time.Duration, settings map[string]string) *rig {
	t.Parallel()
	r := &rig{t: t, folder: t.TempDir(), grace: grace}
	var err error
	r.listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	r.startBroker()
	testenv.Must(t, r.broker.CreateTopic(topicName, partitions, settings))
	r.cluster, err = kafka.Connect(kafka.Options{Brokers: []string{r.listener.Addr().String()}, Compression: "none"})
	testenv.Must(t, err)
	r.start()
	t.Cleanup(func() {
		r.stop()
		r.cluster.Close()
		r.broker.Close()
		r.listener.Close()
	})
	return r
}

func (r *rig) startBroker() {
	var err error
	listen := func(string, string) (net.Listener, error) { return &borrowedListener{TCPListener: r.listener}, nil }
	r.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(listen), kfake.DataDir(filepath.Join(r.folder, "broker")))
	testenv.Must(r.t, err)
}

// backUpBroker returns a function that takes the broker back to this moment.
func (r *rig) backUpBroker() (rollBack func()) {
	live, backup := filepath.Join(r.folder, "broker"), filepath.Join(r.t.TempDir(), "backup")
	r.broker.Close()
	testenv.Must(r.t, os.CopyFS(backup, os.DirFS(live)))
	r.startBroker()
	return func() {
		r.broker.Close()
		testenv.Must(r.t, errors.Join(os.RemoveAll(live), os.CopyFS(live, os.DirFS(backup))))
		r.startBroker()
	}
}

// start opens the spool and publishes it, as a start of the daemon does.
func (r *rig) start() {
	books, err := ledger.Open(jsonfile.Folder(filepath.Join(r.folder, "ledger")))
	testenv.Must(r.t, err)
	r.spool, err = spool.Open(spool.Options{FS: disk.OS, Folder: filepath.Join(r.folder, "spool"), MaxSize: 64 << 20, Observer: deafObserver{}, Ledger: books})
	testenv.Must(r.t, err)
	r.Publisher = New(Options{
		Log: r.spool.Log(topicName), Book: books.Book(topicName), Cluster: r.cluster, Sign: func(string, *kgo.Record) error { return nil },
		Letters: &deadletter.Writer{Spool: r.spool, Metrics: metrics.New()}, Health: &health.Board{}, Grace: r.grace,
		TopicMissing: func(context.Context, int) {}, Published: &r.published, Rewinds: &r.rewinds,
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	running.Go(func() { _ = r.spool.Log(topology.DeadLetterName(topicName)).KeepSynced(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
		testenv.Must(r.t, r.spool.Close())
	}
}

// write acknowledges one block for each of some partitions.
func (r *rig) write(samples int, partitions ...int32) {
	for _, partition := range partitions {
		texts := make([]string, samples)
		for i := range texts {
			texts[i] = fmt.Sprintf("sample %06d", len(r.written)+i)
		}
		r.writeTexts(partition, texts...)
	}
}

func (r *rig) writeTexts(partition int32, texts ...string) {
	b := block.New(schema, block.Series{Key: "k"})
	for _, text := range texts {
		b.Rows, b.Times = b.Rows+1, append(b.Times, int64(len(r.written)))
		b.Columns[0].AppendCell([]byte(text))
		r.written = append(r.written, text)
	}
	r.append(&spool.Draft{
		Kind: spool.Block, Partition: partition, Samples: b.Rows, Key: "k", Value: b.AppendArrow(nil),
		Describe: func(extent *block.Extent) { extent.AddBlock(b) },
	})
}

func (r *rig) append(draft *spool.Draft) {
	batch := &spool.Batch{Log: r.Log}
	testenv.Must(r.t, errors.Join(batch.Add(draft), r.spool.Append(batch), r.Log.Sync()))
}

func (r *rig) drain() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	testenv.Must(r.t, r.Verify(ctx))
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("never saw that %s", what)
		}
	}
}

func (r *rig) partitions() (partitions []kafka.Partition) {
	r.eventually("the broker answers", func() bool {
		var err error
		partitions, err = r.cluster.Partitions(r.t.Context(), topicName)
		return err == nil
	})
	return partitions
}

func (r *rig) records(visit func(*kgo.Record)) {
	for _, partition := range r.partitions() {
		_, err := r.cluster.Scan(r.t.Context(), &partition, partition.Start, func(each *kgo.Record) error {
			visit(each)
			return nil
		})
		testenv.Must(r.t, err)
	}
}

// expectAllArrived drains the log, and checks that Kafka has each sample under a number of its own. It returns the count of repeats.
func (r *rig) expectAllArrived() (repeats int) {
	r.t.Helper()
	r.drain()
	byNumber, parts := map[string]string{}, new(record.Assembler)
	r.records(func(each *kgo.Record) {
		stamp, err := record.ReadStamp(each)
		if errors.Is(err, record.ErrForeign) {
			return
		}
		if record.IsPart(each) {
			if each, err = parts.Add(each, stamp, nil); each == nil {
				testenv.Must(r.t, err)
				return
			}
			defer parts.Forget(stamp)
		}
		b, err := record.Decode(each, &block.Decoder{}, &stamp)
		testenv.Must(r.t, err)
		for row := range b.Rows {
			number := fmt.Sprint(each.Partition, stamp.Source, stamp.Numbers.From+uint64(row))
			if byNumber[number] != "" {
				repeats++
			}
			byNumber[number] = string(b.Columns[0].Cell(row))
		}
	})
	if got, want := slices.Sorted(maps.Values(byNumber)), slices.Sorted(slices.Values(r.written)); !slices.Equal(got, want) {
		r.t.Fatalf("Kafka has %d samples, want %d: %.200q", len(got), len(want), got)
	}
	return repeats
}

func (r *rig) expectAlarms(want int) {
	r.t.Helper()
	if got, _ := r.Book.Alarms(); got != want {
		r.t.Errorf("the ledger has %d alarms, want %d", got, want)
	}
}

// produceForeign stores records of another writer in partition 0.
func (r *rig) produceForeign(count int) {
	producer, err := r.cluster.NewProducer(r.t.Context(), r.partitions(), kafka.DefaultBatchLimit)
	testenv.Must(r.t, err)
	defer producer.Close()
	round := producer.NewRound()
	for range count {
		round.Add(&kgo.Record{Value: []byte("foreign")})
	}
	producer.Seal(round)
	testenv.Must(r.t, producer.Send(r.t.Context(), round))
}
