package coldfile

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

const (
	// largestBuffer is how many bytes a writer gathers in order to keep each series together.
	largestBuffer = 24 << 20
	// OwnGroupRows is the length from which a series gets row groups of its own, which a reader of other series skips.
	OwnGroupRows = 16 << 10
	// What a series costs in memory and in the index, beside its samples.
	seriesOverhead = 512
)

// Writer writes the blocks of one partition as one file.
type Writer struct {
	table    *parquet.Writer
	layout   *topology.Schema
	fullSize int64
	index    index
	numbers  map[string]int // of the series in the index, by identity
	gathered map[int]*block.Block
	buffered int
	rows     int64
	identity []byte
	spare    []*block.Block
}

// NewWriter starts a file with a schema's columns, which counts as full at fullSize bytes.
func NewWriter(out io.Writer, layout *topology.Schema, fullSize int64) *Writer {
	return &Writer{
		table: parquet.NewWriter(out, tableOf(block.Empty(layout))), layout: layout, fullSize: fullSize,
		numbers: map[string]int{}, gathered: map[int]*block.Block{},
	}
}

func tableOf(b *block.Block) *block.Table {
	columns := append(b.Identity(b.Schema), block.Bool(topology.ShotInferredColumn, b.ShotInferred))
	columns = append(columns, b.Columns...)
	if b.Schema.Counts {
		columns = append(columns, block.Float64(topology.SlopeColumn, b.Slope), block.Float64(topology.InterceptColumn, b.Intercept))
	}
	if b.Schema.HasUnit() {
		columns = append(columns, block.Text(topology.UnitColumn, b.Unit))
	}
	return &block.Table{Rows: b.Rows, Columns: columns}
}

// Holds reports whether a file of that layout can take samples of that schema, with their units.
func Holds(layout, schema *topology.Schema) bool {
	if union, err := layout.Union(schema); err != nil || union != layout {
		return false
	}
	return layout.HasUnit() || !slices.ContainsFunc(schema.Fields, func(field topology.Field) bool {
		return field.Unit != layout.Fields[layout.FieldIndex(field.Name)].Unit
	})
}

// Add copies a block that the layout holds.
func (w *Writer) Add(b *block.Block) error {
	number := w.numberOf(b.Relabel(b.Schema, w.layout))
	gathered := w.gathered[number]
	if gathered == nil {
		if last := len(w.spare) - 1; last >= 0 {
			gathered, w.spare = w.spare[last], w.spare[:last]
		} else {
			gathered = block.New(w.layout, block.Series{})
		}
		gathered.Series, w.gathered[number] = w.index.Series[number], gathered
		w.buffered += seriesOverhead
	}
	w.buffered -= gathered.Size()
	gathered.Extend(b)
	w.buffered += gathered.Size()
	w.rows += int64(b.Rows)
	if gathered.Rows >= parquet.GroupRows || gathered.Size() >= parquet.GroupBytes {
		if err := w.writeSeries(number); err != nil {
			return err
		}
	}
	// Only what is written has a known size, so the buffer shrinks as the file fills.
	if int64(w.buffered) >= min(largestBuffer, max(2*(w.fullSize-w.table.Size()), w.fullSize/2)) {
		return w.writeAll()
	}
	return nil
}

func (w *Writer) numberOf(series block.Series) int {
	w.identity = series.AppendIdentity(w.identity[:0])
	number, known := w.numbers[string(w.identity)]
	if !known {
		number = len(w.index.Series)
		w.numbers[string(w.identity)], w.index.Series = number, append(w.index.Series, series)
	}
	return number
}

func (w *Writer) writeAll() error {
	numbers := make([]int, 0, len(w.gathered))
	for number := range w.gathered {
		numbers = append(numbers, number)
	}
	slices.SortFunc(numbers, func(a, b int) int {
		return cmp.Or(w.index.Series[a].Compare(&w.index.Series[b]), cmp.Compare(a, b))
	})
	for _, number := range numbers {
		if err := w.writeSeries(number); err != nil {
			return err
		}
	}
	return w.table.EndGroup()
}

func (w *Writer) writeSeries(number int) error {
	gathered := w.gathered[number]
	delete(w.gathered, number)
	w.buffered -= gathered.Size() + seriesOverhead
	run := gathered.Sorted()
	if run.Rows < OwnGroupRows {
		w.addRun(number, run)
		return w.table.Write(tableOf(run))
	}
	if err := w.table.EndGroup(); err != nil {
		return err
	}
	w.addRun(number, run)
	defer w.keepSpare(gathered)
	if period := run.Period(); period > 0 {
		timeless := *run
		timeless.RateHz = 0
		return w.table.WriteEvenGroup(tableOf(&timeless), run.StartNS, period)
	}
	w.table.Append(tableOf(run))
	return w.table.EndGroup()
}

func (w *Writer) addRun(series int, run *block.Block) {
	w.index.Runs = append(w.index.Runs, [5]int64{int64(w.table.Groups()), int64(series), int64(run.Rows), run.Time(0), run.Time(run.Rows - 1)})
}

func (w *Writer) keepSpare(written *block.Block) {
	const mostSpare = 4
	if written.Reset(); len(w.spare) < mostSpare {
		w.spare = append(w.spare, written)
	}
}

// Full reports whether the file has reached its size, or its footer has grown so large that it is slow to read or some
// readers refuse it. The buffered samples and one more record may still add a few thousand row groups.
func (w *Writer) Full() bool {
	const mostRuns, mostGroups = 200_000, 20_000
	return w.table.Size() >= w.fullSize || len(w.index.Runs)+len(w.gathered) >= mostRuns || w.table.Groups() >= mostGroups
}

// Rows is the count of samples added.
func (w *Writer) Rows() int64 { return w.rows }

// Flush writes out all that was added, and returns the size of the file so far.
func (w *Writer) Flush() (int64, error) {
	err := w.writeAll()
	return w.table.Size(), err
}

// Close ends the file with its footer.
func (w *Writer) Close(progress *Progress) error {
	if err := w.writeAll(); err != nil {
		return err
	}
	metadata := map[string]string{versionKey: strconv.Itoa(Version)}
	for key, value := range map[string]any{schemaKey: w.layout, progressKey: progress, indexKey: &w.index} {
		encoded, err := json.Marshal(value)
		if err != nil {
			return err
		}
		metadata[key] = string(encoded)
	}
	metadata[sumKey] = checksum(func(key string) string { return metadata[key] })
	return w.table.Close(metadata)
}
