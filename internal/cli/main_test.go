package cli_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/cli"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// With this variable set, the test binary is ingestd. So a test can give a verb its own folder, environment and signals.
const actAsIngestd = "INGESTD_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(actAsIngestd) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	daemontest.Main(m)
}

// shell runs ingestd as a process of its own.
type shell struct {
	t      *testing.T
	folder string
	env    []string
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	return &shell{t: t, folder: t.TempDir()}
}

// shellOf returns a shell in the folder of a running daemon, whose config is ingestd.yaml.
func shellOf(t *testing.T, config string) (*shell, *daemontest.Rig) {
	t.Parallel()
	rig := daemontest.Start(t, config)
	return &shell{t, rig.Folder, []string{"INGESTD_URL=" + rig.URL()}}, rig
}

// command splits a line at its spaces.
func (s *shell) command(line string) *exec.Cmd {
	self, err := os.Executable()
	testenv.Must(s.t, err)
	command := exec.CommandContext(s.t.Context(), self, strings.Fields(line)...)
	// The race detector would otherwise sleep for a second at each exit.
	command.Dir, command.Env = s.folder, append(append(os.Environ(), actAsIngestd+"=1", "GORACE=atexit_sleep_ms=0"), s.env...)
	return command
}

func (s *shell) run(line string) daemontest.Outcome {
	var stdout, stderr bytes.Buffer
	command := s.command(line)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		testenv.Must(s.t, err)
	}
	return daemontest.Outcome{Code: command.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// expect runs a line that must exit with a code and print some texts, to either stream. A run of blanks counts as one space.
func (s *shell) expect(line string, code int, texts ...string) (stdout string) {
	s.t.Helper()
	outcome := s.run(line)
	printed := strings.Join(strings.Fields(outcome.Stdout+outcome.Stderr), " ")
	if outcome.Code != code {
		s.t.Errorf("ingestd %s: exit code %d, want %d: %s", line, outcome.Code, code, printed)
	}
	for _, text := range texts {
		if !strings.Contains(printed, text) {
			s.t.Errorf("ingestd %s: %q is not in %s", line, text, printed)
		}
	}
	return outcome.Stdout
}

func (s *shell) write(name, content string) {
	testenv.Must(s.t, os.WriteFile(s.folder+"/"+name, []byte(content), 0o600))
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}
