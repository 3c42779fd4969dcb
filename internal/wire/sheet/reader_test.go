package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

var (
	scope = &topology.Topic{Name: "m.d.scope", Class: topology.Measurement, Schema: topology.Schema{
		Key: "k", Fields: []topology.Field{{Name: "value", Type: topology.Float64, Unit: "V"}},
	}}
	digitizer = &topology.Topic{Name: "m.d.adc", Class: topology.Measurement, Schema: topology.Schema{
		Key: "k", Counts: true, Fields: []topology.Field{{Name: "counts", Type: topology.Int16, Unit: "V"}},
	}}
	valves = &topology.Topic{Name: "m.d.valves", Class: topology.State, Ignore: []string{"host"}, Schema: topology.Schema{
		Key: "k", Labels: []string{"hall"},
		Fields: []topology.Field{{Name: "open", Type: topology.Bool}, {Name: "note", Type: topology.String}, {Name: "curve", Type: topology.Int8, Shape: []int{2}}},
	}}
)

// samplesOf reads a grid, and returns each sample as its values in the order of their names, with a bar between samples.
// Times lose the digits that are zero. An error is returned as its text.
func samplesOf(g *Grid, err error, o *Options) string {
	var r *Reader
	if err == nil {
		r, err = NewReader(g, o)
	}
	var samples []string
	for err == nil {
		var chunk Chunk
		r.Refuse = func(row *Row, cause error) error { return fmt.Errorf("row %d: %w", row.Number, cause) }
		chunk, err = r.Next()
		for _, table := range chunk {
			for row := range table.Rows {
				samples = append(samples, sampleText(table, row))
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return "error: " + err.Error()
	}
	return strings.Join(samples, " | ")
}

func sampleText(table *Table, row int) string {
	var cells []string
	for _, c := range slices.SortedFunc(slices.Values(table.Columns), func(a, b block.Column) int { return cmp.Compare(a.Name, b.Name) }) {
		switch {
		case c.Null(row):
		case c.Type == topology.Timestamp:
			cells = append(cells, time.Unix(0, block.View[int64](c.Data)[row]).UTC().Format("2006-01-02T15:04:05.999999999"))
		default:
			cells = append(cells, strings.TrimSuffix(string(block.AppendCellText(nil, c.Type, c.Cell(row))), ".0"))
		}
	}
	return strings.Join(cells, " ")
}

type fileCase struct {
	text    string
	options Options
	// want is the samples, or "error: " and a part of the message.
	want string
}

func checkSamples(t *testing.T, got, want string) {
	t.Helper()
	part, wantsError := strings.CutPrefix(want, "error: ")
	if got != want && (!wantsError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func checkCSV(t *testing.T, topic *topology.Topic, cases map[string]fileCase) {
	for name, each := range cases {
		t.Run(name, func(t *testing.T) {
			each.options.Topic = topic
			g, err := CSV(strings.NewReader(each.text), &each.options)
			checkSamples(t, samplesOf(g, err, &each.options), each.want)
		})
	}
}

// noon is what relative times count from, and at is how it is shown.
var noon = new(time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC).UnixNano())

const at = "2025-03-01T12:00:00"

func TestOnlyCountsAreStoredAsCounts(t *testing.T) {
	long := "time,k,%s\n" + at + "Z,M01,2\n"
	wide := "time,%s\n" + at + "Z,2\n"
	checkCSV(t, digitizer, map[string]fileCase{
		"a channel with no unit":    {fmt.Sprintf(wide, "M01"), Options{}, "2 M01 " + at},
		"a channel in counts":       {fmt.Sprintf(wide, "M01 [LSB]"), Options{}, "2 M01 " + at},
		"a channel in volts":        {fmt.Sprintf(wide, "M01 (V)"), Options{}, `error: is in "V", and m.d.adc takes a digitizer's raw counts`},
		"a channel in millivolts":   {fmt.Sprintf(wide, "M01 (mV)"), Options{}, `error: is in "mV"`},
		"a row of units":            {"time,M01,M02\ns,V,V\n0.5,1,2\n", Options{Start: noon}, `error: is in "V"`},
		"scaled into volts":         {fmt.Sprintf(wide, "M01 (kV)"), Options{Scales: []string{"M01=1000"}}, "error: converted by --scale"},
		"scaled by one":             {fmt.Sprintf(wide, "M01 (V)"), Options{Scales: []string{"M01=1"}}, "error: converted by --scale"},
		"volts that keep the unit":  {fmt.Sprintf(wide, "M01 (V)"), Options{KeepUnits: true}, "2 M01 1 " + at + " V"},
		"counts that have no unit":  {fmt.Sprintf(wide, "M01"), Options{KeepUnits: true}, "2 M01 " + at},
		"a column of counts":        {fmt.Sprintf(long, "Counts"), Options{}, "2 M01 " + at},
		"counts in volts":           {fmt.Sprintf(long, "counts (V)"), Options{}, `error: is in "V"`},
		"a column of values":        {fmt.Sprintf(long, "value"), Options{}, "error: does not say what it holds"},
		"values and no key":         {fmt.Sprintf(wide, "value"), Options{}, "error: does not say what it holds"},
		"a column of voltages":      {fmt.Sprintf(wide, "Voltage"), Options{Key: "M01"}, "error: --column 'Voltage=counts'"},
		"a column named as its key": {fmt.Sprintf(wide, "M01"), Options{Key: "M01"}, "2 M01 " + at},
		"a column said to be so":    {fmt.Sprintf(long, "ch1"), Options{Columns: []string{"ch1=counts"}}, "2 M01 " + at},
		"volts said to be counts":   {fmt.Sprintf(long, "ch1 (V)"), Options{Columns: []string{"ch1=counts"}}, `error: is in "V"`},
		"what read exports":         {"time,k,value,unit\n" + at + "Z,M01,2,V\n", Options{}, "error: does not say what it holds"},
		"what read --raw exports":   {"time,k,counts,unit\n" + at + "Z,M01,2,V\n", Options{}, "2 M01 channel " + at + " V"},
		"counts with their slope":   {"time,k,counts,slope,unit\n" + at + "Z,M01,2,0.5,V\n", Options{}, "2 M01 0.5 " + at + " V"},
	})
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	one := "a " + at + " 1.5"
	checkCSV(t, scope, map[string]fileCase{
		"long":                {"time,k,value\n" + at + "Z,a,1.5\n", Options{}, one},
		"wide, with a hole":   {"Time,a,b\n" + at + "Z,1.5,NA\n" + at + ".5Z,,2\n", Options{}, one + " | b " + at + ".5 2"},
		"decimal commas":      {"time;k;value\r\n" + at + "Z;a;1.234,5\r\n", Options{}, "a " + at + " 1234.5"},
		"tabs and quotes":     {"time\tk\tvalue\n" + at + "Z\t\"a \"\"b\"\"\"\t1.5\n", Options{}, `a "b" ` + at + " 1.5"},
		"spaces":              {"# t a\n0.0 1.5\n0.25  -2e-3\n", Options{Start: noon}, one + " | a " + at + ".25 -0.002"},
		"a title and units":   {"Scope export\n\nTime,a\nms,Volts\n0,1.5\n250,2\n", Options{Start: noon}, one + " | a " + at + ".25 2"},
		"a repeated header":   {"time,a\n0.0,1.5\n# paused\ntime,a\n1.0,2\n", Options{Trigger: noon}, one + " | a 2025-03-01T12:00:01 2"},
		"no header":           {"0.0,1.5\n0.5,2\n", Options{Start: noon, Columns: []string{"1=time"}, Key: "a"}, one + " | a " + at + ".5 2"},
		"no times":            {"a\n1.5\n2\n", Options{Start: noon, Rate: 4}, one + " | a " + at + ".25 2"},
		"a mark of no value":  {"time,a\n0.0,1.5\n0.5,-9999\n", Options{Start: noon, Missing: []string{"-9999"}}, one},
		"another unit":        {"time,a (mV)\n0.0,1500\n", Options{Start: noon}, "error: --scale 'a (mV)=0.001'"},
		"a unit converted":    {"time,a (mV)\n0.0,1500\n", Options{Start: noon, Scales: []string{"a=0.001"}}, one},
		"a unit kept":         {"time,a (mV)\n0.0,1500\n", Options{Start: noon, KeepUnits: true}, "a " + at + " mV 1500"},
		"a shot for all":      {"time,k,shot_id,value\n0.0,a,1,1.5\n", Options{Start: noon, Shot: "7"}, "a 7 " + at + " 1.5"},
		"a key in conflict":   {"time,k,value\n0.0,a,1.5\n", Options{Start: noon, Key: "b"}, "error: has other values of k"},
		"an unknown column":   {"time,k,value,rack\n0.0,a,1.5,3\n", Options{Start: noon}, "error: is not a field, label or key of m.d.scope"},
		"an ignored column":   {"time,k,value,rack\n0.0,a,1.5,3\n", Options{Start: noon, Ignore: []string{"rack"}}, one},
		"a flag's bad column": {"time,k,value\n0.0,a,1.5\n", Options{Start: noon, Ignore: []string{"valeu"}}, `error: did you mean "value"`},
		"no key":              {"time,value\n0.0,1.5\n", Options{Start: noon}, "error: give --key"},
		"a bad number":        {"time,k,value\n0.0,a,1.5\n0.5,a,high\n1.0,a,2.5\n", Options{Start: noon}, "error: row 3"},
		"a doubtful comma":    {"time\tk\tvalue\n" + at + "Z\ta\t1,500\n", Options{}, "error: --decimal"},
		"a comma explained":   {"time\tk\tvalue\n" + at + "Z\ta\t1,500\n", Options{Decimal: "comma"}, one},
	})
}

func TestTimes(t *testing.T) {
	file := func(text string) string { return "time;k;value\n" + text + ";a;1\n" }
	want := "a " + at + " 1"
	checkCSV(t, scope, map[string]fileCase{
		"an offset":           {file("2025-03-01 13:00:00+01:00"), Options{}, want},
		"no zone":             {file("2025-03-01 12:00:00"), Options{}, "error: --zone"},
		"a named zone":        {file("2025-03-01 13:00:00"), Options{Zone: "Europe/Prague"}, want},
		"a fixed zone":        {file("01.03.2025 14:00"), Options{Zone: "+02:00"}, want},
		"day or month":        {file("03/01/2025 12:00:00"), Options{Zone: "UTC"}, "error: --date-order"},
		"month first":         {file("03/01/2025 12:00:00 PM"), Options{Zone: "UTC", DateOrder: "mdy"}, want},
		"a month's name":      {file("1-Mar-2025 12:00:00"), Options{Zone: "UTC"}, want},
		"a date apart":        {"date;time;k;value\n2025-03-01;12:00:00;a;1\n", Options{Zone: "UTC"}, want},
		"nanoseconds":         {file(strconv.FormatInt(*noon, 10)), Options{}, want},
		"milliseconds":        {file(strconv.FormatInt(*noon/1e6, 10)), Options{TimeUnit: "ms"}, want},
		"an unknown start":    {file("0.5"), Options{}, "error: --start"},
		"before the trigger":  {file("-1e-3"), Options{Trigger: noon}, "a 2025-03-01T11:59:59.999 1"},
		"no times, no rate":   {"k;value\na;1\n", Options{Start: noon}, "error: --rate"},
		"a day that is none":  {file("2025-02-30 12:00:00"), Options{Zone: "UTC"}, "error: row 2"},
		"a zone that is none": {file("2025-03-01 12:00:00"), Options{Zone: "Mars/Olympus"}, "error: Mars/Olympus"},
	})
}

func TestFieldsOfEveryType(t *testing.T) {
	header := "time,k,host,open,note,curve\n" + at + "Z,"
	checkCSV(t, valves, map[string]fileCase{
		"all":           {header + `V1,pc,Yes,fine,"[1, 2]"`, Options{Labels: []string{"hall=B"}}, "[1, 2] B V1 fine true " + at},
		"no truth":      {header + `V1,pc,maybe,,`, Options{}, "error: neither true nor false"},
		"a short array": {header + `V1,pc,,,[1]`, Options{}, `error: column "curve"`},
		"no key":        {header + `,pc,on,,`, Options{}, "error: is empty, and is the key"},
		"a bad label":   {header + `V1,pc,on,,`, Options{Labels: []string{"room=B"}}, "error: --label"},
	})
}

func TestTypedFormats(t *testing.T) {
	o := &Options{Topic: scope, Ignore: []string{"*"}}
	opener := func(text string) func() (io.Reader, error) {
		return func() (io.Reader, error) { return strings.NewReader(text), nil }
	}
	want := "a " + at + " 1.5 | b " + at + " 2"

	g, err := JSON(opener(fmt.Sprintf(`[{"time":%d,"k":"a","value":1.5},{"value":2,"k":"b","time":%[1]d,"more":null}]`, *noon)))
	checkSamples(t, samplesOf(g, err, o), want)

	g, measurements, err := Lines(opener(fmt.Sprintf("m,k=a value=1.5 %d\n# note\nm,k=b value=2i %[1]d", *noon)))
	checkSamples(t, samplesOf(g, err, o), want)
	checkSamples(t, fmt.Sprint(measurements), "[m]")

	type row struct {
		Time  int64   `parquet:"time,timestamp(millisecond)"`
		K     string  `parquet:"k"`
		Value float32 `parquet:"value"`
		More  []int32 `parquet:"more,list"`
	}
	var file bytes.Buffer
	testenv.Must(t, parquet.Write(&file, []row{{*noon / 1e6, "a", 1.5, []int32{1}}, {*noon / 1e6, "b", 2, nil}}))
	g, err = Parquet(bytes.NewReader(file.Bytes()), int64(file.Len()))
	checkSamples(t, samplesOf(g, err, o), want)

	table := &block.Table{Rows: 1, Columns: []block.Column{
		{Field: topology.Field{Name: "time", Type: topology.Timestamp}, Data: block.Bytes([]int64{*noon})},
		{Field: topology.Field{Name: "M01", Type: topology.Int16, Unit: "V"}, Data: block.Bytes([]int16{2})},
	}}
	file.Reset()
	writer := block.NewArrowWriter(&file, table.Fields())
	testenv.Must(t, errors.Join(writer.Write(table), writer.Close()))
	for topic, want := range map[*topology.Topic]string{scope: "M01 " + at + " 2", digitizer: `error: is in "V"`} {
		g, err = Arrow(bytes.NewReader(file.Bytes()))
		checkSamples(t, samplesOf(g, err, &Options{Topic: topic}), want)
	}
}

func TestAChunkIsCutBetweenRowsOfTheFile(t *testing.T) {
	o := &Options{Topic: scope, Start: noon}
	g, err := CSV(strings.NewReader("time,a,b\n0.0,1,2\n0.5,,4\n1.0,5,6\n"), o)
	testenv.Must(t, err)
	r, err := NewReader(g, o)
	testenv.Must(t, err)
	chunk, err := r.Next()
	testenv.Must(t, err)
	head, rest := chunk.Cut(1)
	checkSamples(t, fmt.Sprint(head.Samples(), head.LastNumber(), rest.Samples(), rest.LastNumber(), len(rest.Filled())), "2 2 3 4 2")
	checkSamples(t, fmt.Sprint(r.Describe()), `[{column "time" 0.0 time s} {column "a" 1 k=a V, as declared} {column "b" 2 k=b V, as declared}]`)
}
