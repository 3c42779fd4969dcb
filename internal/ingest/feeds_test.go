package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/tablefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

const topics = `
batch: {linger: 1h}
limits: {line_size: 1KiB}
topics:
  m.d.a:
    class: measurement
    key: k
    aliases: [a]
    labels: [l]
    ignore: [host]
    fields: {v: {type: float64}, n: {type: int8}, s: {type: string}, g: {type: float32, shape: [-1, 2]}}
  m.d.c: {class: measurement, key: k, aliases: [c], counts: {type: int16}}
  m.d.s: {class: state, key: k, aliases: [s], fields: {v: {type: uint64}, b: {type: bool}}}
`

func newIntake(t *testing.T, c *config.Config) *ingest.Intake {
	return ingesttest.New(t, c, simdisk.New(rand.New(rand.NewPCG(1, 1))), "/spool")
}

// stored returns each sample's key and values, and the count of dead letters.
func stored(t *testing.T, intake *ingest.Intake) (samples []string, letters int) {
	ingesttest.Drain(t, intake.Spool, func(_ string, entry *spool.Entry) {
		switch entry.Kind {
		case spool.Block, spool.Counts:
			b := ingesttest.Block(t, entry)
			clear(b.Times) // some are those of arrival
			samples = append(samples, blocktest.Rows(b)...)
		case spool.StateUpdate:
			samples = append(samples, string(entry.Value))
		default:
			letters++
		}
	})
	if lost := metrics.By(intake.Metrics.Lost, "reason"); len(lost) > 0 {
		t.Fatalf("lost: %v", lost)
	}
	slices.Sort(samples)
	return samples, letters
}

func FuzzLines(f *testing.F) {
	c := ingesttest.Config(f, topics)
	f.Add([]byte("a,k=1,host=h v=1.5,n=3i,s=\"x\ny\" 5\na,k=1,host=h v=2,zz=1\nc,k=1 counts=1,slope=2\ns,k=1 v=1u,b=t\nbad\n"), uint8(7))
	f.Fuzz(func(t *testing.T, body []byte, readSize uint8) {
		body = append(bytes.Clone(body), '\n')
		whole := newIntake(t, c)
		batch := whole.NewBatch(record.Origin{Feed: "lines"})
		testenv.Must(t, linefeed.ReadBody(t.Context(), batch, body, time.Now()))
		batch.Flush(t.Context(), time.Time{})
		want, letters := stored(t, whole)
		if first, _, _ := bytes.Cut(body, []byte("\n")); !lineproto.Blank(first) && len(want)+letters == 0 {
			t.Fatal("a line vanished")
		}
		if len(body) > c.Rules.Limits.LineSize && bytes.ContainsRune(body, '"') {
			return // a stream cannot wait for the end of a string that is past the limit
		}
		split := newIntake(t, c)
		stream := linefeed.NewStream(split, "lines", 0)
		ingesttest.Feed(t, stream, body, 1+int(readSize))
		stream.Close(t.Context())
		if got, _ := stored(t, split); !slices.Equal(got, want) {
			t.Fatalf("as a stream %q\nas a body   %q", got, want)
		}
	})
}

func FuzzJSON(f *testing.F) {
	c := ingesttest.Config(f, topics)
	f.Add([]byte(`[{"k":"\u00e9","time":"2020-01-01T00:00:00Z","l":7,"v":"NaN","n":-1,"s":"","g":[[1,2]],"host":{"a":[]}},{"k":1,"zz":1},7]`), uint8(0))
	f.Add([]byte("{\"k\":1,\"counts\":1,\"slope\":0.5,\"unit\":\"V\",\"shot_id\":3}\n{oops\n"), uint8(1))
	f.Add([]byte(`{"k":"a","time":5,"v":18446744073709551615,"b":null}`), uint8(2))
	f.Fuzz(func(t *testing.T, body []byte, topic uint8) {
		intake := newIntake(t, c)
		batch := intake.NewBatch(record.Origin{Target: []string{"a", "c", "s"}[topic%3]})
		testenv.Must(t, jsonfeed.ReadBody(t.Context(), batch, body, time.Now()))
		batch.Flush(t.Context(), time.Time{})
		samples, letters := stored(t, intake)
		if rows := batch.Item; len(samples) > rows || len(samples)+letters < rows || letters != batch.Refused {
			t.Fatalf("%d rows gave %d samples and %d letters, of which the sender heard of %d", rows, len(samples), letters, batch.Refused)
		}
	})
}

func TestAStreamThatStopsWithNoDiskCountsItsLoss(t *testing.T) {
	fsys := simdisk.New(rand.New(rand.NewPCG(1, 1)))
	intake := ingesttest.New(t, ingesttest.Config(t, topics), fsys, "/spool")
	stream := linefeed.NewStream(intake, "lines", 0)
	ingesttest.Feed(t, stream, []byte("a,k=1 v=1\na,k=2 v=2\n"), 100)
	stopping, stop := context.WithCancel(t.Context())
	stop()
	fsys.Live(0)
	stream.Close(stopping)
	fsys.Live(-1)
	if got := fmt.Sprint(metrics.By(intake.Metrics.Lost, "reason")); got != "map[spool_failed:2]" || intake.Holdup() == nil {
		t.Errorf("lost %s, and the holdup is %v", got, intake.Holdup())
	}
}

func FuzzArrow(f *testing.F) {
	c := ingesttest.Config(f, topics)
	table := &block.Table{Rows: 2, Columns: []block.Column{block.Text("k", "a"), block.Float64("v", 1.5), block.Text("g", "[[1,2]]")}}
	var stream bytes.Buffer
	writer := block.NewArrowWriter(&stream, table.Fields())
	testenv.Must(f, errors.Join(writer.Write(table), writer.Close()))
	f.Add(stream.Bytes())
	f.Fuzz(func(t *testing.T, body []byte) {
		intake := newIntake(t, c)
		batch := intake.NewBatch(record.Origin{Target: "a"})
		testenv.Must(t, tablefeed.ReadArrow(t.Context(), batch, body, time.Now()))
		batch.Flush(t.Context(), time.Time{})
		if samples, letters := stored(t, intake); letters < batch.Refused || len(samples)+letters < batch.Item {
			t.Fatalf("%d rows gave %d samples and %d letters", batch.Item, len(samples), letters)
		}
	})
}

func FuzzValue(f *testing.F) {
	c := ingesttest.Config(f, topics)
	f.Add([]byte(" +01.5\n"), "v")
	f.Add([]byte("[[1,2]]"), "g")
	f.Fuzz(func(t *testing.T, body []byte, field string) {
		intake := newIntake(t, c)
		batch := intake.NewBatch(record.Origin{Format: record.ValueFormat, Target: "a", Field: field, Tags: "=key"})
		testenv.Must(t, jsonfeed.ReadBody(t.Context(), batch, body, time.Now()))
		batch.Flush(t.Context(), time.Time{})
		if samples, _ := stored(t, intake); len(samples)+batch.Refused != 1 {
			t.Fatalf("%q and %d letters", samples, batch.Refused)
		}
	})
}
