package epicsfeed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/ca"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// SeverityColumn is the field or the label that gets each update's alarm, if a topic has one.
const SeverityColumn = "severity"

// monitor is one subscription to a PV.
type monitor struct {
	*PV
	// route is the PV with where it goes, since a new place has yet to get its value.
	route         string
	unit, problem string
	names         []string
	query         *unitQuery
	// first is set until the present value has come, which may have been stored before.
	first bool
}

func newMonitor(pv *PV) *monitor {
	return &monitor{PV: pv, first: true, route: strings.Join(append([]string{pv.Name, pv.Topic.Name, pv.Field.Name, pv.Key}, pv.Labels...), " ")}
}

func (m *monitor) setUnit(unit string) {
	m.unit, m.problem = unit, ""
	if unit != "" && m.Field.Unit != "" && !m.Topic.Identifies(topology.UnitColumn) && !sheet.SameUnit(unit, m.Field.Unit) {
		m.problem = fmt.Sprintf("is in %q, and is stored unconverted in a field that is declared in %q", unit, m.Field.Unit)
	}
}

func (f *Feed) store(ctx context.Context, from *monitor, m *ca.Message, now time.Time) ca.Severity {
	f.storing.Lock()
	defer f.storing.Unlock()
	f.batch.Arrive(now)
	update, err := m.Update()
	if err != nil {
		f.batch.Origin.Format = ""
		f.batch.Refuse(from.Topic, from.Key, m.Payload, deadletter.Refuse(deadletter.Syntax, "%s: %v", from.Name, err))
		return 0
	}
	repeat := f.latest.Note(from.route, update.AppendContent(nil)) && from.first
	from.first = false
	if repeat {
		return update.Severity
	}
	if update.Time == 0 {
		update.Time = now.UnixNano()
		f.intake.Metrics.Untimed.WithLabelValues(f.name).Inc()
	}
	refused := f.batch.Refused
	f.add(from, &update)
	if f.batch.Refused > refused {
		f.latest.Forget(from.route)
	}
	if f.batch.Ripe() {
		f.batch.Flush(ctx, time.Time{})
	}
	return update.Severity
}

func (f *Feed) add(from *monitor, update *ca.Update) {
	topic := from.Topic
	f.batch.Origin.Format, f.batch.Origin.Target = record.JSONFormat, topic.Name
	id := ingest.NewIdentity(topic)
	id.Key = from.Key
	copy(id.Labels, from.Labels)
	if topic.Identifies(topology.UnitColumn) {
		id.Unit = cmp.Or(from.unit, id.Unit)
	}
	// A PV in volts is no count, so the slope of a channel with the same key must not apply to it.
	id.Scaled = sheet.PhysicalUnit(from.unit)
	if at := slices.Index(topic.Labels, SeverityColumn); at >= 0 {
		id.Labels[at] = update.Severity.String()
	}
	cells := []block.Column{from.value(update)}
	if at := topic.FieldIndex(SeverityColumn); at >= 0 && topic.Fields[at].Type == topology.String {
		cells = append(cells, text(SeverityColumn, update.Severity.String()))
	} else if at >= 0 {
		cells = append(cells, block.Column{Field: topology.Field{Name: SeverityColumn, Type: topology.Uint8}, Data: []byte{byte(update.Severity)}})
	}
	asJSON := func() []byte { return rowOf(&id, update.Time, cells) }
	series, refusal := f.batch.Series(&id)
	if refusal == nil && mayBeRounded(from.Field, update) {
		f.batch.Origin.Format = "" // a replay would store it after all
		refusal = deadletter.Refuse(deadletter.WrongType, "%s: Channel Access sends a 64-bit integer as a double, which from 2^53 on may be rounded", from.Name)
	}
	if refusal != nil {
		f.batch.Refuse(topic, id.Key, asJSON(), refusal)
		return
	}
	sample := f.batch.Start(series)
	for i := range cells {
		sample.SetCell([]byte(cells[i].Name), &cells[i], 0)
	}
	sample.FinishFrom(update.Time, asJSON)
}

func mayBeRounded(field *topology.Field, update *ca.Update) bool {
	return update.Native == ca.Double && (field.Type == topology.Int64 || field.Type == topology.Uint64) &&
		slices.ContainsFunc(block.View[float64](slices.Clone(update.Data)), func(value float64) bool { return math.Abs(value) >= 1<<53 })
}

// text is never null, since an empty string is a value.
func text(name, value string) block.Column {
	column := block.Column{Field: topology.Field{Name: name, Type: topology.String}}
	column.AppendCell([]byte(value))
	return column
}

// value returns an update as one row, in the form that is nearest to its field's.
func (m *monitor) value(update *ca.Update) block.Column {
	field, data := m.Field, update.Data
	column := block.Column{Field: topology.Field{Name: field.Name, Type: update.Type}}
	lone := update.Count == 1 && len(field.Shape) == 0
	switch isText := field.Type == topology.String; {
	case update.Native == ca.String && update.Count != 1:
		texts := []string{}
		for each := range slices.Chunk(data, ca.StringSize) {
			texts = append(texts, ca.Terminated(each))
		}
		list, _ := json.Marshal(texts) // strings always marshal
		return text(field.Name, string(list))
	case update.Native == ca.String, update.Native == ca.Char && isText:
		return text(field.Name, ca.Terminated(data))
	case update.Native == ca.Enum && lone && isText:
		index := int(data[0]) | int(data[1])<<8
		if index < len(m.names) && m.names[index] != "" {
			return text(field.Name, m.names[index])
		}
		return text(field.Name, strconv.Itoa(index))
	case update.Native == ca.Enum && lone && field.Type == topology.Bool && data[0] <= 1 && data[1] == 0:
		return block.Bool(field.Name, data[0] == 1)
	case field.Type == update.Type && len(data) == field.Width():
		column.Shape = field.Shape
	case !lone:
		column.Shape = []int{topology.AnyLength}
	}
	column.AppendCell(data)
	return column
}

// rowOf is a sample as a dead letter has it, from which it can be replayed.
func rowOf(id *ingest.Identity, at int64, cells []block.Column) []byte {
	columns := []block.Column{text(topology.TimeColumn, block.FormatTime(at)), block.Text(id.Topic.Key, id.Key)}
	for i, label := range id.Labels {
		columns = append(columns, block.Text(id.Topic.Labels[i], label))
	}
	if id.Topic.Counts && id.Scaled {
		columns = append(columns, block.Float64(topology.SlopeColumn, id.Slope))
	}
	if id.Topic.Identifies(topology.UnitColumn) && (id.Scaled || !id.Topic.Counts) {
		columns = append(columns, block.Text(topology.UnitColumn, id.Unit))
	}
	row, separator := []byte{}, byte('{')
	for _, column := range append(columns, cells...) {
		name, _ := json.Marshal(column.Name) // strings always marshal
		row, separator = column.AppendJSON(append(append(append(row, separator), name...), ':'), 0), ','
	}
	return append(row, '}')
}
