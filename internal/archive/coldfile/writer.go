package coldfile

import (
	"encoding/json"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// LargestBuffer is how many bytes a writer gathers in order to keep each series together.
const LargestBuffer = 24 << 20

// Writer writes the chunks of one partition as one file.
type Writer struct {
	// Room is about the most memory that the writer takes, if it is closed once it is Full.
	Room int64

	table    *parquet.Writer
	gatherer block.Gatherer
	fullSize int64
	runs     [][5]int64 // as the index has them
	rows     int64
}

// NewWriter starts a file with a schema's columns, which counts as full at fullSize bytes.
func NewWriter(out io.Writer, layout *topology.Schema, fullSize int64) *Writer {
	w := &Writer{table: parquet.NewWriter(out, tableOf(block.Empty(layout))), fullSize: fullSize, Room: math.MaxInt32}
	w.gatherer = block.Gatherer{Layout: layout, Emit: w.writeRun}
	return w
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

// Add copies a chunk that the layout holds.
func (w *Writer) Add(c block.Chunk) error {
	w.rows += int64(c.Rows)
	if err := w.gatherer.Add(c); err != nil {
		return err
	}
	// Only what is written has a known size, so the buffer shrinks as the file fills. Packed counts hardly shrink any further.
	room := max(2*(w.fullSize-w.table.Size()), w.fullSize/2)
	if c.Pages != nil {
		room /= 2
	}
	if int64(w.gatherer.Size()) >= min(LargestBuffer, w.Room/8*3, room) {
		return w.writeAll()
	}
	return nil
}

func (w *Writer) writeAll() error {
	if err := w.gatherer.Flush(); err != nil {
		return err
	}
	return w.table.EndGroup()
}

// writeRun gives a long run or a large sample a row group of its own, which a reader of others skips.
func (w *Writer) writeRun(series int, run block.Chunk) error {
	if run.Rows >= block.LongRun || run.Rows == 1 && tableOf(run.Block).Large() {
		if err := w.table.EndGroup(); err != nil {
			return err
		}
	}
	w.runs = append(w.runs, [5]int64{int64(w.table.Groups()), int64(series), int64(run.Rows), run.Time(0), run.Time(run.Rows - 1)})
	if run.Rows < block.LongRun {
		return w.table.Write(tableOf(run.Block))
	}
	period := run.Period()
	if period == 0 {
		w.table.Append(tableOf(run.Block))
		return w.table.EndGroup()
	}
	timeless := *run.Block
	if timeless.RateHz = 0; run.Pages == nil {
		return w.table.WriteEvenGroup(tableOf(&timeless), run.StartNS, period)
	}
	defer block.RecyclePages(run.Pages)
	timeless.Columns = block.Empty(run.Schema).Columns
	return w.table.WritePagedGroup(tableOf(&timeless), run.StartNS, period, run.Pages)
}

// Full reports whether the file has reached its size, or its footer has grown so large that it is slow to read or some
// readers refuse it. The buffered samples and one more record may still add a few thousand row groups.
func (w *Writer) Full() bool {
	const mostRuns, mostGroups = 200_000, 20_000
	return w.table.Size() >= w.fullSize || len(w.runs)+w.gatherer.Open() >= mostRuns || w.table.Groups() >= mostGroups ||
		w.footerMemory() >= w.Room/2
}

// footerMemory is about what the writer keeps for the footer, and needs in order to encode that.
func (w *Writer) footerMemory() int64 {
	const perSeries, perRun, perGroup = 500, 80, 2000
	return int64(len(w.gatherer.Series)*perSeries + len(w.runs)*perRun + w.table.Groups()*perGroup)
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
	for key, value := range map[string]any{schemaKey: w.gatherer.Layout, progressKey: progress, indexKey: &index{w.gatherer.Series, w.runs}} {
		encoded, err := json.Marshal(value)
		if err != nil {
			return err
		}
		metadata[key] = string(encoded)
	}
	metadata[sumKey] = checksum(metadata[schemaKey], metadata[progressKey], []byte(metadata[indexKey]))
	return w.table.Close(metadata)
}
