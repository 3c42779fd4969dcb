package embedded

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// SupervisedFlag tells `ingestd broker` that a Supervisor started it.
	SupervisedFlag = "--supervised"

	listenerDescriptor = 3
	restartDelay       = 500 * time.Millisecond
	stopWait           = 3 * time.Second
)

// Supervisor runs the broker as a child process, so that its crashes are not the daemon's.
// It holds the port itself: a daemon must never publish to a stranger who took it.
type Supervisor struct {
	address  string
	listener *os.File
	log      Log
}

// NewSupervisor claims the broker's port.
func NewSupervisor(ctx context.Context, address string, log Log) (*Supervisor, error) {
	listener, err := retry(ctx, handoverWait, syscall.EADDRINUSE, func() (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	})
	if err != nil {
		return nil, fmt.Errorf("embedded broker: %w; set kafka.embedded.listen, or kafka.brokers to use the broker that is there", err)
	}
	defer listener.Close()
	file, err := listener.(*net.TCPListener).File()
	return &Supervisor{listener.Addr().String(), file, log}, err
}

// Address is where the broker listens.
func (s *Supervisor) Address() string { return s.address }

// Run keeps a broker running until ctx ends.
func (s *Supervisor) Run(ctx context.Context) {
	defer s.listener.Close()
	for {
		err := s.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		slog.Error("the embedded broker stopped, and will be started again", "error", err)
		if !sleep.For(ctx, restartDelay) {
			return
		}
	}
}

func (s *Supervisor) runOnce(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.CommandContext(ctx, self, "broker", "--listen", s.address, "--data", s.log.Folder,
		"--segment-size", strconv.FormatInt(s.log.SegmentSize, 10), SupervisedFlag)
	child.Stderr = os.Stderr
	child.ExtraFiles = []*os.File{s.listener}
	// In its own process group, the broker outlives a Ctrl-C for long enough to take the daemon's last records.
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := child.StdinPipe()
	if err != nil {
		return err
	}
	child.Cancel, child.WaitDelay = lifeline.Close, stopWait
	return child.Run()
}

// ServeSupervised is the child's side: it serves the inherited port until its parent is gone.
func ServeSupervised(ctx context.Context, log Log) error {
	inherited := os.NewFile(listenerDescriptor, "listener")
	listener, err := net.FileListener(inherited)
	if err != nil {
		return fmt.Errorf("the embedded broker could not take over its port from the daemon: %w", err)
	}
	inherited.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of it means that the parent is gone
		cancel()
	}()
	return Serve(ctx, listener, log, time.Minute)
}
