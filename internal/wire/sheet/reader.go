package sheet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// chunkBytes is about how much Next returns. What was sent is known again by its chunks, so this must stay.
const chunkBytes = 1 << 20

// mostUnseen bounds a chunk's cells in columns that have had no value yet. They add nothing to its
// bytes, or a name that an appended row brings would move the end of every chunk before it.
const mostUnseen = 1 << 19

// mostCopies bounds the columns of all tables together, since each channel of a wide table has a copy of those that are no channel.
const mostCopies = 8 * MaxColumns

// Table is flat rows with the names of a topic's columns. An array is JSON text.
type Table struct {
	block.Table
	// Numbers has each row's number in the file.
	Numbers []int

	sources []*column
	// channel is the source without which a row is left out, in a wide table.
	channel *column
	timing  *timing
	// rowWeight is the bytes of a row's time and constants.
	rowWeight int
}

// LayoutError is a fault of a whole file that shows in one of its rows. To skip that row would not mend it.
type LayoutError struct{ error }

// Reader turns a grid into tables.
type Reader struct {
	// Notes says how the file was understood, and Warnings where that may be wrong.
	Notes, Warnings []string
	// Refuse is told of each row that cannot be read. An error from it ends the reading.
	Refuse func(row *Row, cause error) error
	// Rows counts those that were read, and Skipped the empty ones, comments and repeated headers.
	Rows, Skipped int

	grid    *Grid
	options *Options
	// pivoted has a column for each field of a table whose rows name theirs.
	columns, read, pivoted []*column
	constants              map[string]string
	numbers                numbers
	missing                []float64
	timings                []*timing
	zones                  []*zone
	later                  laterHeaders
	lettered               map[string]bool
	// counts is set if a row's time comes from how many of its series came before.
	counts  bool
	counted map[string]int64
	series  []byte
	// named has the columns by heading, and then by each loose spelling. channelKeys has the keys that channels have.
	named       [2]map[string][]*column
	channelKeys map[string]*column
	tables      []*Table
	// size and unseen are of the chunk so far.
	size, unseen int
}

// NewReader works out what a grid's columns are, or says why it cannot.
func NewReader(g *Grid, o *Options) (r *Reader, err error) {
	r = &Reader{grid: g, options: o, counted: map[string]int64{}, channelKeys: map[string]*column{}, timings: []*timing{{}}, missing: missingNumbers(o.Missing)}
	r.listColumns()
	for _, step := range []func() error{r.takeConstants, r.applyFlags, r.findPivot, r.matchNames, r.overrideColumns, r.settleRest, r.shareTimings} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.checkUnits()
	var numeric []int
	for _, c := range r.where(func(c *column) bool {
		return c.role == timeRole || c.role == fieldValue || c.field != nil && c.field.Type.Numeric()
	}) {
		if !slices.ContainsFunc(g.readings(c.index), isDate) {
			numeric = append(numeric, c.index)
		}
	}
	if r.numbers, err = learnNumbers(g, numeric, o.Decimal); err != nil {
		return nil, err
	}
	r.Notes = slices.Clone(g.Notes)
	if err := errors.Join(r.planTimes(), r.checkComplete()); err != nil {
		return nil, err
	}
	r.read = append(r.where(func(c *column) bool { return c.role != ignored && c.role != timeRole && c.role != fieldValue }), r.pivoted...)
	if err := r.planTables(); err != nil {
		return nil, err
	}
	if plain := r.planPlainRows(); plain != nil {
		g.splitter.takeLines = plain.addLines
	}
	return r, nil
}

