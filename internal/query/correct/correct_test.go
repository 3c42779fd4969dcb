package correct_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestMain(m *testing.M) { daemontest.Main(m) }

const config = `
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
  m.d.mixed: {class: measurement, key: k, aliases: [mixed], partitions: 1, fields: {n: {type: uint8, shape: [-1]}, f: {type: float32}, s: {type: string}}}
  m.d.fit: {class: state, key: shot_id, aliases: [fit], partitions: 1, tier_after: 1h, fields: {q95: {type: float64}, ip: {type: float64}}}
  m.d.valve: {class: state, key: k, fields: {value: {type: int64}}}
  m.audit: {class: audit, key: k}
`

type rig struct{ *daemontest.Rig }

// startWithFiles has a hundred samples in each of some cold files, which Kafka no longer has.
func startWithFiles(t *testing.T, files int) rig {
	r := rig{daemontest.Start(t, config)}
	for n := range files {
		r.Write(daemontest.Lines("coils", 100*n, 100*n+100))
		r.Flush()
	}
	r.Stop()
	r.ForgetSpool()
	r.Broker.Wipe()
	r.Start()
	return r
}

func (r rig) file(number int) string {
	return r.Path(fmt.Sprintf("data/cold/m.d.coils/p0/%010d.parquet", number))
}

// run has a command, whose words are parted by spaces, exit with a code and print some text.
func (r rig) run(command string, code int, text string) daemontest.Outcome {
	r.T.Helper()
	outcome := r.Command(strings.Fields(command)...)
	if outcome.Code != code || !strings.Contains(outcome.Stdout+outcome.Stderr, text) {
		r.T.Errorf("%s gives %+v, want exit %d and %q", command, outcome, code, text)
	}
	return outcome
}

func (r rig) expect(path, column, want string) {
	r.T.Helper()
	if got := strings.Join(r.Column(path, column), " "); got != want {
		r.T.Errorf("%s has the %s %q, want %q", path, column, got, want)
	}
}

func TestACorrectionThatMakesNoSenseIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.Write(daemontest.Lines("coils", 0, 10) + `mixed,k=a s="on" 1`)
	for _, c := range []struct {
		arguments string
		code      int
		text      string
	}{
		{"coils --from 10 --gain 2", 1, "selects no sample"},
		{"coils --key b --bad", 1, `no key "b"`},
		{"coils --shot 3 --bad", 1, `no shot "3"`},
		{"coils --from= --bad", 2, "from"},
		{"coils --swap a,b", 1, `no key "b"`},
		{"coils --swap a,*", 1, `no key "*"`},
		{"coils --swap a,a", 1, "two different keys"},
		{"coils --swap a,b --key a", 1, "leave out --key"},
		{"coils", 1, "give one change"},
		{"coils --gain 2 --shift 1s", 1, "give one change"},
		{"coils --gain 1", 1, "change nothing"},
		{"coils --gain NaN", 2, "finite"},
		{"coils --shift 5", 1, "with its unit"},
		{"mixed --gain 2", 1, "say which"},
		{"mixed --gain 2 --field s", 1, "of the type string"},
		{"mixed --bad --field f", 1, "whole samples"},
		{"m.d.valve --gain 2", 1, "keeps no history"},
		{"m.audit --bad", 1, "holds no samples"},
		{"m.shots --shift 1s", 1, "announcing"},
	} {
		r.run("correct --why test "+c.arguments, c.code, c.text)
	}
	r.run("correct coils --gain 2", 2, "--why")
	r.run("correct coils --gain 2 --dry-run", 0, "10 samples of 1 series")
	r.run("corrections m --json", 0, "[]")

	if id := r.run("correct coils --shift -3ns --why clock", 0, "").Stdout; id != "c1\n" {
		t.Errorf("it prints %q", id)
	}
	r.run("corrections m --undo c1 --why wrong", 0, "c2")
	r.run("corrections m --undo c1 --why again", 1, "already been undone")
	r.run("corrections m --undo c2 --why again", 1, "make it anew")
	r.run("corrections m --undo c3 --why again", 1, "no correction c3")
	r.run("corrections m", 0, "shift by -3ns: all samples (undone by c2)")
}

func TestAGainWidensItsFieldAndNoOther(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.Call("POST", "/v1/samples/mixed", `[{"k": "a", "time": 1, "n": [200, 3], "f": 0.1}, {"k": "a", "time": 2, "s": "x"}]`)
	r.run("correct mixed --from 1 --field n --gain 1.5 --offset -1 --why test", 0, "c1")
	r.Call("POST", "/v1/samples/mixed", `[{"k": "a", "time": 0, "n": [7]}, {"k": "new", "time": 9, "n": [2]}]`)
	r.expect("mixed", "n", "[7.0] [299.0,3.5]  [2.0]")
	r.expect("mixed", "f", " 0.1  ")
	r.expect("mixed?to=1", "n", "[7]")
	r.run("read mixed --from 1", 0, "corrected by c1")
	if outcome := r.run("read mixed --to 1", 0, ""); outcome.Stderr != "" {
		t.Errorf("a read that no correction shaped says %q", outcome.Stderr)
	}
}

