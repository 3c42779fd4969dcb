package query

import (
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Short stretches of a series are joined into a table of up to tableRows, since every format has a fixed cost for each table.
// Long ones are cut to longestTable before their times and values are spelled out.
const tableRows, longestTable = 16 << 10, 256 << 10

// output turns blocks into the tables of a result.
type output struct {
	result   *Result
	visit    func(*block.Table) error
	gathered *block.Block
}

func (r *Result) newOutput(visit func(*block.Table) error) *output {
	return &output{r, visit, block.Empty(r.sentLayout())}
}

func (o *output) add(b *block.Block) error {
	const tableBytes = 1 << 20
	g := o.gathered
	alike := g.Compare(&b.Series) == 0 && g.Shot == b.Shot && g.Unit == b.Unit && g.Trigger == b.Trigger &&
		(!o.result.sendsCounts() || g.Slope == b.Slope && g.Intercept == b.Intercept)
	if !alike || g.Rows+b.Rows > tableRows || g.Size() > tableBytes {
		if err := o.flush(); err != nil {
			return err
		}
	}
	if b.Rows <= tableRows {
		g.Series = b.Series
		g.Extend(o.scaled(b))
		return nil
	}
	step := longestTable
	if o.result.Compact == AsStored && b.Period() > 0 && (o.result.Raw || o.result.sendsCounts()) {
		step = b.Rows
	}
	for from := 0; from < b.Rows; from += step {
		if err := o.visit(o.result.table(o.scaled(b.Slice(from, min(from+step, b.Rows))))); err != nil {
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
	values := *b
	values.Columns = []block.Column{b.Values()}
	values.Schema = &topology.Schema{Key: b.Schema.Key, Labels: b.Schema.Labels, Fields: []topology.Field{values.Columns[0].Field}}
	return &values
}

func (o *output) flush() error {
	if o.gathered.Rows == 0 {
		return nil
	}
	defer o.gathered.Reset()
	return o.visit(o.result.table(o.gathered))
}
