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

func TestABackFillAndASecondRunAreStoredWholeByEveryWayIn(t *testing.T) {
	t.Parallel()
	each := func(format string, pairs []int) (text string) {
		for pair := range slices.Chunk(pairs, 2) {
			text += fmt.Sprintf(format, pair[0], pair[1])
		}
		return text
	}
	const line = "m.d.kept,k=a value=%[2]d %[1]d\n"
	for name, write := range map[string]func(r *daemontest.Rig, pairs ...int){
		"send": func(r *daemontest.Rig, pairs ...int) {
			send(r, "m.d.kept", rows(pairs...), 0, fmt.Sprintf("Stored %d,", len(pairs)/2))
		},
		"lines": func(r *daemontest.Rig, pairs ...int) { r.Write(each(line, pairs)) },
		"csv": func(r *daemontest.Rig, pairs ...int) {
			r.Call(http.MethodPost, "/v1/samples/m.d.kept", rows(pairs...), "Content-Type", "text/csv")
		},
		"json": func(r *daemontest.Rig, pairs ...int) {
			r.Call(http.MethodPost, "/v1/samples/m.d.kept", each(`{"k":"a","time":%d,"value":%d}`+"\n", pairs), "Content-Type", "application/json")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := daemontest.Start(t, requestTopics)
			write(r, 100, 1, 200, 2, 300, 3)
			write(r, 100, 10, 200, 20, 300, 30)
			write(r, 90, 9, 80, 8, 70, 7)
			for range 2 { // from Kafka, and then from the cold store
				ingesttest.Equal(t, r.Column("m.d.kept", "value"), "7", "8", "9", "1", "10", "2", "20", "3", "30")
				r.Flush()
			}
			if state := r.Call(http.MethodGet, "/v1/state/m.d.kept/a", ""); !strings.Contains(state, `"value":30`) {
				t.Errorf("the state is %s", state)
			}
		})
	}
}

func TestTheAnswerSaysHowMuchOfABodyWasStored(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, requestTopics)
	for _, c := range []struct {
		topic, contentType, body string
		status                   int
		text                     string
	}{
		{"m.d.kept", "application/json", "\ufeff" + `[{"k":"a","time":1,"value":1}, 7]`, http.StatusBadRequest, "partial write"},
		{"m.d.kept", "application/json", `[{"k":"a","time":2,"value":2},`, http.StatusBadRequest, "nothing was stored"},
		{"m.d.kept", "text/csv", "time,k,value\n3,a,3\n4,a,oops\n", http.StatusBadRequest, "line 3"},
		{"m.d.kept", "image/png", "a,b", http.StatusUnsupportedMediaType, "Content-Type"},
		{"m.d.kep", "application/json", `{"k":"a","value":5}`, http.StatusNotFound, "did you mean"},
		{"m.d.adc?channel=*", "text/csv", "time,M01 (V)\n6,6\n", http.StatusBadRequest, "raw counts"},
	} {
		answer := r.Try(http.MethodPost, "/v1/samples/"+c.topic, c.body, "Content-Type", c.contentType)
		if answer.Status != c.status || !strings.Contains(answer.Body, c.text) {
			t.Errorf("%q got %+v, want %d and %q", c.body, answer, c.status, c.text)
		}
	}
	ingesttest.Equal(t, r.Column("m.d.kept", "value"), "1", "3")
}
