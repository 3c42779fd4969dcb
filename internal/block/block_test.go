package block_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

var countsOfAProbe = &topology.Schema{Key: "probe", Counts: true, Fields: []topology.Field{{Name: topology.CountsColumn, Type: topology.Int16, Unit: "V"}}}

func evenCounts(start int64, rateHz float64, counts ...int16) *block.Block {
	b := block.New(countsOfAProbe, block.Series{Key: "p"})
	b.StartNS, b.RateHz, b.Rows, b.Columns[0].Data = start, rateHz, len(counts), block.Bytes(counts)
	return b
}

func TestABlockThatIsCutAndExtendedAgainHasTheSameSamples(t *testing.T) {
	testenv.Seeds(t, 200, func(t *testing.T, random *rand.Rand) {
		whole := blocktest.Block(random, blocktest.Schema(random), 50)
		joined := blocktest.Block(random, whole.Schema, 5)
		joined.Reset()
		joined.Series = whole.Series
		for from := 0; from < whole.Rows; {
			to := from + 1 + random.IntN(whole.Rows-from)
			joined.Extend(whole.Slice(from, to))
			from = to
		}
		if !slices.Equal(blocktest.Rows(joined), blocktest.Rows(whole)) || joined.Even() != (whole.Period() > 0) {
			t.Errorf("got  %q\nwant %q", blocktest.Rows(joined), blocktest.Rows(whole))
		}
	})
}

func TestExtendListsTheTimesOnceTheyAreUneven(t *testing.T) {
	for _, c := range []struct {
		next *block.Block
		want []int64
		size int
	}{
		{evenCounts(2000, 1e6, 3, 4), []int64{0, 1000, 2000, 3000}, 8},
		{evenCounts(2001, 1e6, 3, 4), []int64{0, 1000, 2001, 3001}, 40},
		{evenCounts(2000, 2e6, 3, 4), []int64{0, 1000, 2000, 2500}, 40},
	} {
		b := evenCounts(0, 1e6, 1, 2)
		b.Extend(c.next)
		first, last := b.Span()
		if got := b.AppendTimes(nil); !slices.Equal(got, c.want) || b.Size() != c.size || first != 0 || last != c.want[3] {
			t.Errorf("got the times %v in %d bytes, want %v in %d", got, b.Size(), c.want, c.size)
		}
		if got := []int{b.Search(-1), b.Search(1000), b.Search(1001), b.Search(9999)}; !slices.Equal(got, []int{0, 1, 2, 4}) {
			t.Errorf("the searches found the rows %v", got)
		}
	}
}

func TestSamplesOfAnOlderSchemaGetNullsAndKeepTheirLabels(t *testing.T) {
	a, b := topology.Field{Name: "a", Type: topology.Int8}, topology.Field{Name: "b", Type: topology.String}
	older := block.New(&topology.Schema{Key: "k", Labels: []string{"axis"}, Fields: []topology.Field{a}}, block.Series{Key: "p", Labels: []string{"z"}, Shot: "7"})
	older.Rows, older.Times, older.Columns[0].Data = 1, []int64{5}, []byte{9}
	newer := block.Empty(&topology.Schema{Key: "k", Labels: []string{"run", "axis"}, Fields: []topology.Field{b, a}})
	newer.Append(older)
	var cells []string
	for _, column := range append(older.Identity(newer.Schema), newer.Columns...) {
		cells = append(cells, column.Name+"="+string(column.AppendJSON(nil, 0)))
	}
	if got := strings.Join(cells, " "); got != `time="1970-01-01T00:00:00.000000005Z" k="p" run=null axis="z" shot_id="7" b=null a=9` {
		t.Errorf("got %s", got)
	}
}

// A file keeps one copy of each identity, so a field that it missed would take its value from another series.
func TestEveryFieldOfASeriesIsPartOfItsIdentity(t *testing.T) {
	seen := map[string]string{string((&block.Series{}).AppendIdentity(nil)): "none"}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[block.Series]()) {
		var series block.Series
		switch value := reflect.ValueOf(&series).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.String:
			value.SetString("x")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.ValueOf([]string{"x"}))
		default:
			value.Set(reflect.ValueOf(1).Convert(field.Type))
		}
		identity := string(series.AppendIdentity(nil))
		if other, taken := seen[identity]; taken {
			t.Errorf("a series with %s has the identity of one with %s", field.Name, other)
		}
		seen[identity] = field.Name
	}
}

func TestCountsAreScaledAsNumPyDoes(t *testing.T) {
	b := evenCounts(0, 1e6, -32768, 3, 0)
	for _, c := range []struct {
		slope, intercept float64
		want             []float64
	}{
		{0.1, -0.3, []float64{-3277.1000000000004, 5.551115123125783e-17, -0.3}}, // a fused multiply-add gives half of the second
		{-2, 0, []float64{65536, -6, math.Copysign(0, -1)}},
	} {
		b.Slope, b.Intercept = c.slope, c.intercept
		if got := b.Values(); !bytes.Equal(got.Data, block.Bytes(c.want)) || got.Unit != "V" {
			t.Errorf("got %v %s, want %v", block.View[float64](got.Data), got.Unit, c.want)
		}
	}
}

func TestEveryNumericTypeConvertsToEveryOther(t *testing.T) {
	for from := topology.Int8; from <= topology.Float64; from++ {
		for to := topology.Int8; to <= topology.Float64; to++ {
			want := []int64{100, -3}
			if from.Unsigned() || to.Unsigned() {
				want = want[:1]
			}
			converted := block.Convert(block.Convert(block.Bytes(want), topology.Int64, from), from, to)
			if got := block.AppendAs[int64](nil, to, converted); !slices.Equal(got, want) {
				t.Errorf("%v as %s and then as %s is %v", want, from, to, got)
			}
		}
	}
}

func TestARunEndsAtAnotherValueOrANull(t *testing.T) {
	column := evenCounts(0, 1, 7, 7, 0).Columns[0]
	column.AppendNull()
	column.AppendNull()
	constant := block.Float64("slope", 2)
	if got := []int{column.RunEnd(0, 5), column.RunEnd(2, 5), column.RunEnd(3, 5), constant.RunEnd(1, 5)}; !slices.Equal(got, []int{2, 3, 5, 5}) {
		t.Errorf("the runs end at %v", got)
	}
}

func TestATimeIsExactOrRefused(t *testing.T) {
	for text, want := range map[string]string{
		"1740830400500000001":                 "2025-03-01T12:00:00.500000001Z",
		"2025-03-01T13:00:00.500000001+01:00": "2025-03-01T12:00:00.500000001Z",
		"-1":                                  "1969-12-31T23:59:59.999999999Z",
		"2025-03-01T12:00:00":                 "with a zone",
		"1740830400.5":                        "integer nanoseconds",
		"2300-01-01T00:00:00Z":                "outside the years",
	} {
		ns, err := block.ParseTime(text)
		if err == nil && block.FormatTime(ns) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %s and %v, want %s", text, block.FormatTime(ns), err, want)
		}
	}
}