func TestMarkingAGapAsBadAcceptsItsLoss(t *testing.T) {
	t.Parallel()
	r := startWithFiles(t, 3)
	r.ExpectValues("coils", 0, 300)
	testenv.Must(t, os.Remove(r.file(0)))
	r.run("read coils", 1, "lacks the file")
	r.run("correct coils --to 50 --bad --why disk", 0, "only a part of a gap")
	r.run("read coils", 1, "lacks the file")
	r.ExpectValues("coils?to=50", 0, 0)
	r.run("correct coils --from 50 --to 110 --bad --why disk", 0, "c2")
	r.ExpectValues("coils", 110, 300)
	r.run("gaps", 0, "disk (correction c2)")
	r.AwaitWell()
	r.run("read coils --as-recorded", 1, "lacks the file")
	r.run("corrections m --undo c1 --why found", 0, "c3")
	r.run("read coils", 1, "lacks the file")
}

func TestASecondRunOfAnAnalysisReplacesTheFirst(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.Call("PUT", "/v1/shots/m/7", `{"start": "2025-03-01T12:00:00Z"}`)
	send := func(rows, flags string, code int, text string) {
		t.Helper()
		testenv.Must(t, os.WriteFile(r.Path("fit.csv"), []byte(rows), 0o600))
		r.run("send fit "+r.Path("fit.csv")+" --time-unit s "+flags, code, text)
	}
	send("t,q95,ip\n1,1,5\n2,2,5\n3,3,5\n", "--shot 7", 0, "Stored 3")
	r.run("correct fit --field q95 --gain 2 --why bug", 0, "c1")
	send("t,q95\n1,10\n2,20\n", "--shot 7 --replace", 0, "by correction c2")
	r.expect("fit?shot=7", "q95", "10.0 20.0")
	r.expect("fit?shot=7", "ip", " ")
	r.expect("fit?shot=7&as_recorded", "q95", "1.0 2.0 3.0")
	r.run("state fit 7", 0, `"q95":20.0}`)

	// One that is begun and never committed shows nowhere.
	var begun api.NewVersion
	testenv.Must(t, json.Unmarshal([]byte(r.Call("POST", "/v1/versions/fit", "")), &begun))
	r.Call("POST", "/v1/versions/fit/"+begun.Version+"/samples", `{"shot_id": "7", "q95": 99, "time": "2025-03-01T12:00:09Z"}`)
	r.Refused("POST", "/v1/versions/fit/"+begun.Version+"/commit", `{"shots": ["7"], "samples": 2}`, 400, "old version stays")
	r.Restart()
	r.expect("fit?shot=7", "q95", "10.0 20.0")
	r.run("state fit 7", 0, `"q95":20.0}`)

	send("t,q95,ip\n1,1,5\n2,2,5\n3,3,5\n", "--shot 7 --replace --why back", 0, "by correction c3")
	r.expect("fit?shot=7", "q95", "1.0 2.0 3.0")
	r.run("versions fit --shot 7", 0, "3 (current)")
	send("time,q95\n2025-03-01T12:00:01Z,1\n", "--replace", 1, "shot")
}

func TestASeriesThatWasOnlyEverReplacedHasItsFirstVersionAsRecorded(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	for _, value := range []string{"1", "2"} {
		testenv.Must(t, os.WriteFile(r.Path("a.csv"), []byte("time,value\n2025-03-01T12:00:00Z,"+value+"\n"), 0o600))
		r.run("send coils "+r.Path("a.csv")+" --key a --shot 1 --replace", 0, "c"+value)
	}
	r.expect("coils", "value", "2")
	r.expect("coils?as_recorded", "value", "1")
}

func TestRetiredSamplesAreNotCalledLost(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r := startWithFiles(t, 4)
	before := block.FormatTime(time.Now().UnixNano())
	r.run("correct coils --from 100 --to 110 --shift 1us --why clock", 0, "c1")
	r.run("retire m.audit --before 250 --yes", 1, "kept for ever")
	r.run("retire coils --before 50 --yes", 0, "nothing to retire")
	r.run("retire coils --before 250", 0, "would delete 1 file") // the second has samples that are later once corrected
	r.run("corrections m --undo c1 --why test", 0, "c2")
	r.ExpectValues("coils", 0, 400)
	r.run("retire coils --before 250 --yes --why policy", 0, "Retired 2 files")

	check := func(flags string) {
		t.Helper()
		read := r.run("read m.d.coils"+flags, 0, "were retired by anonymous")
		if values := daemontest.Column(t, read.Stdout, "value"); len(values) != 200 || values[0] != "200" || strings.Contains(read.Stderr, "lost") {
			t.Errorf("a read has %d samples, and says %q", len(values), read.Stderr)
		} else if later := r.run("read m.d.coils --from 200"+flags, 0, ""); later.Stderr != "" {
			t.Errorf("a read of later samples says %q", later.Stderr)
		}
		r.run("read m.d.coils --as-of "+before+flags, 1, "cannot be repeated")
	}
	check("")
	check(" --archive " + r.Path("data/cold"))
	r.run("corrections m --undo c3 --why test", 1, "only a backup")
	r.run("copy archive "+r.Path("data/cold")+" "+r.Path("copy"), 0, "Copied")
	r.Stop()
	testenv.Must(t, errors.Join(os.RemoveAll(r.Path("data")), os.CopyFS(r.Path("data/cold"), os.DirFS(r.Path("copy")))))
	r.Start()
	check("")
	r.run("gaps", 0, "no gap")

	testenv.Must(t, os.Remove(r.file(2)))
	r.run("read coils", 1, "lacks the file m.d.coils/p0/0000000002.parquet (")
}

