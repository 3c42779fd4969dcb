package cli_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// alone is a config that needs no broker, since the daemon then runs the embedded one.
const alone = `
http: {listen: "127.0.0.1:0"}
kafka: {embedded: {listen: "127.0.0.1:0"}}
topics:
  m.d.coils: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}
`

// process is `ingestd run`, with its log.
type process struct {
	*exec.Cmd
	t      *testing.T
	stderr io.ReadCloser
	log    *bufio.Scanner
}

type logLine struct{ Msg, URL string }

// startDaemon returns once the daemon is ready, and points the shell's later commands at it.
func (s *shell) startDaemon(config string) *process {
	s.write("ingestd.yaml", config)
	p := &process{Cmd: s.command("run -c ingestd.yaml"), t: s.t}
	stderr, err := p.StderrPipe()
	testenv.Must(s.t, err)
	p.stderr, p.log = stderr, bufio.NewScanner(stderr)
	testenv.Must(s.t, p.Start())
	s.t.Cleanup(func() {
		// The test's end has killed the daemon. The log ends once its broker has gone too, and has let go of the folder.
		_, _ = io.Copy(io.Discard, stderr)
		_ = p.Wait()
	})
	s.env = []string{"INGESTD_URL=" + p.awaitLog("ready").URL}
	return p
}

// awaitLog reads the log up to a message. Every line must be JSON.
func (p *process) awaitLog(message string) logLine {
	p.t.Helper()
	giveUp := time.AfterFunc(time.Minute, func() { _ = p.Process.Kill() })
	defer giveUp.Stop()
	for p.log.Scan() {
		var line logLine
		if err := json.Unmarshal(p.log.Bytes(), &line); err != nil {
			p.t.Errorf("a line of the log is not JSON: %s", p.log.Bytes())
		}
		if line.Msg == message {
			return line
		}
	}
	p.t.Fatalf("the log ended without %q", message)
	return logLine{}
}

func TestADaemonReloadsAndStopsOnItsSignals(t *testing.T) {
	s := newShell(t)
	daemon := s.startDaemon(alone)
	s.write("ingestd.yaml", alone+"  m.d.added: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}\n")
	testenv.Must(t, daemon.Process.Signal(syscall.SIGHUP))
	daemon.awaitLog("reloaded")
	s.write("rows.csv", "time,k,value\n2025-03-01T12:00:00Z,a,7\n")
	s.expect("send m.d.added rows.csv", 0)
	s.expect("flush", 0)
	s.expect("status", 0, "(the embedded broker)", "m.d.added 1 1 1 0 ")

	testenv.Must(t, daemon.Process.Signal(syscall.SIGTERM))
	daemon.awaitLog("stopped")
	testenv.Must(t, daemon.Wait())
	s.env = []string{"XDG_CACHE_HOME=" + t.TempDir()}
	s.expect("read m.d.added --archive data/cold", 0, "2025-03-01T12:00:00.000000000Z,a,,7")
}

func TestOneFolderHasOneDaemonAndItsBrokerGoesWithIt(t *testing.T) {
	s := newShell(t)
	daemon := s.startDaemon(alone)
	s.expect("flush", 0)
	s.expect("run -c ingestd.yaml", 1, "in use by another ingestd")
	s.expect("status --ready", 0)

	testenv.Must(t, daemon.Process.Kill())
	// The broker writes to the same log, so the log ends only when both have gone.
	giveUp := time.AfterFunc(time.Minute, func() { daemon.stderr.Close() })
	_, _ = io.Copy(io.Discard, daemon.stderr)
	if !giveUp.Stop() {
		t.Error("the broker has outlived its daemon")
	}
}

func TestADaemonDoesNotPublishToAStrangerOnItsBrokersPort(t *testing.T) {
	s := newShell(t)
	stranger := daemontest.NewBroker(t)
	s.write("c.yaml", "http: {listen: '127.0.0.1:0'}\ntopics: {a.lost: {class: event}}\nkafka: {embedded: {listen: '"+stranger.Address()+"'}}")
	s.expect("run -c c.yaml", 1, "address already in use", "kafka.embedded.listen")
}
