package query

import (
	"cmp"
	"io"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// writeStats is Write for a result of Stats.
func (r *Result) writeStats(out io.Writer, format tabular.Format) error {
	const rowsAtOnce = 1024
	layout := r.statsTable(nil)
	layout.Metadata = map[string]string{}
	r.describe(layout.Metadata)
	writer, rows := format.NewWriter(out, layout), []summary{}
	var err error
	for c := r.tallies.Seek(""); c.Valid() && err == nil; {
		rows = append(rows, unpackSummary(c.Value()))
		if c.Next(); len(rows) == rowsAtOnce || !c.Valid() {
			rows, err = rows[:0], writer.Write(r.statsTable(rows))
		}
	}
	if err = cmp.Or(err, r.tallies.Err()); err != nil {
		format.BreakOff(out)
		return err
	}
	return writer.Close()
}

// statsTable has the columns that say whose a row is, and then its statistics. A key or label that has the name of a later
// column gets an underscore in front.
func (r *Result) statsTable(rows []summary) *block.Table {
	table, wanted := &block.Table{Rows: len(rows)}, r.tallies.stats.Statistics
	add := func(name string, t topology.Type, cell func(*summary) []byte) {
		column := block.Column{Field: topology.Field{Name: name, Type: t}}
		for i := range rows {
			if value := cell(&rows[i]); len(value) > 0 {
				column.AppendCell(value)
			} else {
				column.AppendNull()
			}
		}
		table.Columns = append(table.Columns, column)
	}
	own := func(name string) string {
		if name == "field" || slices.Contains(wanted, name) {
			return "_" + name
		}
		return name
	}
	add(topology.ShotColumn, topology.String, func(s *summary) []byte { return []byte(s.shot) })
	if !r.layout.ShotKeyed() {
		add(own(r.layout.Key), topology.String, func(s *summary) []byte { return []byte(s.name.Key()) })
	}
	for _, label := range r.layout.Labels {
		add(own(label), topology.String, func(s *summary) []byte { return []byte(s.name.Label(label)) })
	}
	add("field", topology.String, func(s *summary) []byte { return []byte(s.field) })
	add(topology.UnitColumn, topology.String, func(s *summary) []byte { return []byte(s.unit) })
	for _, name := range wanted {
		if name == "count" || name == "missing" {
			add(name, topology.Int64, func(s *summary) []byte { return block.Bytes([]int64{s.tally(name)}) })
		} else {
			add(name, topology.Float64, func(s *summary) []byte { return block.Bytes(s.statistic(name)) })
		}
	}
	return table
}

func (s *summary) tally(name string) int64 {
	if name == "missing" {
		return s.Missing
	}
	return s.Count
}

// statistic returns one number, or none for a row that has no numbers.
func (s *summary) statistic(name string) []float64 {
	switch {
	case s.Count == 0:
		return nil
	case name == "min":
		return []float64{s.Min}
	case name == "max":
		return []float64{s.Max}
	case name == "mean":
		return []float64{s.Mean()}
	}
	return []float64{s.RMS()}
}
