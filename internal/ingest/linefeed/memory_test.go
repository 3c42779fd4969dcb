package linefeed_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

func TestAStreamThatCanBorrowNoMemoryStoresTheSame(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, "topics: {m.d.notes: {class: measurement, key: k, fields: {value: {type: string}}}}"))
	intake.Memory.Lasting(memory.Feeds).Resize(intake.Memory.Capacity())
	var sent strings.Builder
	var want []string
	for n, length := range []int{1, 5000, 3, 4060, 4096, 300_000, 2, 9000} {
		text := strings.Repeat(fmt.Sprint(n), length)
		fmt.Fprintf(&sent, "m.d.notes,k=a value=%q %d\n", text, n)
		want = append(want, fmt.Sprintf("a %q", text))
	}
	stream := linefeed.NewStream(intake, "f", 0)
	for piece := range slices.Chunk([]byte(sent.String()), 3001) {
		ingesttest.Feed(t, stream, piece, len(piece))
		if held := intake.Memory.Account(memory.Feeds).Bytes - intake.Memory.Capacity(); held > 32<<10 {
			t.Fatalf("the stream holds %d bytes between two reads", held)
		}
	}
	stream.Close(t.Context())
	if found := ingesttest.Read(t, intake.Spool); !slices.Equal(found.Samples, want) || len(found.Letters) > 0 {
		t.Errorf("got %.40q and the letters %.40q", found.Samples, found.Letters)
	}
}

func TestAFloodOfBadLinesSharesLettersAndLosesNoLine(t *testing.T) {
	t.Parallel()
	var body strings.Builder
	want := map[string][]string{}
	for n := range 5000 {
		for reason, format := range map[string]string{"syntax": "%d,0.5", "undeclared_topic": "coil%d,k=a value=1", "wrong_type": "coils,k=a value=%d.5"} {
			want[reason] = append(want[reason], fmt.Sprintf(format, n))
			fmt.Fprintf(&body, format+"\n", n)
		}
	}
	intake := newIntake(t)
	batch := intake.NewBatch(record.Origin{Format: record.LineProtocolFormat})
	testenv.Must(t, linefeed.ReadBody(t.Context(), batch, []byte(body.String()), time.Now()))
	testenv.Must(t, batch.Commit(t.Context()))
	letters, got := ingesttest.Read(t, intake.Spool).Letters, map[string][]string{}
	for _, letter := range letters {
		reason, lines, _ := strings.Cut(letter, " ")
		got[reason] = append(got[reason], strings.Split(lines, "\n")...)
	}
	if len(letters) > 110 || batch.Refused != 15_000 || !reflect.DeepEqual(got, want) {
		t.Errorf("%d refusals made %d letters, and these have the lines: %v", batch.Refused, len(letters), reflect.DeepEqual(got, want))
	}
}

func TestTheLettersOfManyTopicsTakeLittleMemory(t *testing.T) {
	t.Parallel()
	const topics, each = 50, 1000
	config := "topics:\n"
	var round []byte
	for n := range topics {
		config += fmt.Sprintf("  m.d.t%d: {class: measurement, key: k, fields: {value: {type: int64}}}\n", n)
		round = fmt.Appendf(round, "m.d.t%d,k=a value=1.5\n", n)
	}
	intake := ingesttest.Live(t, ingesttest.Config(t, config))
	batch := intake.NewBatch(record.Origin{Format: record.LineProtocolFormat})
	testenv.Must(t, linefeed.ReadBody(t.Context(), batch, bytes.Repeat(round, each), time.Now()))
	held := batch.LetterSize()
	testenv.Must(t, batch.Commit(t.Context()))
	letters := ingesttest.Read(t, intake.Spool).Letters
	if lines := strings.Count(strings.Join(letters, ""), "1.5"); held > 512<<10 || len(letters) > 100+4*topics || lines != topics*each {
		t.Errorf("%d bytes were held, and %d letters have %d lines", held, len(letters), lines)
	}
}
