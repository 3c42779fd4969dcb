package catalogue_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

func TestShotsAreFoundByWhatIsSaidOfThem(t *testing.T) {
	r := daemontest.Start(t, daemontest.Config)
	succeed := func(args ...string) string {
		t.Helper()
		outcome := r.Command(append([]string{"shot"}, args...)...)
		if outcome.Code != 0 {
			t.Fatalf("%q gives %+v", args, outcome)
		}
		return outcome.Stdout
	}
	for day, id := range []string{"9", "10", "x", "11"} {
		succeed("start", "m", id, "--at", fmt.Sprintf("2025-03-0%dT12:00:00Z", day+1))
	}
	succeed("set", "m", "9", "ip=9e5", "gas=H2", "good=true", "probe=007", "stamp=9007199254740993", "stray=1")
	succeed("set", "m", "10", "ip=1200000", "gas=D2", "good=False", "probe=7", "remark=a=b, c")
	succeed("set", "m", "x", "ip=-.5", "gas=D2", `probe="7"`)
	succeed("set", "m", "9", "ip=1.5e6", "stray=")
	succeed("note", "m", "last", "A Locked mode")
	r.Stop()
	testenv.Must(t, os.RemoveAll(r.Path("data/index")))
	r.Start()

	for conditions, want := range map[string]string{
		"ip>1e6": "9 10", "ip > 1e6;gas = D2": "10", "ip=1.2e6": "10", "ip<=1200000": "10 x", "ip!=1.2e6": "9 x", "ip<0": "x",
		"gas!=D2": "9", "gas!='D2'": "9", "gas~d": "10 x", "gas>E": "9", "good=true": "9", "good=FALSE": "10", "good!=true": "10",
		"probe=007": "9", "probe=7": "10 x", "probe>5": "10", "remark=a=b, c": "10", "stray=1": "",
		"stamp=9007199254740992": "", "stamp>9007199254740992": "9", "note~locked": "11",
		"shot_id>=10": "10 11", "shot_id<x": "9 10", "shot_id=x": "x", "start>=2025-03-02;start<2025-03-03": "10", "trigger>0": "",
	} {
		args := []string{"list", "m", "--json"}
		for condition := range strings.SplitSeq(conditions, ";") {
			args = append(args, "--where", condition)
		}
		var shots []api.Shot
		testenv.Must(t, json.Unmarshal([]byte(succeed(args...)), &shots))
		var ids []string
		for _, shot := range shots {
			ids = append(ids, shot.ID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s finds %q, want %q", conditions, got, want)
		}
	}
	if shown := succeed("show", "m", "11"); !strings.Contains(shown, "anonymous  A Locked mode") {
		t.Errorf("the shot is shown as\n%s", shown)
	}
	for command, text := range map[string]string{
		"list m --where ipp>1": `did you mean "ip"`, "list m --where ip>1MA": "no unit", "list m --where ip=1MA": "no unit", "list m --where ip": "in quotes",
		"list m --where probe>1MA": "no unit", "list m --where gas=D2&ip>1": "each condition by itself",
		"list m --where ip=>1": "a condition is", "list m --where start=2025-03-02": "two conditions", "list m --where gas>5": "no shot has",
		"set m 12 ip=1": "announce it first", "set m 9 start=1": "another name", "set m 9 a>b=1": "starts with a letter", "set m 9 ip": "NAME=VALUE",
		"set m 9 " + strings.Repeat("é", 129) + "=1": "up to 128 letters",
		"note m 12 text": "announce it first",
	} {
		if outcome := r.Command(append([]string{"shot"}, strings.Fields(command)...)...); outcome.Code == 0 || !strings.Contains(outcome.Stderr, text) {
			t.Errorf("%s gives %+v, want a failure with %q", command, outcome, text)
		}
	}
}
