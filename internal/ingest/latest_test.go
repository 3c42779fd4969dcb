package ingest_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

func TestTheBookmarkOfLatestValuesWaitsForTheLinger(t *testing.T) {
	t.Parallel()
	c := ingesttest.Config(t, `
topics:
  m.d.a: {class: measurement, key: k, linger: 10s, fields: {v: {type: float64}}}
  m.d.b: {class: measurement, key: k, linger: 10s, fields: {v: {type: float64}}}`)
	synctest.Test(t, func(t *testing.T) {
		intake := ingesttest.Live(t, c)
		batch := intake.NewBatch(record.Origin{Feed: "f"})
		latest := batch.NewLatest()
		receive := func(topic string) {
			line := []byte(topic + ",k=x v=1")
			latest.Of(topic).Note(line)
			testenv.Must(t, linefeed.ReadBody(t.Context(), batch, line, time.Now()))
		}
		// pass does for some seconds what a feed does, and returns how many samples are written and which values a restart would know.
		pass := func(seconds int) string {
			for range seconds {
				time.Sleep(time.Second)
				batch.Flush(t.Context(), time.Now())
				latest.Save(t.Context())
			}
			restarted := intake.NewBatch(record.Origin{Feed: "f"}).NewLatest()
			known := func(topic string) bool { return restarted.Of(topic).Note([]byte(topic + ",k=x v=1")) }
			return fmt.Sprint(len(ingesttest.Read(t, intake.Spool).Samples), known("m.d.a"), known("m.d.b"))
		}
		receive("m.d.a")
		lingering := pass(5)
		receive("m.d.b")
		ingesttest.Equal(t, []string{lingering, pass(6), pass(5)}, "0 false false", "1 true false", "2 true true")
	})
}
