package block

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// LongRun is the least count of rows that a run in pages has.
const LongRun = 16 << 10

const (
	// A run ends at these sizes, since writers and readers hold one in memory. One in pages has no times, and so can be longer.
	runRows, pagedRunRows, runBytes = 256 << 10, 1 << 20, 4 << 20
	// A page costs about 80 bytes in a file. Shorter ones than this are unpacked, and joined to about pageRows.
	leastPageRows, pageRows = 8 << 10, 32 << 10
	// A run costs about 800 bytes. Unless it has this many rows, a jump in its times does not end it, but has them spelled out.
	leastRowsBeforeJump = 128 << 10
	// What a series costs in memory and in a file's index, beside its samples.
	seriesOverhead = 512
)

// Gatherer sorts chunks by their series, and joins those of each into runs, which are in time order.
// Evenly spaced counts stay in their pages.
type Gatherer struct {
	// Layout has the columns of every chunk.
	Layout *topology.Schema
	// Emit takes a run, with the place of its series in Series. Its pages may be kept, and the rest lasts until Emit returns.
	Emit func(series int, run Chunk) error
	// Series lists those that have been added.
	Series []Series

	numbers  map[string]int // of the series, by identity
	open     map[int]*Chunk
	size     int
	identity []byte
	spare    []*Block
}

// Size is the memory that the open runs take.
func (g *Gatherer) Size() int { return g.size }

// Memory is Size with the list of all series that were ever added.
func (g *Gatherer) Memory() int64 { return int64(g.size + len(g.Series)*seriesOverhead/2) }

// Open is the count of runs that have not been emitted.
func (g *Gatherer) Open() int { return len(g.open) }

// Add copies a chunk.
func (g *Gatherer) Add(c Chunk) error {
	number := g.numberOf(c.Relabel(c.Schema, g.Layout))
	if c.Pages == nil && c.Large() {
		return g.emitAlone(number, c.Block)
	}
	run := g.open[number]
	if run != nil && run.Pages != nil && !run.continuedBy(c) && run.Rows >= leastRowsBeforeJump {
		if err := g.emit(number); err != nil {
			return err
		}
		run = nil
	}
	if run == nil {
		run = g.start(number, c)
	}
	g.size -= run.size()
	if run.Pages != nil && run.continuedBy(c) {
		run.addPages(c)
	} else {
		*run = Chunk{Block: run.Unpack()}
		run.Extend(c.Unpack())
	}
	size := run.size()
	g.size += size
	if size >= runBytes || run.Rows >= pagedRunRows || run.Pages == nil && run.Rows >= runRows {
		return g.emit(number)
	}
	return nil
}

// emitAlone makes a run of a large sample, without copying it.
func (g *Gatherer) emitAlone(number int, sample *Block) error {
	if g.open[number] != nil {
		if err := g.emit(number); err != nil {
			return err
		}
	}
	run := &Block{Schema: g.Layout, Series: g.Series[number], Rows: 1, Times: []int64{sample.Time(0)}}
	for _, field := range g.Layout.Fields {
		column := sample.Column(field)
		column.Field, column.Constant = field, false
		run.Columns = append(run.Columns, column)
	}
	return g.Emit(number, Chunk{Block: run})
}

func (g *Gatherer) numberOf(series Series) int {
	if g.numbers == nil {
		g.numbers, g.open = map[string]int{}, map[int]*Chunk{}
	}
	g.identity = series.AppendIdentity(g.identity[:0])
	number, known := g.numbers[string(g.identity)]
	if !known {
		number = len(g.Series)
		g.numbers[string(g.identity)], g.Series = number, append(g.Series, series)
	}
	return number
}

// start opens a run in the form that suits its first chunk.
func (g *Gatherer) start(number int, first Chunk) *Chunk {
	run := &Chunk{}
	if last := len(g.spare) - 1; first.pageable() {
		run.Block, run.Pages = &Block{Schema: g.Layout, StartNS: first.StartNS, RateHz: first.RateHz}, []Page{}
	} else if last >= 0 {
		run.Block, g.spare = g.spare[last], g.spare[:last]
	} else {
		run.Block = New(g.Layout, Series{})
	}
	run.Series, g.open[number] = g.Series[number], run
	g.size += seriesOverhead
	return run
}

func (c Chunk) pageable() bool {
	return c.Schema.Counts && Packable(c.Schema.Fields[0].Type) && c.Period() > 0 && (c.Pages != nil || !c.Columns[0].HasNulls())
}

func (c Chunk) continuedBy(next Chunk) bool {
	return next.RateHz == c.RateHz && next.StartNS == c.Time(c.Rows) && next.pageable()
}

func (c Chunk) size() int {
	size := c.Size()
	for i := range c.Pages {
		size += len(c.Pages[i].Data)
	}
	return size
}

// addPages takes long pages as they are, unless they would leave a short one behind them.
func (c *Chunk) addPages(next Chunk) {
	c.Rows += next.Rows
	last := len(c.Pages) - 1
	if len(next.Pages) == 1 && next.Rows >= leastPageRows && (last < 0 || c.Pages[last].Rows >= leastPageRows) {
		c.Pages = append(c.Pages, clonePage(next.Pages[0]))
		return
	}
	counts := &next.Unpack().Columns[0]
	least, greatest := Extremes(counts.Type, counts.Data)
	if last < 0 || c.Pages[last].Packed || c.Pages[last].Rows >= pageRows {
		c.Pages, last = append(c.Pages, Page{Least: least, Greatest: greatest}), last+1
	}
	page := &c.Pages[last]
	page.Rows, page.Least, page.Greatest = page.Rows+next.Rows, min(page.Least, least), max(page.Greatest, greatest)
	page.Data = append(growByDoubling(page.Data, len(counts.Data)), counts.Data...)
}

// Flush emits every open run, in the order of their series.
func (g *Gatherer) Flush() error {
	for _, number := range slices.SortedFunc(maps.Keys(g.open), func(a, b int) int {
		return cmp.Or(g.Series[a].Compare(&g.Series[b]), cmp.Compare(a, b))
	}) {
		if err := g.emit(number); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gatherer) emit(number int) error {
	const mostSpare = 4
	run := g.open[number]
	delete(g.open, number)
	g.size -= run.size() + seriesOverhead
	if run.Pages != nil && run.Rows >= LongRun {
		return g.Emit(number, *run)
	}
	err := g.Emit(number, Chunk{Block: run.Unpack().Sorted()})
	if run.Pages == nil && run.Rows >= LongRun && len(g.spare) < mostSpare {
		run.Reset()
		g.spare = append(g.spare, run.Block)
	}
	return err
}
