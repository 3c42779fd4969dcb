package state_test

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// send imports a CSV file into plug, and returns what the command printed.
func (r rig) send(rows ...string) string {
	r.T.Helper()
	file := r.Path("rows.csv")
	testenv.Must(r.T, os.WriteFile(file, []byte("time,k,a\n"+strings.Join(rows, "\n")+"\n"), 0o600))
	sent := r.Command("send", "m.d.plug", file)
	if sent.Code != 0 {
		r.T.Fatalf("send gave %+v", sent)
	}
	return sent.Stdout + sent.Stderr
}

func hourly(hour, value int) string {
	return fmt.Sprintf("2025-03-%02dT%02d:00:00Z,x,%d", 1+hour/24, hour%24, value)
}

func TestABackFillEntersTheHistoryAndLeavesTheState(t *testing.T) {
	r := start(t)
	r.send(hourly(168, 168))
	var rows, values []string
	for hour := range 168 {
		rows, values = append(rows, hourly(hour, hour)), append(values, strconv.Itoa(hour))
	}
	if said := r.send(rows...); !strings.Contains(said, "168") {
		t.Errorf("send said %q", said)
	}
	r.send(rows...) // the same file again adds nothing
	for range 2 {   // from Kafka, and then from Parquet
		r.expectHistory("a", strings.Join(values, ",")+",168")
		r.expectState("plug", "x a=168")
		r.expectWhole()
	}
	r.awaitConsumed("m.d.plug", "x a=168")
	if letters := r.records("dlq.m.d.plug"); len(letters) > 0 {
		t.Errorf("there are %d dead letters", len(letters))
	}
}

func TestAFileWithItsNewestRowFirstIsStoredWhole(t *testing.T) {
	r := start(t)
	r.send(hourly(3, 3), hourly(2, 2), hourly(0, 0), hourly(1, 1))
	r.expectHistory("a", "0,1,2,3")
	r.expectState("plug", "x a=3")
}

func TestASecondRunOverTheSameTimesIsStoredWhole(t *testing.T) {
	r := start(t)
	r.send(hourly(1, 1), hourly(2, 2), hourly(3, 3))
	r.send(hourly(1, 10), hourly(2, 20), hourly(3, 30))
	for range 2 {
		r.expectHistory("a", "1,10,2,20,3,30")
		r.expectState("plug", "x a=30")
		r.expectWhole()
	}
}

func TestAnOlderUpdateIsARowOfItsOwnFieldsAtItsOwnTime(t *testing.T) {
	r := start(t)
	r.update("plug", "x a=1 100", "x b=7 50", "x a=0,b=8 60", "x a=2 100", "x a=3 99", "x a=4 101")
	for range 2 {
		r.expectHistory("a", ",0,3,1,2,4")
		r.expectHistory("b", "7,8,,,8,8")
		r.expectState("plug", "x a=4 b=8")
		r.expectWhole()
	}
}

func TestADeletedKeyStaysDeletedAndCanStartAfresh(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.update(topic, "east a=1 100", "west a=2 100")
		r.Flush()
		if deleted := r.Command("state", topic, "east", "--delete"); deleted.Code != 0 {
			r.T.Fatalf("the deletion gave %+v", deleted)
		}
		r.Restart()
		r.Refused(http.MethodGet, "/v1/state/"+topic+"/east", "", http.StatusNotFound, "has no key")
		if missing := r.Command("state", topic, "wast"); missing.Code != 1 || !strings.Contains(missing.Stderr, `did you mean "west"`) {
			r.T.Errorf("a misspelt key gave %+v", missing)
		}
		r.update(topic, "east b=5 3")
		r.expectState(topic, "east b=5; west a=2")
		r.expectWhole()
	})
}

func TestAForeignRecordIsADeadLetterOnceAndStallsNothing(t *testing.T) {
	onBothTopics(t, func(r rig, topic string) {
		r.update(topic, "x a=1 1")
		r.AwaitPublished()
		r.produce(&kgo.Record{Topic: "m.d." + topic, Key: []byte("x"), Value: []byte("\xff not json")})
		r.Flush()
		r.Restart()
		r.update(topic, "x b=2 2")
		r.expectState(topic, "x a=1 b=2")
		r.expectWhole()
		if letters := r.records("dlq.m.d." + topic); len(letters) != 1 || string(letters[0].Value) != "\xff not json" {
			r.T.Errorf("the dead letters are %v", letters)
		}
	})
}

func TestAnOldRecordThatLandsLateMovesNothingBack(t *testing.T) {
	r := start(t)
	r.update("plug", "x a=1 1", "y a=1 1")
	r.Restart()
	r.update("plug", "x a=2 2")
	r.remove("plug", "y")
	r.AwaitPublished()
	r.produce(r.records("m.d.plug")[:2]...)
	r.expectState("plug", "x a=2")
	r.awaitConsumed("m.d.plug", "x a=2")
	r.expectWhole()
	r.expectHistory("a", "1,2,1")
}

func TestAnUpdateThatCannotFitBesideTheStateIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, strings.ReplaceAll(config, "int64", "string"))}
	large := `"` + strings.Repeat("z", 600<<10) + `"`
	for _, topic := range []string{"plug", "now"} {
		r.update(topic, "x a="+large+" 10")
		r.update(topic, "x a="+large+" 20")
		r.Refused(http.MethodPost, "/write", topic+",k=x b="+large+" 30", http.StatusBadRequest, "too_large")
	}
	r.Restart()
	r.Refused(http.MethodPost, "/write", "plug,k=x a="+large+" 15", http.StatusBadRequest, "too_large")
	r.update("plug", `x a="older" 5`, `x a="small" 40`)
	r.update("plug", "x a="+large+" 15")
	r.expectState("plug", "x a=small")
	if rows := r.Column("plug", "a"); len(rows) != 5 || rows[0] != "older" || len(rows[2]) != 600<<10 {
		t.Errorf("the history has %d rows, or not those that were acknowledged", len(rows))
	}
}

func TestEveryClassIsCountedInAndOut(t *testing.T) {
	t.Parallel()
	r := rig{daemontest.Start(t, config+`
  m.proposals: {class: proposal, key: shot_id}
  m.audit: {class: audit, key: event_id}
`)}
	r.Call(http.MethodPost, "/v1/proposals/m.proposals/1", `{"gas": 2}`)
	r.Call(http.MethodPost, "/v1/audit/m.audit/1", `{"checked": true}`)
	r.Try(http.MethodPost, "/write", "plug,k=x a=1 2\nplug,k=x a=0 1\nplug,k=x a=\"text\" 3")
	r.Call(http.MethodPut, "/v1/shots/m/1", `{"start": "now"}`)
	r.Flush()
	for topic, want := range map[string]float64{
		"m.d.plug": 2, "m.d.now": 0, "dlq.m.d.plug": 1, "m.shots": 1, "m.proposals": 1, "m.audit": 1,
		"local.ingestd.daq.shot.started": -1, // the daemon's own events have no series
	} {
		for _, metric := range []string{"accepted", "published"} {
			if got := r.Metric(fmt.Sprintf("ingestd_samples_%s_total{topic=%q}", metric, topic)); got != want {
				t.Errorf("%v samples of %s were %s, want %v", got, topic, metric, want)
			}
		}
	}
}