func TestRetiringTheLastFileNeitherRepeatsNorLosesASample(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config)}
	r.Write(daemontest.Lines("coils", 0, 100))
	r.Flush()
	r.Write(daemontest.Lines("coils", 100, 200))
	r.run("retire coils --before now --yes", 0, "Retired 1 file")
	r.Restart()
	r.ExpectValues("coils", 100, 200)
	r.Flush()
	r.ExpectValues("coils", 100, 200)
	r.AwaitWell()
}

func TestNoReadGoesWithoutACorrectionThatWasMade(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r := rig{daemontest.Start(t, config)}
	r.Write(daemontest.Lines("coils", 1, 2))
	r.Flush()
	r.run("correct coils --gain 2 --why one", 0, "c1")
	r.run("correct coils --gain 3 --why two", 0, "c2")
	entry := func(number int) string { return r.Path(fmt.Sprintf("data/cold/m.corrections/%010d.json", number)) }

	testenv.Must(t, os.Rename(r.Path("data/cold"), r.Path("away")))
	r.Restart()
	r.expect("coils", "value", "6.0")
	r.run("correct coils --gain 5 --why three", 1, "cold store is away")
	r.Stop()
	testenv.Must(t, os.Rename(r.Path("data/index/m.corrections.jsonl"), r.Path("aside")))
	r.Start()
	r.run("read coils", 1, "corrections of m are not all known")
	r.Stop()
	testenv.Must(t, errors.Join(os.Rename(r.Path("aside"), r.Path("data/index/m.corrections.jsonl")), os.Rename(r.Path("away"), r.Path("data/cold"))))

	fromArchive := "read m.d.coils --archive " + r.Path("data/cold")
	text, err := os.ReadFile(entry(1))
	testenv.Must(t, errors.Join(err, os.WriteFile(entry(1), bytes.Replace(text, []byte(`"gain":2`), []byte(`"gain":4`), 1), 0o600)))
	alone := func(code int, text string) {
		t.Helper()
		if outcome := daemontest.Command(t, strings.Fields(fromArchive)...); outcome.Code != code || !strings.Contains(outcome.Stdout+outcome.Stderr, text) {
			t.Errorf("the archive alone gives %+v, want %q", outcome, text)
		}
	}
	alone(1, "0000000001.json in the cold store fails its checksum")
	testenv.Must(t, os.Remove(entry(1)))
	alone(1, "0000000001.json in the cold store is missing")

	// A daemon puts back what it remembers, but takes a store without the latest for an older copy until it is adopted.
	testenv.Must(t, os.Remove(entry(2)))
	r.Start()
	r.AwaitProblem("older copy")
	r.run("adopt archive", 0, "")
	r.expect("coils", "value", "6.0")
	alone(0, ",6.0,")
}

func TestDaemonsThatCorrectAtOnceAgreeOnTheOrder(t *testing.T) {
	t.Parallel()
	shared := config + "cold: {url: " + t.TempDir() + "}\n"
	one := rig{daemontest.Start(t, shared)}
	other := rig{daemontest.StartOn(t, one.Broker, shared)}
	one.Write(daemontest.Lines("coils", 1, 2))
	one.Flush()
	var correcting sync.WaitGroup
	for r, change := range map[rig]string{one: `{"gain": 2, "why": "test"}`, other: `{"offset": 1, "why": "test"}`} {
		correcting.Go(func() {
			for range 20 {
				r.Call("POST", "/v1/corrections/coils", change)
			}
		})
	}
	correcting.Wait()
	var listed []correction.Listed
	one.Get("/v1/corrections/m", &listed)
	value := 1.0
	for _, each := range listed {
		value = value*each.Change.Scale.Gain + each.Change.Scale.Offset
	}
	if len(listed) != 40 {
		t.Errorf("%d corrections are listed", len(listed))
	}
	one.expect("coils", "value", fmt.Sprintf("%.1f", value))
	other.expect("coils", "value", fmt.Sprintf("%.1f", value))
}
