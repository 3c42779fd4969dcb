package daemontest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/cli"
)

// The verbs print to the process's own streams, so only one runs at a time.
var streams sync.Mutex

// Outcome is what a command printed, and its exit code.
type Outcome struct {
	Code           int
	Stdout, Stderr string
}

// Command runs a verb of `ingestd` in the test's process.
func Command(t testing.TB, args ...string) Outcome {
	t.Helper()
	folder := t.TempDir()
	stdout, err := os.Create(filepath.Join(folder, "stdout"))
	testenv.Must(t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(folder, "stderr"))
	testenv.Must(t, err)
	defer stderr.Close()

	streams.Lock()
	defer streams.Unlock()
	usualOut, usualErr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = stdout, stderr
	code := cli.Main(args)
	os.Stdout, os.Stderr = usualOut, usualErr

	printed, err := os.ReadFile(stdout.Name())
	testenv.Must(t, err)
	complained, err := os.ReadFile(stderr.Name())
	testenv.Must(t, err)
	return Outcome{code, string(printed), string(complained)}
}

// Command runs a verb against the rig's daemon.
func (r *Rig) Command(args ...string) Outcome {
	r.T.Helper()
	own := []string{"--url=" + r.URL(), "--token=" + r.Token}
	return Command(r.T, append(own, args...)...)
}
