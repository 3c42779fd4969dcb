package ingest_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
)

const requestTopics = `
topics:
  m.d.now: {class: state, key: k, partitions: 1, fields: {value: {type: int64}}}
  m.d.kept: {class: state, key: k, partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
  m.d.adc: {class: measurement, key: k, partitions: 1, counts: {type: int16, unit: V}}
feeds:
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.adc, sample: int16le, rate: 10, channels: [{key: M01, slope: 0.25}]}
`

// send runs `ingestd send` on a file of that text, and checks its exit code and some of what it prints.
func send(r *daemontest.Rig, topic, text string, code int, printed ...string) {
	r.T.Helper()
	testenv.Must(r.T, os.WriteFile(r.Path("file"), []byte(text), 0o600))
	outcome := r.Command("send", topic, r.Path("file"))
	for _, part := range printed {
		if outcome.Code != code || !strings.Contains(outcome.Stdout+outcome.Stderr, part) {
			r.T.Errorf("send gave %+v, want the code %d and %q", outcome, code, part)
		}
	}
}

// rows returns a table of the key a, from pairs of a time and a value.
func rows(pairs ...int) string {
	text := "time,k,value\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf("%s,a,%d\n", block.FormatTime(int64(pair[0])), pair[1])
	}
	return text
}

func TestSendCountsAndNamesTheUpdatesThatWereRefused(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, requestTopics)
	r.Write("m.d.now,k=a value=1 100")
	r.AwaitPublished()
	r.Restart() // now only Kafka knows the key's time
	file := rows(200, 2, 50, 3, 150, 4)
	r.Refused(http.MethodPost, "/write", "m.d.now,k=a value=0 99", http.StatusBadRequest, `"item":1,"reason":"stale"`)
	send(r, "m.d.now", file, 1, "Stored 1, and 0 were there already", "2 samples were refused", "row 3: the update", "row 4: the update")
	send(r, "m.d.now", file, 1, "Stored 0, and 1 were there already", "2 samples were refused")
	if state := r.Call(http.MethodGet, "/v1/state/m.d.now/a", ""); !strings.Contains(state, `"value":2`) {
		t.Errorf("the state is %s", state)
	}
}

func TestVoltsAreRefusedAndARawExportComesBackAsTheSameVolts(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, requestTopics)
	send(r, "m.d.adc", "time,M01 (V)\n2025-03-01T12:00:00Z,1\n2025-03-01T12:00:01Z,2\n", 1, "raw counts", "nothing was stored")
	r.Write("m.d.adc,k=M01 counts=6i 1740830400000000000")
	for _, format := range []string{"csv", "jsonl", "arrow", "parquet"} {
		exported := r.Call(http.MethodGet, "/v1/samples/m.d.adc?raw=true&format="+format, "")
		other := daemontest.Start(t, requestTopics)
		send(other, "m.d.adc", exported, 0, "Stored 1,")
		ingesttest.Equal(t, other.Column("m.d.adc", "value"), "1.5")
	}
}
