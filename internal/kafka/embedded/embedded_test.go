package embedded_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
	"github.com/ingestd/ingestd/internal/kafka/embedded"
)

// TestMain stands in for `ingestd broker --supervised`, since a supervisor runs its own binary.
func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, embedded.SupervisedFlag) {
		os.Exit(m.Run())
	}
	folder := os.Args[slices.Index(os.Args, "--data")+1]
	err := os.WriteFile(folder+".pid", []byte(strconv.Itoa(os.Getpid())), 0o600)
	if errors.Join(err, embedded.ServeSupervised(context.Background(), embedded.Log{Folder: folder})) != nil {
		os.Exit(1)
	}
}

func await(t *testing.T, address string) (b *brokertest.Broker, id string) {
	t.Helper()
	b = brokertest.Connect(t, kafka.Options{Brokers: []string{address}})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		id, err := b.ID(t.Context())
		if err == nil {
			return b, id
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestRecordsAndTheClusterIDOutliveACrashAndAStop(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "broker")
	supervisor, err := embedded.NewSupervisor(t.Context(), "127.0.0.1:0", embedded.NewLog(folder, 1<<30))
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { supervisor.Run(ctx) })
	t.Cleanup(running.Wait)
	b, id := await(t, supervisor.Address())
	b.AddTopic("t", 1)
	b.Produce("t", brokertest.Records(0, "a", "b")...)
	if !strings.HasPrefix(id, kafka.EmbeddedPrefix+"-") {
		t.Errorf("the cluster id is %q", id)
	}
	expectSame := func(after, address string) {
		if b, again := await(t, address); again != id || !slices.Equal(b.Values("t", 0), []string{"a", "b"}) {
			t.Errorf("after %s, the cluster %s has become %s, with %v", after, id, again, b.Values("t", 0))
		}
	}

	child := func() int {
		text, _ := os.ReadFile(folder + ".pid")
		pid, _ := strconv.Atoi(string(text))
		return pid
	}
	first := child()
	if first <= 0 {
		t.Fatal("the broker did not give its process id")
	}
	testenv.Must(t, syscall.Kill(first, syscall.SIGKILL))
	for deadline := time.Now().Add(time.Minute); child() == first && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	expectSame("a crash", supervisor.Address())

	cancel()
	running.Wait()
	address, stop, err := embedded.Open(t.Context(), folder)
	testenv.Must(t, err)
	defer stop()
	expectSame("a stop", address)
}

func TestOneFolderHasOneBroker(t *testing.T) {
	t.Parallel()
	log := embedded.Log{Folder: t.TempDir()}
	listen := func() net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		return listener
	}
	if _, _, err := embedded.Open(t.Context(), log.Folder); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening an empty folder gave %v", err)
	}
	listener, ended := listen(), make(chan error, 1)
	go func() { ended <- embedded.Serve(t.Context(), listener, log, 0) }()
	t.Cleanup(func() { testenv.Must(t, <-ended) })
	await(t, listener.Addr().String())
	if err := embedded.Serve(t.Context(), listen(), log, 0); !errors.Is(err, disk.ErrLocked) {
		t.Errorf("a second broker gave %v", err)
	}
}

func TestOnlyLoopbackAddressesAreValid(t *testing.T) {
	t.Parallel()
	for address, valid := range map[string]bool{"127.0.0.1:9092": true, "[::1]:1": true, "localhost:1": true, "0.0.0.0:9092": false, ":9092": false, "9092": false} {
		if err := embedded.ValidateAddress(address); (err == nil) != valid {
			t.Errorf("%s gave %v", address, err)
		}
	}
}
