package query

import (
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// Short stretches of a series are joined into a table of up to tableRows, since every format has a fixed cost for each table.
// A table has about tableBytes at most, once its times, its values and its keys are spelled out.
const tableRows, tableBytes = 16 << 10, 2 << 20

// output turns blocks into the tables of a result.
type output struct {
	result   *Result
	writer   tabular.Writer
	gathered *block.Block
}

func (r *Result) newOutput(writer tabular.Writer) *output {
	return &output{r, writer, block.Empty(r.sentLayout())}
}

// longestStep is how many rows of a block may be passed on at once.
func (r *Result) longestStep(b *block.Block) int {
	if r.sendsAsStored(b) {
		return b.Rows
	}
	return r.longestTable(b)
}

// sendsAsStored reports whether nothing of a block has to be spelled out.
func (r *Result) sendsAsStored(b *block.Block) bool {
	return r.Compact == AsStored && b.Period() > 0 && (r.Raw || r.sendsCounts())
}

func (r *Result) longestTable(b *block.Block) int {
	const timesAndScaled = 24
	rowBytes := timesAndScaled + b.Size()/max(b.Rows, 1)
	if r.Compact == SpelledOut {
		for _, text := range append([]string{b.Key, b.Shot, b.Unit}, b.Labels...) {
			rowBytes += len(text) + 4
		}
	}
	for _, field := range r.layout.Fields { // those that the block lacks are sent as nulls
		if len(b.Columns) < len(r.layout.Fields) {
			rowBytes += field.Width()
		}
	}
	return max(tableBytes/rowBytes, 1)
}

func (o *output) add(b *block.Block) error {
	g, longest := o.gathered, o.result.longestTable(b)
	alike := g.Compare(&b.Series) == 0 && g.Shot == b.Shot && g.Unit == b.Unit && g.Trigger == b.Trigger &&
		(!o.result.sendsCounts() || g.Slope == b.Slope && g.Intercept == b.Intercept)
	if !alike || g.Rows+b.Rows > min(tableRows, longest) || g.Size() > tableBytes/2 || b.Large() {
		if err := o.flush(); err != nil {
			return err
		}
	}
	if b.Rows <= min(tableRows, longest) && !b.Large() {
		g.Series = b.Series
		g.Extend(o.scaled(b))
		return nil
	}
	if o.result.sendsAsStored(b) {
		longest = b.Rows
	}
	for from := 0; from < b.Rows; from += longest {
		if err := o.write(o.scaled(b.Slice(from, min(from+longest, b.Rows)))); err != nil {
			return err
		}
	}
	return nil
}

// scaled returns a block with values for its counts, unless the result is to have counts.
func (o *output) scaled(b *block.Block) *block.Block {
	if !b.Schema.Counts || o.gathered.Schema.Counts {
		return b
	}
	return b.WithValues()
}

func (o *output) flush() error {
	if o.gathered.Rows == 0 {
		return nil
	}
	defer o.gathered.Reset()
	return o.write(o.gathered)
}

func (o *output) write(b *block.Block) error {
	return o.writer.Write(o.result.table(b, o.gathered.Schema))
}

// rest writes what is gathered, and frees the buffers.
func (o *output) rest() error {
	if o == nil {
		return nil
	}
	err := o.flush()
	o.gathered = block.Empty(o.gathered.Schema)
	o.writer.Rest()
	return err
}

func (o *output) close() error {
	if err := o.flush(); err != nil {
		return err
	}
	return o.writer.Close()
}
