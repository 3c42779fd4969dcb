// Package embedded runs the embedded broker: franz-go's kfake with a data directory.
package embedded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/kafka"
)

const (
	// The spool stops when twice this much of the disk is free, so the broker can always drain it.
	diskReserve = 128 << 20
	// A killed daemon's broker takes a moment to let go of its port and folder.
	handoverWait = 5 * time.Second

	smallestSegment = 1 << 20
	largestSegment  = 16 << 20

	logFolder = "log"
)

// ValidateAddress refuses an address beyond loopback: one malformed request can crash the broker.
func ValidateAddress(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%q is not HOST:PORT", address)
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("the embedded broker listens on loopback only, not on %q; other hosts need Apache Kafka", host)
	}
	return nil
}

// Log says where a broker keeps its topics.
type Log struct {
	Folder string
	// SegmentSize is how many bytes of deleted records a partition can keep on disk. Zero is the largest size.
	SegmentSize int64
}

// NewLog returns a log whose segments are small compared with maxSize, so that deleting records soon frees disk space.
func NewLog(folder string, maxSize int64) Log {
	return Log{folder, min(max(maxSize/16, smallestSegment), largestSegment)}
}

// Serve runs a broker on a listener until ctx ends, then saves its state.
// It waits up to lockWait for another broker to leave the folder.
func Serve(ctx context.Context, listener net.Listener, log Log, lockWait time.Duration) error {
	stop, err := start(ctx, listener, log, lockWait)
	if err != nil {
		return err
	}
	slog.Info("embedded broker is up", "listen", listener.Addr().String(), "data", log.Folder)
	<-ctx.Done()
	stop()
	return nil
}

// Open serves the folder that a broker has left, in this process and on a free port of loopback. The caller must stop it.
func Open(ctx context.Context, folder string) (address string, stop func(), err error) {
	if _, err := os.Stat(filepath.Join(folder, logFolder)); err != nil {
		return "", nil, fmt.Errorf("%s is not the folder of an embedded broker: %w", folder, err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	stop, err = start(ctx, listener, Log{Folder: folder}, handoverWait)
	return listener.Addr().String(), stop, err
}

// start takes over the listener, and closes it if the broker cannot start.
func start(ctx context.Context, listener net.Listener, log Log, lockWait time.Duration) (stop func(), err error) {
	lock, err := retry(ctx, lockWait, disk.ErrLocked, func() (io.Closer, error) { return disk.Lock(log.Folder) })
	if err != nil {
		listener.Close()
		return nil, err
	}
	cluster, err := newCluster(listener, log)
	if err != nil {
		listener.Close()
		lock.Close()
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	for _, write := range []kmsg.Key{kmsg.Produce, kmsg.CreateTopics} {
		cluster.ControlKey(write.Int16(), refuseWhenFull(cluster, log.Folder))
	}
	return func() {
		listener.Close() // before the slow part, for a successor that wants the port
		cluster.Close()
		lock.Close()
	}, nil
}

func newCluster(listener net.Listener, log Log) (*kfake.Cluster, error) {
	if err := os.Chmod(log.Folder, 0o700); err != nil {
		return nil, err
	}
	return kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil }),
		kfake.ClusterID(kafka.EmbeddedPrefix+"-"+strings.ToLower(rand.Text()[:10])), // for a new folder; an old one has its own
		kfake.DataDir(filepath.Join(log.Folder, logFolder)),
		kfake.SyncWrites(),
		// kfake's compaction and expiry can each lose records, so its cleaner never runs.
		kfake.BrokerConfigs(map[string]string{
			"log.retention.ms":       "-1",
			"log.segment.bytes":      strconv.FormatInt(cmp.Or(log.SegmentSize, largestSegment), 10),
			"log.cleaner.backoff.ms": "31536000000",
		}),
	)
}

// refuseWhenFull hangs up on writes near the end of the disk, where kfake would report them as done.
func refuseWhenFull(cluster *kfake.Cluster, folder string) func(kmsg.Request) (kmsg.Response, error, bool) {
	wasFull := false
	return func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		free, total, err := disk.OS.Space(folder)
		full := err == nil && free < min(diskReserve, total/16)
		if full && !wasFull {
			slog.Warn("the embedded broker refuses writes, because its disk is nearly full", "free_bytes", free)
		}
		if wasFull = full; full {
			return nil, errors.New("disk nearly full"), true
		}
		return nil, nil, false
	}
}

func retry[T any](ctx context.Context, patience time.Duration, busy error, try func() (T, error)) (T, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		result, err := try()
		if !errors.Is(err, busy) || time.Now().After(deadline) || ctx.Err() != nil {
			return result, err
		}
	}
}
