package query_test

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka"
)

const (
	coils      = "/v1/samples/coils"
	incomplete = `"incomplete":true`
)

// coilFile returns the path of a cold file of the key "a".
func coilFile(r *daemontest.Rig, number int) string {
	return r.Path(fmt.Sprintf("data/cold/m.d.coils/p%d/%010d.parquet", kafka.PartitionOf("a", 2), number))
}

// startWithFiles has a hundred samples in each of some cold files, which Kafka no longer has.
func startWithFiles(t *testing.T, files int) *daemontest.Rig {
	r := daemontest.Start(t, daemontest.Config)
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

func expectPartial(t *testing.T, r *daemontest.Rig, rows int, warning string) {
	t.Helper()
	answer := r.Try("GET", coils+"?allow_partial", "")
	if got := len(daemontest.Column(t, answer.Body, "value")); got != rows || !strings.Contains(answer.Header.Get("Ingestd-Warning"), warning) {
		t.Errorf("a partial read has %d rows and the warnings %q, want %d and %q", got, answer.Header.Values("Ingestd-Warning"), rows, warning)
	}
}

func TestWhileKafkaIsAwayOnlyReadsThatNeedItFail(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	r.Call("PUT", "/v1/shots/m/1", `{"start": 0, "end": 100}`)
	r.Write(daemontest.Lines("coils", 0, 100) + "coils,k=b value=150 150")
	r.Flush()
	r.Write(daemontest.Lines("coils", 100, 200))
	r.AwaitPublished()
	r.Broker.Stop()
	r.AwaitProblem("kafka")

	if answer := r.Refused("GET", coils, "", 503, incomplete); answer.Header.Get("Retry-After") == "" {
		t.Error("waiting can mend it, and the answer does not say so")
	}
	if outcome := r.Command("read", "coils"); outcome.Code != 1 || outcome.Stdout != "" || !strings.Contains(outcome.Stderr, "Kafka cannot be read") {
		t.Errorf("the verb gives %+v", outcome)
	}
	r.Refused("GET", coils+"?key=a&from=300&previous", "", 503, incomplete)
	r.Refused("GET", "/v1/keys/coils", "", 503, incomplete)
	expectPartial(t, r, 101, "Kafka cannot be read")
	r.ExpectValues("coils?key=b", 150, 151)
	r.Restart()
	r.ExpectValues("coils?shot=1", 0, 100)

	r.Write("coils,k=a,shot_id=1 value=999 999")
	r.Refused("GET", coils+"?shot=1", "", 503, incomplete)
}

func TestRecordsOfAnotherDaemonCouldBeAnywhereWhileKafkaIsAway(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	other := daemontest.StartOn(t, r.Broker, daemontest.Config)
	other.Write(daemontest.Lines("coils", 0, 10))
	other.AwaitPublished()
	r.ExpectValues("coils", 0, 10)
	r.Broker.Stop()
	r.Refused("GET", coils+"?to=5", "", 503, "Kafka may hold samples")
}

func TestWhileTheStoreIsAwayKafkaServesWhatItStillHas(t *testing.T) {
	t.Parallel()
	r := startWithFiles(t, 1)
	r.Write(daemontest.Lines("coils", 100, 200))
	r.Flush()
	r.Write(daemontest.Lines("coils", 200, 300))
	testenv.Must(t, os.Rename(r.Path("data/cold"), r.Path("elsewhere")))

	r.ExpectValues("coils?from=100", 100, 300)
	r.ExpectValues("coils?from=200", 200, 300)
	r.Refused("GET", coils, "", 503, "only in Parquet")
	expectPartial(t, r, 200, "only in Parquet")
	testenv.Must(t, os.Rename(r.Path("elsewhere"), r.Path("data/cold")))
	r.ExpectValues("coils", 0, 300)
}

func TestAFileThatIsGoneFailsTheReadsThatNeedIt(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r := startWithFiles(t, 3)
	fromArchive := []string{"read", "m.d.coils", "--archive", r.Path("data/cold")}
	testenv.Must(t, os.Rename(coilFile(r, 1), r.Path("aside")))

	r.Refused("GET", coils, "", 409, "0000000001.parquet")
	r.ExpectValues("coils?from=200", 200, 300)
	r.AwaitProblem("0000000001.parquet")
	if outcome := r.Command(fromArchive...); outcome.Code != 1 || outcome.Stdout != "" {
		t.Errorf("the archive alone gives %+v", outcome)
	}
	testenv.Must(t, os.Rename(r.Path("aside"), coilFile(r, 1)))
	r.ExpectValues("coils", 0, 300)
	r.AwaitWell()

	testenv.Must(t, os.Remove(coilFile(r, 0)))
	if outcome := r.Command("gaps", "accept", "coils", "--why", "too old to keep"); outcome.Code != 0 || !strings.Contains(outcome.Stdout, "too old to keep") {
		t.Errorf("accepting gives %+v", outcome)
	}
	r.ExpectValues("coils", 100, 300)
	if outcome := r.Command(fromArchive...); outcome.Code != 0 || !strings.Contains(outcome.Stderr, "accepted") {
		t.Errorf("the archive alone then gives %+v", outcome)
	}
}

func TestADamagedFileIsNamedBeforeTheFirstRow(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(file []byte) int{
		"a page":     func([]byte) int { return 40 },
		"the footer": func(file []byte) int { return bytes.LastIndex(file, []byte("next_offset")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startWithFiles(t, 2)
			sound, err := os.ReadFile(coilFile(r, 0))
			testenv.Must(t, err)
			damaged := slices.Clone(sound)
			damaged[place(sound)] ^= 1
			testenv.Must(t, os.WriteFile(coilFile(r, 0), damaged, 0o600))

			if answer := r.Refused("GET", coils, "", 500, "0000000000.parquet"); answer.Header.Get("Retry-After") != "" {
				t.Error("the answer asks for a retry")
			}
			r.ExpectValues("coils?from=100", 100, 200)
			expectPartial(t, r, 100, "0000000000.parquet")
			r.Restart()
			if r.Problem("0000000000.parquet") == "" || r.Metric("ingestd_cold_damaged_files") != 1 {
				t.Errorf("the problems are %q", r.Status().Problems)
			}
			testenv.Must(t, os.WriteFile(coilFile(r, 0), sound, 0o600))
			r.ExpectValues("coils", 0, 200)
			r.Restart()
			r.AwaitWell()
		})
	}
}

func TestARenamedTopicKeepsItsHistory(t *testing.T) {
	t.Parallel()
	const config = "topics: {%s: {class: measurement, key: k, aliases: [%s], fields: {value: {type: int64}}}}"
	r := daemontest.Start(t, fmt.Sprintf(config, "m.d.old", ""))
	r.Write(daemontest.Lines("m.d.old", 0, 100))
	r.Flush()
	r.Write(daemontest.Lines("m.d.old", 100, 200))
	r.Stop()

	r.Configure(fmt.Sprintf(config, "m.d.new", ""))
	r.Start()
	if r.Problem("undeclared topic m.d.old") == "" {
		t.Errorf("samples are stranded, and the problems are %q", r.Status().Problems)
	}
	r.Configure(fmt.Sprintf(config, "m.d.new", "m.d.old"))
	r.Reload(t.Context())
	r.Write(daemontest.Lines("m.d.old", 200, 300))
	inBothTiers(r, func() {
		r.ExpectValues("m.d.new", 0, 300)
		r.ExpectValues("m.d.old?key=a&from=150", 150, 300)
	})
	r.AwaitWell()
	r.Broker.Stop()
	r.ExpectValues("m.d.new", 0, 300)
}

func TestAResultThatBreaksOffIsNoWholeOneInAnyFormat(t *testing.T) {
	t.Parallel()
	r := startWithFiles(t, 1)
	readers := map[string]func(text string) error{
		"csv": func(text string) error {
			_, err := csv.NewReader(strings.NewReader(text)).ReadAll()
			return err
		},
		"jsonl": func(text string) error {
			return json.Unmarshal([]byte(text[strings.LastIndex(text, "\n")+1:]), new(any))
		},
		"arrow": func(text string) error {
			reader, err := ipc.NewReader(strings.NewReader(text))
			for err == nil && reader.Next() {
				err = reader.Err()
			}
			return cmp.Or(err, reader.Err())
		},
	}
	for format, read := range readers {
		// The cut falls where a row or a batch ends, which is where a short result would look whole.
		cut := r.Call("GET", coils+"?format="+format, "")
		if format == "arrow" {
			cut = cut[:len(cut)-8]
		}
		dying := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, cut)
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}))
		outcome := daemontest.Command(t, "read", "coils", "--format", format, "--url", dying.URL)
		dying.Close()
		if outcome.Code != 1 || !strings.HasPrefix(outcome.Stdout, cut) || read(outcome.Stdout) == nil {
			t.Errorf("as %s it exits %d, and its reader takes %.80q", format, outcome.Code, strings.TrimPrefix(outcome.Stdout, cut))
		}
	}
}
