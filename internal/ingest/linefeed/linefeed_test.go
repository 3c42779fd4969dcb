package linefeed_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

func newIntake(t *testing.T) *ingest.Intake {
	return ingesttest.Live(t, ingesttest.Config(t, `
limits: {line_size: 4KiB}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], fields: {value: {type: int64}}}
  m.d.notes: {class: measurement, key: k, aliases: [notes], fields: {value: {type: string}}}
`))
}

func TestEachBadLineOfABodyIsNamedAndTheOthersAreStored(t *testing.T) {
	t.Parallel()
	cases := []struct{ line, reason, advice string }{
		{"coils,k=a value=", "syntax", "column"},
		{"coils,k=a,k=b value=1", "syntax", "twice"},
		{"coils value=1", "missing_key", "needs its key, k"},
		{"coils,k=a,rack=3 value=1", "undeclared_tag", "declare it under labels"},
		{"coils,k=a valu=1", "undeclared_field", `did you mean "value"`},
		{"coils,k=a value=1.5", "wrong_type", "field value"},
		{"coils,k=" + strings.Repeat("x", 1025) + " value=1", "too_large", "limit of 1024"},
		{"coils,k=a value=" + strings.Repeat("1", 5000), "too_large", "limits.line_size"},
		{"coil,k=a value=1", "undeclared_topic", `did you mean "coils"`},
	}
	var body strings.Builder
	var samples, letters []string
	for n, c := range cases {
		fmt.Fprintf(&body, "%s\n# a comment\n\ncoils,k=a value=%d %[2]d\r\n", c.line, n)
		samples, letters = append(samples, fmt.Sprint("a ", n)), append(letters, c.reason+" "+c.line)
	}
	intake := newIntake(t)
	batch := intake.NewBatch(record.Origin{Format: record.LineProtocolFormat})
	testenv.Must(t, linefeed.ReadBody(t.Context(), batch, []byte(body.String()), time.Now()))
	testenv.Must(t, batch.Commit(t.Context()))
	for n, refusal := range batch.Refusals {
		if refusal.Item != 4*n+1 || !strings.Contains(refusal.Detail, cases[n].advice) {
			t.Errorf("got %+v, want line %d and %q", refusal, 4*n+1, cases[n].advice)
		}
	}
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, samples...)
	ingesttest.Equal(t, found.Letters, letters...)
}

func TestTheEndOfAConnectionDoesNotEndALine(t *testing.T) {
	t.Parallel()
	for _, readSize := range []int{1, 7, 1000} {
		intake := newIntake(t)
		stream := linefeed.NewStream(intake, "f", 0)
		ingesttest.Feed(t, stream, []byte("coils,k=a value=1 1\ncoils,k=a value=2 2\ncoils,k=a value=3 3\ncoils,k=a value=4 4\ncoils,k=a value=12"), readSize)
		stream.Close(t.Context())
		found := ingesttest.Read(t, intake.Spool)
		ingesttest.Equal(t, found.Samples, "a 1", "a 2", "a 3", "a 4")
		ingesttest.Equal(t, found.Letters, "fragment coils,k=a value=12")
	}
}

func TestAStrayQuoteDoesNotHoldUpAnOpenConnection(t *testing.T) {
	t.Parallel()
	intake := newIntake(t)
	stream := linefeed.NewStream(intake, "f", 0)
	ingesttest.Feed(t, stream, []byte("notes,k=a value=\"two\nlines\" 1\nnotes,k=a value=\"stray\ncoils,k=a value=3 3\n"), 1000)
	for !stream.Deadline().IsZero() {
		time.Sleep(time.Until(stream.Deadline()))
		stream.Expired(t.Context())
	}
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, "a 3", `a "two\nlines"`)
	ingesttest.Equal(t, found.Letters, `syntax notes,k=a value="stray`)
}

func TestAnOverlongLineOfAStreamIsOneLetterInParts(t *testing.T) {
	t.Parallel()
	intake, long := newIntake(t), "coils,k=a value="+strings.Repeat("1", 20_000)
	stream := linefeed.NewStream(intake, "f", 0)
	ingesttest.Feed(t, stream, []byte("coils,k=a value=1 1\n"+long+"\ncoils,k=a value=2 2\n"), 1000)
	stream.Close(t.Context())
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, "a 1", "a 2")
	if kept := strings.ReplaceAll(strings.Join(found.Letters, ""), "too_large ", ""); kept != long {
		t.Errorf("the letters hold %d bytes of a line of %d", len(kept), len(long))
	}
	if counted := metrics.By(intake.Metrics.DeadLetters, "reason")["too_large"]; counted != 1 {
		t.Errorf("%v letters were counted", counted)
	}
}

func TestADroppedDatagramCountsAsTheLinesOfTheLatest(t *testing.T) {
	t.Parallel()
	intake := newIntake(t)
	port := linefeed.NewDatagrams(intake, "f", time.Second)
	port.Take(t.Context(), []byte("coils,k=a value=1 1\ncoils,k=b value=2 2"), 0)
	port.Dropped(t.Context(), 3)
	port.Close(t.Context())
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, found.Samples, "a 1", "b 2")
	if lost := metrics.By(intake.Metrics.Lost, "feed")["f"]; lost != 6 || found.Times[1] != 2e9 {
		t.Errorf("%v samples count as lost, and the times are %v", lost, found.Times)
	}
}
