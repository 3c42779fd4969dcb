package cloudevent_test

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
)

const start = `{"specversion":"1.0","id":"7","source":"lab","type":"lab.valve.opened"`

func TestAnEventIsTheSameInEveryForm(t *testing.T) {
	t.Parallel()
	e, err := cloudevent.Parse([]byte(start + `,"subject":"GV 1 µ%","time":"2025-03-01T12:00:00.5Z","room":"b",
		"datacontenttype":"application/vnd.lab+json","data":{"n": 9007199254740993}}`))
	testenv.Must(t, err)
	text := cloudevent.Text(e)
	if !bytes.HasSuffix(text, []byte(`"data":{"n":9007199254740993}}`)) {
		t.Errorf("the structured form is %s", text)
	}
	expectSame := func(form string, got *cloudevent.Event, err error) {
		testenv.Must(t, err)
		if !bytes.Equal(cloudevent.Text(got), text) {
			t.Errorf("through %s it became %s, and was %s", form, cloudevent.Text(got), text)
		}
	}

	key, value, headers := cloudevent.Record(e)
	r := &kgo.Record{Topic: e.Type(), Value: value}
	for name, value := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	got, err := cloudevent.FromRecord(r)
	expectSame("a record", got, err)
	r.Value, r.Headers = text, []kgo.RecordHeader{{Key: "content-type", Value: []byte(cloudevent.Structured)}}
	got, err = cloudevent.FromRecord(r)
	expectSame("a structured record", got, err)
	r.Topic = "lab.valve.closed"
	if _, err := cloudevent.FromRecord(r); err == nil || key != "GV 1 µ%" {
		t.Errorf("the key is %q, and another topic gave %v", key, err)
	}

	request, err := cloudevent.NewRequest(t.Context(), "http://127.0.0.1/hook", e)
	testenv.Must(t, err)
	if subject := request.Header.Get("Ce-Subject"); subject != "GV%201%20%C2%B5%25" {
		t.Errorf("the subject's header is %q", subject)
	}
	body, _ := io.ReadAll(request.Body)
	got, err = cloudevent.FromBinary(t.Context(), request.Header, body)
	expectSame("a request", got, err)

	request.Header.Set("Ce-Type", `"`+e.Type()+`"`)
	request.Header.Set("Ce-Subject", `"pump \"7\" \\ %41"`)
	if got, err = cloudevent.FromBinary(t.Context(), request.Header, body); err != nil || got.Type() != e.Type() || got.Subject() != `pump "7" \ A` {
		t.Errorf("quoted headers give %v, %v", got, err)
	}
}

func TestAMalformedEventIsRefusedWithItsFault(t *testing.T) {
	t.Parallel()
	for text, fault := range map[string]string{
		`[]`:                             "a JSON object",
		`{"specversion":"1.0","id":"7"}`: "source",
		strings.Replace(start, "1.0", "0.3", 1) + `}`:               "must be 1.0",
		start + `,"gain":1.5}`:                                      "no integer",
		start + `,"data":1,"data_base64":"MQ=="}`:                   "both data",
		start + `,"datacontenttype":"text/plain","data":"x"}`:       "must be JSON",
		start + `,"subject":"` + strings.Repeat("x", 20_000) + `"}`: "at most",
	} {
		if _, err := cloudevent.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%.100s gave %v, want %q", text, err, fault)
		}
	}
}

func TestALegacyEventGetsItsVersionInItsType(t *testing.T) {
	t.Parallel()
	const legacy = `{"event-type":"valve.opened","event-type-version":"v1","event-id":"7","event-time":"2025-03-01T13:00:00+01:00","data":[1]}`
	e, err := cloudevent.FromLegacy("old app", []byte(legacy))
	testenv.Must(t, err)
	if got := fmt.Sprintln(e.Type(), cloudevent.Key(e), e.ID(), e.Time().Unix(), string(e.Data())); got != "valve.opened.v1 old%20app 7 1740830400 [1]\n" {
		t.Errorf("it became %s", got)
	}
	for _, wrong := range []string{`{"event-type":"a"}`, `{"event-type":1}`, strings.Replace(legacy, "+01:00", "", 1)} {
		if _, err := cloudevent.FromLegacy("app", []byte(wrong)); err == nil {
			t.Errorf("%s was taken", wrong)
		}
	}
}
