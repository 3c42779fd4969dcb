package cli_test

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestKeysListsEachSeriesFromADaemonOrItsArchive(t *testing.T) {
	s, rig := shellOf(t, daemontest.Config)
	s.env = append(s.env, "XDG_CACHE_HOME="+t.TempDir())
	rig.Write(daemontest.Lines("coils", 1, 4))
	rig.Call("POST", "/v1/samples/coils", `{"k": "\u001b[2J", "value": 1}`) // printed as it is, this key would clear the screen
	rig.Flush()
	for _, source := range []string{"", " --archive data/cold"} {
		s.expect("keys m.d.coils"+source, 0, "a 1970-01-01T00:00:00.000000001Z 1970-01-01T00:00:00.000000003Z 3", `"\x1b[2J"`)
		s.expect("keys m.d.coils --key a --json"+source, 0, `"count": 3`)
	}
	s.expect("keys m.d.coil", 1, `did you mean "m.d.coils"`)
}

func TestStateShowsAndDeletesAKeyWhateverItsText(t *testing.T) {
	s, rig := shellOf(t, daemontest.Config)
	rig.Write("plug,k=.. value=1\nplug,k=a/b?c value=2")
	s.expect("state plug ..", 0, `"value":1`)
	s.expect("state plug a/b?c", 0, `"value":2`)
	s.expect("state plug .. --delete", 0)
	if left := s.expect("state plug", 0, `"a/b?c"`); strings.Contains(left, `".."`) {
		t.Errorf("the deleted key is in %s", left)
	}
}

func TestATailEndsWellOnlyWhenItIsInterrupted(t *testing.T) {
	s, rig := shellOf(t, daemontest.Config)
	rig.Flush()
	for _, interrupted := range []bool{true, false} {
		tail := s.command("tail m.d.*")
		reader, writer := io.Pipe()
		tail.Stdout, tail.Stderr = writer, writer
		testenv.Must(t, tail.Start())
		ended := make(chan error, 1)
		go func() {
			ended <- tail.Wait()
			writer.Close()
		}()
		lines := bufio.NewReader(reader)
		first, _ := lines.ReadString('\n')
		rig.Write("coils,k=a value=7")
		second, _ := lines.ReadString('\n')
		if !strings.Contains(first, "following m.d.*") || !strings.Contains(second, `"value":7`) {
			t.Errorf("the tail began with %q and %q", first, second)
		}

		if interrupted {
			testenv.Must(t, tail.Process.Signal(os.Interrupt))
		} else {
			rig.Stop()
		}
		rest, _ := io.ReadAll(lines)
		if err := <-ended; (err == nil) != interrupted || strings.Contains(string(rest), "the tail has ended") == interrupted {
			t.Errorf("with interrupted = %v, the tail ended with %v and %q", interrupted, err, rest)
		}
	}
}

func TestStatusCountsEachStageAndFailsWhileSomethingIsWrong(t *testing.T) {
	s, rig := shellOf(t, daemontest.Config)
	rig.Try("POST", "/write", "coils,k=a value=1\ncoils,k=a value=2\ncoils value=3")
	s.expect("flush", 0)
	rig.AwaitWell()
	s.expect("status", 0, "All is well.", "m.d.coils 2 2 2 1 ", "lines line_protocol")

	s.write("ingestd.yaml", "topics: [")
	rig.Reload(t.Context())
	s.expect("status", 1, "PROBLEM reload", "not valid YAML")
	s.expect("status --json", 1, `"ok": false`)
	s.expect("status --ready", 0)
}

func TestAWrongQueryPrintsNoResultAndSaysWhatIsWrong(t *testing.T) {
	s, _ := shellOf(t, strings.Replace(daemontest.Config, "tier_after: 1h, ", "", 1))
	for _, c := range []struct {
		flags   string
		code    int
		message string
	}{
		{"coil", 1, `did you mean "coils"`},
		{"flux --label detecter=r", 1, `did you mean "detector"`},
		{"plug", 1, "keeps no history"},
		{"coils --from 9 --to 1", 1, "ends before it starts"},
		{"coils --from 2025-01-01T12:00", 2, "RFC 3339"},
		{"coils --label axis", 2, "NAME=VALUE"},
		{"coils --format xlsx", 2, "parquet"},
	} {
		if result := s.expect("read "+c.flags, c.code, c.message); result != "" {
			t.Errorf("read %s printed %q", c.flags, result)
		}
	}
}
