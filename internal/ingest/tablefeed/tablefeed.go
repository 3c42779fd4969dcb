// Package tablefeed takes in flat tables: Arrow and CSV.
package tablefeed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// refuseRaw makes a dead letter that no replay can read, since that would take more than its bytes.
func refuseRaw(batch *ingest.Batch, topic *topology.Topic, input []byte, refusal *deadletter.Refusal) {
	batch.Origin.Format = ""
	batch.Refuse(topic, "", input, refusal)
	batch.Origin.Format = record.JSONFormat
}

// begin returns nil if the topic that the batch's origin targets takes no samples.
func begin(batch *ingest.Batch, body []byte, arrival time.Time) *topology.Topic {
	batch.Arrive(arrival)
	topic, refusal := batch.Topic(batch.Origin.Target)
	if refusal != nil {
		refuseRaw(batch, nil, body, refusal)
	}
	return topic
}

// ReadArrow adds the rows of an Arrow stream. A row that is refused becomes a dead letter as JSON.
func ReadArrow(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	topic := begin(batch, body, arrival)
	if topic == nil {
		return nil
	}
	rows := 0
	reader, err := block.ReadArrow(body, batch.LargestExpansion())
	var noRoom error
	if err == nil {
		reader.KeepArrays = func(column string) bool {
			at := topic.FieldIndex(column)
			return at >= 0 && len(topic.Fields[at].Shape) > 0
		}
		reader.AskForRoom(func(bytes int) bool {
			noRoom = batch.NeedRoom(int64(bytes))
			return noRoom == nil
		})
	}
	for err == nil {
		var table *block.Table
		if table, err = reader.Next(); err != nil {
			break
		} else if err = checkUnits(topic, table); err != nil {
			break
		}
		if err := addTable(ctx, batch, topic, table, func(row int) int { return rows + row + 1 }); err != nil {
			return err
		}
		rows += table.Rows
	}
	if noRoom != nil {
		return noRoom
	}
	finish(batch, topic, body, rows, err)
	return nil // the batch holds it as a refusal
}

// checkUnits lets a topic of one field take a column's unit as its series' own.
func checkUnits(topic *topology.Topic, table *block.Table) error {
	if topic.Counts {
		return checkCounts(topic, table)
	}
	hasOwn := hasColumn(table, topology.UnitColumn)
	for _, column := range table.Columns {
		at := topic.FieldIndex(column.Name)
		if at < 0 || column.Unit == "" || hasOwn || sheet.SameUnit(column.Unit, topic.Fields[at].Unit) {
			continue
		} else if topic.Identifies(topology.UnitColumn) {
			table.Columns = append(table.Columns, block.Text(topology.UnitColumn, column.Unit))
		} else if topic.Fields[at].Unit != "" {
			return fmt.Errorf("%s is in %.32q, and is declared in %q", column.Name, column.Unit, topic.Fields[at].Unit)
		}
	}
	return nil
}

// checkCounts keeps a column that says it is in volts from being multiplied by its channel's slope.
func checkCounts(topic *topology.Topic, table *block.Table) error {
	at := slices.IndexFunc(table.Columns, func(c block.Column) bool { return c.Name == topology.CountsColumn })
	if at < 0 {
		return nil
	}
	unit, hasOwn := table.Columns[at].Unit, hasColumn(table, topology.UnitColumn)
	scaled := hasColumn(table, topology.SlopeColumn) || hasColumn(table, topology.InterceptColumn)
	switch {
	case hasOwn && !scaled: // the columns of `read --raw`, which leaves the slope out; a data frame keeps no metadata
		table.Columns = append(table.Columns, block.Text(topology.SlopeColumn, sheet.ChannelSlope))
	case hasOwn, !sheet.PhysicalUnit(unit):
	case scaled || !sheet.SameUnit(unit, topic.Fields[0].Unit) && topic.Identifies(topology.UnitColumn):
		table.Columns = append(table.Columns, block.Text(topology.UnitColumn, unit))
	default:
		return fmt.Errorf("the column counts is in %.32q, and %s takes raw counts, which reads multiply by a slope: add a column slope, or take the unit off a column of counts",
			unit, topic.Name)
	}
	return nil
}

func hasColumn(table *block.Table, name string) bool {
	return slices.ContainsFunc(table.Columns, func(c block.Column) bool { return c.Name == name })
}

// finish sets aside the whole of a body that could not be read to its end.
func finish(batch *ingest.Batch, topic *topology.Topic, body []byte, rows int, err error) {
	if !errors.Is(err, io.EOF) {
		batch.Item = rows + 1
		if batch.Discard() {
			batch.Item = 0
		}
		refuseRaw(batch, topic, body, deadletter.Refuse(deadletter.Syntax, "%v", err))
	}
}

// ReadCSV adds the rows of delimited text. The options need no topic.
func ReadCSV(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time, encoding string, options sheet.Options) error {
	topic := begin(batch, body, arrival)
	if topic == nil {
		return nil
	}
	options.Topic, options.Posted = topic, true
	reader, err := openCSV(body, encoding, &options)
	if err != nil {
		finish(batch, topic, body, 0, err)
		return nil
	}
	if err := batch.NeedRoom(reader.Memory()); err != nil {
		return err
	}
	reader.Refuse = func(row *sheet.Row, cause error) error {
		batch.Item = row.Number
		refuseRaw(batch, topic, row.Raw, deadletter.Refuse(deadletter.WrongType, "%v", cause))
		return nil
	}
	for {
		tables, err := reader.Next()
		if err != nil {
			finish(batch, topic, body, batch.Item, err)
			return nil
		}
		for _, table := range tables {
			if err := addTable(ctx, batch, topic, &table.Table, func(row int) int { return table.Numbers[row] }); err != nil {
				return err
			}
		}
		batch.Item = tables.LastNumber()
	}
}

func openCSV(body []byte, encoding string, options *sheet.Options) (*sheet.Reader, error) {
	text, err := sheet.Decode(bytes.NewReader(body), encoding)
	if err != nil {
		return nil, err
	}
	grid, err := sheet.CSV(text, options)
	if err != nil {
		return nil, err
	}
	return sheet.NewReader(grid, options)
}
