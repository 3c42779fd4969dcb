package daemontest

import (
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
)

// Broker is a kfake broker that keeps its address and its records while it is stopped.
type Broker struct {
	// Cluster is nil while the broker is stopped.
	*kfake.Cluster
	t         testing.TB
	folder    string
	clusterID string
	listener  net.Listener
	door      atomic.Pointer[door]
}

// NewBroker starts an empty broker, which stops with the test.
func NewBroker(t testing.TB) *Broker { return newBroker(t, rand.Text()) }

// NewEmbeddedBroker starts one that a daemon takes for an embedded broker, and so keeps small.
func NewEmbeddedBroker(t testing.TB) *Broker { return newBroker(t, kafka.EmbeddedPrefix+rand.Text()) }

func newBroker(t testing.TB, clusterID string) *Broker {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	b := &Broker{t: t, folder: t.TempDir(), clusterID: clusterID, listener: listener}
	var accepting sync.WaitGroup
	accepting.Go(b.accept)
	t.Cleanup(func() {
		b.Stop()
		listener.Close()
		accepting.Wait()
	})
	b.Start()
	return b
}

// Address is where the broker listens.
func (b *Broker) Address() string { return b.listener.Addr().String() }

// accept hangs up while the broker is stopped. The port stays taken, so that no other test gets it.
func (b *Broker) accept() {
	for {
		conn, err := b.listener.Accept()
		if err != nil {
			return
		}
		if open := b.door.Load(); open == nil || !open.admit(conn) {
			conn.Close()
		}
	}
}

// Start runs a broker that is stopped.
func (b *Broker) Start() {
	if b.Cluster != nil {
		return
	}
	open := &door{address: b.listener.Addr(), arrivals: make(chan net.Conn), closed: make(chan struct{})}
	var err error
	b.Cluster, err = kfake.NewCluster(
		kfake.NumBrokers(1), kfake.ClusterID(b.clusterID), kfake.DataDir(filepath.Join(b.folder, "log")),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return open, nil }),
		kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1", "log.cleaner.backoff.ms": "31536000000"}),
	)
	testenv.Must(b.t, err)
	b.door.Store(open)
}

// Stop takes the broker away, if it is running.
func (b *Broker) Stop() {
	if open := b.door.Swap(nil); open != nil {
		open.Close()
		b.Close()
		b.Cluster = nil
	}
}

// Wipe restarts the broker as the same cluster, with no topic.
func (b *Broker) Wipe() { b.RollBack(b.t.TempDir()) }

// Replace restarts the broker as another cluster, with no topic.
func (b *Broker) Replace() {
	b.clusterID = rand.Text()
	b.Wipe()
}

// Backup restarts the broker, and returns a copy of what it holds.
func (b *Broker) Backup() (folder string) {
	b.Stop()
	defer b.Start()
	return CopyFolder(b.t, b.folder)
}

// RollBack restarts the broker with what it held at a backup.
func (b *Broker) RollBack(backup string) {
	b.Stop()
	b.folder = CopyFolder(b.t, backup)
	b.Start()
}

// CopyFolder returns a temporary copy of a folder, which is empty if there is none.
func CopyFolder(t testing.TB, folder string) string {
	copied := t.TempDir()
	if _, err := os.Stat(folder); err == nil {
		testenv.Must(t, os.CopyFS(copied, os.DirFS(folder)))
	}
	return copied
}

// door is the listener of one run of the broker. Closing it ends the connections that it let in.
type door struct {
	address  net.Addr
	arrivals chan net.Conn
	closed   chan struct{}

	mu       sync.Mutex
	admitted []net.Conn
	once     sync.Once
}

func (d *door) admit(conn net.Conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case d.arrivals <- conn:
		d.admitted = append(d.admitted, conn)
		return true
	case <-d.closed:
		return false
	}
}

func (d *door) Accept() (net.Conn, error) {
	select {
	case conn := <-d.arrivals:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *door) Close() error {
	d.once.Do(func() { close(d.closed) })
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range d.admitted {
		conn.Close()
	}
	return nil
}

func (d *door) Addr() net.Addr { return d.address }
