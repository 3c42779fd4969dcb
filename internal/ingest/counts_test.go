package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/tablefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

const countsTopic = `
topics:
  m.d.c: {class: measurement, key: k, counts: {type: int16, unit: V}}
feeds:
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.c, sample: int16le, rate: 10, channels: [{key: M01, slope: 0.25}, {key: M02}]}
`

type bodyReader func(context.Context, *ingest.Batch, []byte, time.Time) error

func csv(options sheet.Options) bodyReader {
	return func(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
		return tablefeed.ReadCSV(ctx, batch, body, arrival, "", options)
	}
}

// arrowCounts is one row of the count 2 for M01, in a column that has a unit.
func arrowCounts(t *testing.T, unit string, more ...block.Column) string {
	counts := block.Column{Field: topology.Field{Name: "counts", Type: topology.Int16, Unit: unit}, Data: block.Bytes([]int16{2})}
	table := &block.Table{Rows: 1, Columns: append(more, block.Text("k", "M01"), counts)}
	var stream bytes.Buffer
	writer := block.NewArrowWriter(&stream, table.Fields())
	testenv.Must(t, errors.Join(writer.Write(table), writer.Close()))
	return stream.String()
}

func TestAValueWithAUnitIsNeverTakenAsACount(t *testing.T) {
	t.Parallel()
	const asCount, asVolts, ambiguous = "M01 0.5 V", "M01 2 V", "could be raw counts or values"
	c, wide := ingesttest.Config(t, countsTopic), sheet.Options{Channels: []string{"*"}}
	for name, each := range map[string]struct {
		read       bodyReader
		body, want string // what is stored, or else a part of the refusal
	}{
		"JSON counts":                  {jsonfeed.ReadBody, `{"k":"M01","counts":2}`, asCount},
		"JSON with a unit":             {jsonfeed.ReadBody, `{"k":"M01","counts":2,"unit":"V"}`, ambiguous},
		"JSON with a unit and a slope": {jsonfeed.ReadBody, `{"k":"M01","counts":2,"unit":"V","slope":1}`, asVolts},
		"JSON in another unit":         {jsonfeed.ReadBody, `{"k":"M01","counts":2,"unit":"mV"}`, "M01 2 mV"},
		"JSON of no channel":           {jsonfeed.ReadBody, `{"k":"X","counts":2,"unit":"V"}`, "X 2 V"},
		"JSON of an unscaled channel":  {jsonfeed.ReadBody, `{"k":"M02","counts":2,"unit":"V"}`, "M02 2 V"},
		"JSON value":                   {jsonfeed.ReadBody, `{"k":"M01","value":2,"unit":"V"}`, "takes counts"},
		"the channel's slope":          {jsonfeed.ReadBody, `{"k":"M01","counts":2,"unit":"volts","slope":"channel"}`, asCount},
		"another channel's counts":     {jsonfeed.ReadBody, `{"k":"M01","counts":2,"unit":"A","slope":"channel"}`, "their own slope"},
		"a unit as a tag":              {linefeed.ReadBody, `m.d.c,k=M01,unit=V counts=2i`, ambiguous},
		"a unit as a field":            {linefeed.ReadBody, `m.d.c,k=M01 counts=2i,unit="V"`, ambiguous},
		"a line's value":               {linefeed.ReadBody, `m.d.c,k=M01 value=2`, "takes counts"},
		"Arrow counts":                 {tablefeed.ReadArrow, arrowCounts(t, ""), asCount},
		"Arrow in LSB":                 {tablefeed.ReadArrow, arrowCounts(t, "LSB"), asCount},
		"Arrow in volts":               {tablefeed.ReadArrow, arrowCounts(t, "V"), "takes raw counts"},
		"Arrow in millivolts":          {tablefeed.ReadArrow, arrowCounts(t, "mV"), "M01 2 mV"},
		"Arrow with a slope":           {tablefeed.ReadArrow, arrowCounts(t, "V", block.Float64("slope", 3)), "M01 6 V"},
		"Arrow from read --raw":        {tablefeed.ReadArrow, arrowCounts(t, "V", block.Text("unit", "V")), asCount},
		"a frame from read --raw":      {tablefeed.ReadArrow, arrowCounts(t, "", block.Text("unit", "V")), asCount},
		"CSV with --keep-units":        {csv(sheet.Options{Channels: wide.Channels, KeepUnits: true}), "time,M01 (V)\n5,2\n", asVolts},
		"counts with --keep-units":     {csv(sheet.Options{Channels: wide.Channels, KeepUnits: true}), "time,M01\n5,2\n", asCount},
		"CSV counts":                   {csv(wide), "time,M01\n5,2\n", asCount},
		"CSV in volts":                 {csv(wide), "time,M01 (V)\n5,2\n", "raw counts"},
		"CSV from read --raw":          {csv(sheet.Options{}), "time,k,shot_id,counts,unit\n5,M01,,2,V\n", asCount},
	} {
		intake := newIntake(t, c)
		batch := intake.NewBatch(record.Origin{Target: "m.d.c"})
		testenv.Must(t, errors.Join(each.read(t.Context(), batch, []byte(each.body), time.Now()), batch.Offer(t.Context())))
		stored := ingesttest.Read(t, intake.Spool).Samples
		asWanted := slices.Equal(stored, []string{each.want}) && batch.Refused == 0
		refusedAsWanted := len(stored) == 0 && batch.Refused == 1 && strings.Contains(batch.Refusals[0].Detail, each.want)
		if !asWanted && !refusedAsWanted {
			t.Errorf("%s: stored %q and refused %v, want %q", name, stored, batch.Refusals, each.want)
		}
	}
}
