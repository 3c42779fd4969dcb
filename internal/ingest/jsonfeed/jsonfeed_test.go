package jsonfeed_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const topics = `
topics:
  m.d.coils: {class: measurement, key: k, ignore: [extra], fields: {value: {type: float64}}}
  m.d.notes: {class: measurement, key: k, fields: {value: {type: string}}}
`

// read returns what a body leaves in a spool, and each refusal as its row, its reason and its detail.
func read(t *testing.T, origin record.Origin, body string) (found ingesttest.Contents, refusals []string) {
	t.Helper()
	intake := ingesttest.Live(t, ingesttest.Config(t, topics))
	batch := intake.NewBatch(origin)
	testenv.Must(t, jsonfeed.ReadBody(t.Context(), batch, []byte(body), time.Now()))
	testenv.Must(t, batch.Commit(t.Context()))
	for _, refusal := range batch.Refusals {
		refusals = append(refusals, fmt.Sprint(refusal.Item, " ", refusal.Reason, " ", refusal.Detail))
	}
	return ingesttest.Read(t, intake.Spool), refusals
}

var rowsOfCoils = record.Origin{Format: record.JSONFormat, Target: "m.d.coils"}

func TestABadRowSparesTheOthers(t *testing.T) {
	t.Parallel()
	deep := `{"k":"a","value":1,"extra":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}"
	for row, reason := range map[string]string{
		`7`: "syntax", `{"k":"a","value":1,"value":2}`: "syntax", "{\"k\":\"\xff\",\"value\":1}": "syntax",
		`{"value":1}`: "missing_key", `{"k":"a"}`: "missing_fields", deep: "too_large",
		`{"k":"a","time":1.5,"value":1}`: "wrong_type", `{"k":["a"],"value":1}`: "wrong_type",
	} {
		for _, form := range []string{"[%s,\n%s,%s]", "%s\r\n%s\r\n\r\n%s"} {
			found, refusals := read(t, rowsOfCoils, fmt.Sprintf(form, `{"k":"a","time":1,"value":1}`, row, `{"k":7.0,"time":null,"value":2}`))
			ingesttest.Equal(t, found.Samples, "a 1", "7 2")
			ingesttest.Equal(t, found.Letters, reason+" "+row)
			if len(refusals) != 1 || !strings.HasPrefix(refusals[0], "2 ") {
				t.Errorf("%s gave the refusals %q", row, refusals)
			}
		}
	}
}

func TestBrokenJSONLosesItsLineOrItsWholeArray(t *testing.T) {
	t.Parallel()
	const good = `{"k":"a","value":1}`
	found, _ := read(t, rowsOfCoils, good+"\n{\"k\": oops\n"+good)
	ingesttest.Equal(t, found.Samples, "a 1", "a 1")
	ingesttest.Equal(t, found.Letters, `syntax {"k": oops`)

	found, _ = read(t, rowsOfCoils, "["+good+",")
	ingesttest.Equal(t, found.Samples)
	ingesttest.Equal(t, found.Letters, "syntax ["+good+",")

	if _, refusals := read(t, rowsOfCoils, `{"k":"a","value":NaN}`); !strings.Contains(fmt.Sprint(refusals), "as strings") {
		t.Errorf("a bare NaN gave %q", refusals)
	}
}

func TestALoneValueIsReadAsDevicesWriteIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ topic, field, body, want string }{
		{"m.d.coils", "", " 21.5\n", "a 21.5"},
		{"m.d.coils", "", "+021.5", "a 21.5"},
		{"m.d.coils", "value", "nan", `a "NaN"`},
		{"m.d.notes", "", "007", `a "007"`},
		{"m.d.coils", "", "warm", "wrong_type warm"},
		{"m.d.coils", "", "\xff", "syntax \xff"},
		{"m.d.coils", "time", "1", "undeclared_field 1"},
		{"m.d.other", "", "1", "undeclared_topic 1"},
	} {
		found, _ := read(t, record.Origin{Format: record.ValueFormat, Target: c.topic, Field: c.field, Tags: "k=a"}, c.body)
		ingesttest.Equal(t, append(found.Samples, found.Letters...), c.want)
	}
}