func (r *Reader) note(format string, args ...any) {
	const most = 20 // of a file with times for each of many channels
	if text := fmt.Sprintf(format, args...); len(r.Notes) < most && !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func (r *Reader) takeConstants() error {
	o, topic := r.options, r.options.Topic
	if topic.ShotKeyed() && o.Key != "" && o.Shot != "" && o.Key != o.Shot {
		return fmt.Errorf("the key of %s is the shot, so --key and --shot cannot differ", topic.Name)
	}
	r.constants = map[string]string{topology.ShotColumn: o.Shot}
	r.constants[topic.Key] = cmp.Or(o.Key, r.constants[topic.Key])
	for _, label := range o.Labels {
		name, value, _ := strings.Cut(label, "=")
		r.constants[name] = value
		if !slices.Contains(topic.Labels, name) || value == "" {
			return fmt.Errorf("--label takes NAME=VALUE, and the labels of %s are %v", topic.Name, topic.Labels)
		}
	}
	maps.DeleteFunc(r.constants, func(_, value string) bool { return value == "" })
	return nil
}

// overrideColumns lets --shot replace a column. Another flag may not, or it would merge series.
func (r *Reader) overrideColumns() error {
	for _, c := range r.having(identity) {
		given, shot := r.constants[c.target], r.constants[topology.ShotColumn] != ""
		if shot && (c.target == topology.ShotColumn || c.target == topology.ShotInferredColumn) {
			c.role, c.target = ignored, ""
		} else if given != "" && slices.ContainsFunc(r.grid.readings(c.index), func(text []byte) bool { return string(text) != given }) {
			return fmt.Errorf("%s has other values of %s than the flag's: leave that out, or --ignore the column", c, c.target)
		} else if given != "" && len(r.grid.readings(c.index)) > 0 {
			delete(r.constants, c.target)
		} else if given != "" {
			c.role, c.target = ignored, ""
		}
	}
	return nil
}

// planTables makes one table of a long file, and one a channel of a wide one. All have the same columns.
func (r *Reader) planTables() error {
	shared, channels := r.where(func(c *column) bool { return c.role == identity || c.role == field || c.role == undeclared }), r.having(channel)
	if shared = append(shared, r.pivoted...); len(channels) == 0 {
		channels = []*column{nil}
	} else if others := len(shared) + len(r.constants); len(channels)*others > mostCopies {
		return fmt.Errorf("%d channels would each have %d other columns, and the limit is %d in all: send fewer channels at once", len(channels), others, mostCopies)
	}
	keepsUnits := r.keepsUnits()
	for _, own := range channels {
		t, constants := &Table{sources: shared, channel: own, timing: r.timings[0]}, maps.Clone(r.constants)
		if own != nil {
			t.timing = cmp.Or(own.timing, t.timing)
			t.sources, constants[r.channelName()] = append(slices.Clip(shared), own), own.target
		}
		for _, c := range t.sources {
			stored := topology.Field{Name: c.target, Type: topology.String}
			if c.field != nil && keepsUnits {
				r.keepUnit(c, constants)
			}
			if c.field != nil {
				stored.Name = c.field.Name
				if len(c.field.Shape) == 0 {
					stored.Type = c.field.Type
				}
			}
			t.Columns = append(t.Columns, block.Column{Field: stored})
		}
		if t.timing.read != nil {
			t.Columns = append(t.Columns, block.Column{Field: topology.Field{Name: topology.TimeColumn, Type: topology.Timestamp}})
		}
		t.rowWeight = 8
		for _, name := range slices.Sorted(maps.Keys(constants)) {
			t.Columns, t.rowWeight = append(t.Columns, block.Text(name, constants[name])), t.rowWeight+4+len(constants[name])
		}
		r.tables = append(r.tables, t)
	}
	return nil
}

// Memory is about the most that the reader takes.
func (r *Reader) Memory() int64 {
	const columnBytes = 256
	return int64(4*chunkBytes + columnBytes*(len(r.columns)+len(r.tables)*(len(r.tables[0].Columns)+1)))
}

// Next returns the next tables, which last until the next call, or io.EOF.
func (r *Reader) Next() (tables Chunk, err error) {
	for _, t := range r.tables {
		t.Rows, t.Numbers = 0, t.Numbers[:0]
		for i := range t.Columns {
			if !t.Columns[i].Constant {
				t.Columns[i].Reset()
			}
		}
	}
	for r.size, r.unseen = 0, 0; r.size < chunkBytes && r.unseen < mostUnseen && err == nil; {
		var row *Row
		if row, err = r.grid.next(); err == nil && row != nil { // with no row, plainRows has added some
			err = r.take(row)
		}
	}
	for _, z := range r.zones {
		if errors.Is(err, io.EOF) {
			err = cmp.Or(z.finish(), err)
		}
	}
	tables = slices.DeleteFunc(slices.Clone(r.tables), func(t *Table) bool { return t.Rows == 0 })
	if len(tables) > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return tables, err
}

// take adds a row, skips it or has it refused.
func (r *Reader) take(row *Row) error {
	if row.fault == nil && (!r.grid.typed && r.takeHeader(r.uncommented(row)) || r.isFiller(row)) {
		r.Skipped++
		if row.filled() == 0 && r.Rows > 0 {
			r.grid.doubted = cmp.Or(r.grid.doubted, row.Number)
		}
		return nil
	}
	cause := r.convert(r.inOrder(row))
	if _, ofFile := errors.AsType[*LayoutError](cause); cause != nil && r.mayBeHeader(row) {
		r.noteForeignHeader(row)
	} else if err := r.checkHeader(); err != nil && (cause == nil || ofFile) {
		return err
	} else if ofFile {
		return fmt.Errorf("%s: %w", row.Place(), cause)
	} else if cause == nil {
		r.add(row)
		return nil
	}
	return r.Refuse(row, cause)
}

// spreadsheetError is a cell such as #VALUE!, which starts as a comment does.
var spreadsheetError = regexp.MustCompile(`^#([A-Z/0]+[!?]|#+)$`)

func (r *Reader) isFiller(row *Row) bool {
	switch first := row.cell(0).Text; {
	case len(first) == 0 && row.filled() == 0:
		return true
	case r.grid.typed:
		return false
	case isMissing(first):
		return !r.counts && row.blank()
	default:
		return first[0] == '#' && (!spreadsheetError.Match(first) || row.filled() == 1) && (row.filled() == 1 && len(r.columns) > 1 || r.columns[0].role == timeRole || r.isStray(r.columns[0]))
	}
}

// convert leaves each column's cell in it, and each timing's time.
func (r *Reader) convert(row *Row) (err error) {
	if row.fault != nil && r.counts {
		return &LayoutError{fmt.Errorf("%w, so the rows after it cannot be counted", row.fault)}
	} else if row.fault != nil {
		return row.fault
	} else if extra := (Row{Cells: row.Cells[min(len(row.Cells), len(r.columns)):]}); extra.filled() > 0 && !slices.Contains(r.options.Ignore, "*") {
		return fmt.Errorf("it has %d cells, and the rows before it had %d", len(row.Cells), len(r.columns))
	} else if r.grid.separator == ' ' && len(row.Cells) < len(r.grid.Names) {
		return fmt.Errorf("it has %d of %d cells, and spaces do not tell which are empty", len(row.Cells), len(r.grid.Names))
	}
	if line := r.grid.doubted; r.counts && line > 0 && len(r.Warnings) == 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("line %d, and any like it, was not counted as a row: if it stands for missing readings, write NA there, or later times are early", line))
	}
	r.series = r.series[:0]
	for _, c := range r.read {
		if cause := r.convertCell(c, row); cause != nil && err == nil {
			err = cause
		} else if c.role == identity && r.counts {
			r.series = append(append(r.series, c.cell...), 0)
		}
	}
	var count int64
	if r.counts { // a bad row still took its turn
		count = r.counted[string(r.series)]
		r.counted[string(r.series)]++
	}
	for _, t := range r.timings {
		// Channels with times of their own may end on different rows.
		if t.read != nil && (t.channels == nil || slices.ContainsFunc(t.channels, func(c *column) bool { return !c.absent })) {
			var timeErr error
			t.at, timeErr = t.read(row, count)
			err = cmp.Or(timeErr, err)
		}
	}
	return err
}

func (r *Reader) add(row *Row) {
	r.Rows++
	for _, t := range r.tables {
		if t.channel != nil && t.channel.absent {
			continue
		}
		for i, c := range t.sources {
			c.seen = c.seen || !c.absent
			if c.seen {
				r.size += 4 + len(c.cell)
			} else {
				r.unseen++
			}
			if c.absent {
				t.Columns[i].AppendNull()
			} else {
				t.Columns[i].AppendCell(c.cell)
			}
		}
		r.endRow(t, row.Number, t.timing.at)
	}
}

// endRow completes a row whose cells are in a table.
func (r *Reader) endRow(t *Table, number int, at int64) {
	if t.timing.read != nil {
		times := &t.Columns[len(t.sources)]
		times.Data = binary.LittleEndian.AppendUint64(times.Data, uint64(at))
	}
	t.Rows, t.Numbers, r.size = t.Rows+1, append(t.Numbers, number), r.size+t.rowWeight
}
