package epicsfeed

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

// SeverityColumn is the field or the label that gets each update's alarm, if a topic has one.
const SeverityColumn = "severity"

// monitor is one subscription to a PV.
type monitor struct {
	item.Source
	room          *room
	unit, problem string
	// refusal is why the latest value was not stored.
	refusal    string
	names      []string
	imageShape []int
	query      *unitQuery
	// first is set until the present value has come, which may have been stored before.
	first bool
}

func (c *circuit) newMonitor(pv *item.Item) *monitor {
	return &monitor{Source: item.Source{Item: pv}, room: &c.room, first: true}
}

// room is the memory of the update that is being stored, which a circuit's monitors share.
type room struct {
	reading item.Reading
	// cells has a place for the severity too.
	cells   [2]block.Column
	content [64]byte
}

func (r *room) cellsOf(value *block.Column) []block.Column {
	r.cells[0] = *value
	return r.cells[:1]
}

func (m *monitor) problems() string {
	if m.problem != "" && m.refusal != "" {
		return m.problem + ", and " + m.refusal
	}
	return m.problem + m.refusal
}

func (m *monitor) setUnit(unit string) { m.unit, m.problem = unit, m.UnitProblem(unit) }

func (f *Feed) store(ctx context.Context, from *monitor, m *ca.Message, now time.Time) ca.Severity {
	update, err := m.Update()
	if tellsOfShots(from.Item) {
		if err == nil {
			if update.Native == ca.Char && update.Count == 1 { // a small number, and no text
				update.Native = ca.Short
			}
			f.tell(ctx, from, new(from.value(&update)), update.Severity, update.Time, now)
		}
		return update.Severity
	} else if err != nil {
		if f.describe == nil {
			f.writer.Refuse(from.Item, m.Payload, deadletter.Refuse(deadletter.Syntax, "%s: %v", from.Name, err))
		}
		return 0
	}
	reading := &from.room.reading
	*reading = item.Reading{
		Time: update.Time, Cells: from.room.cellsOf(new(from.value(&update))), Unit: from.unit, Mark: markOf(update.Severity),
		Content: update.AppendContent(from.room.content[:0]), MayRepeat: from.first,
	}
	if from.first = false; mayBeRounded(from.Field, &update) {
		reading.Refusal = deadletter.Refuse(deadletter.WrongType, "%s: Channel Access sends a 64-bit integer as a double, which from 2^53 on may be rounded", from.Name)
	}
	f.storeReading(ctx, from, reading, now)
	return update.Severity
}

// storeReading also makes a dead letter the PV's problem, until its next value is stored.
func (f *Feed) storeReading(ctx context.Context, from *monitor, reading *item.Reading, now time.Time) {
	if f.describe != nil {
		f.describe(descriptionOf(from, reading))
	} else if refused := f.writer.Store(ctx, &from.Source, reading, now); refused != "" {
		from.refusal = "is a dead letter: " + refused
	} else {
		from.refusal = ""
	}
}

func markOf(severity ca.Severity) item.Mark {
	return item.Mark{Column: SeverityColumn, Name: severity.String(), Number: uint8(severity)}
}

// enumCell gives an enum's name to a text, its truth to a bool, and otherwise its number.
func enumCell(field *topology.Field, index int64, names []string) block.Column {
	switch isText := field.Type == topology.String; {
	case isText && index >= 0 && index < int64(len(names)) && names[index] != "":
		return item.Text(field.Name, names[index])
	case isText:
		return item.Text(field.Name, strconv.FormatInt(index, 10))
	case field.Type == topology.Bool && (index == 0 || index == 1):
		return block.Bool(field.Name, index == 1)
	}
	return item.Numbers(field, topology.Int64, block.Bytes([]int64{index}), true)
}

func mayBeRounded(field *topology.Field, update *ca.Update) bool {
	return update.Native == ca.Double && (field.Type == topology.Int64 || field.Type == topology.Uint64) &&
		slices.ContainsFunc(block.View[float64](slices.Clone(update.Data)), func(value float64) bool { return math.Abs(value) >= 1<<53 })
}

// value returns an update as one row, in the form that is nearest to its field's.
func (m *monitor) value(update *ca.Update) block.Column {
	field, data := m.Field, update.Data
	lone := update.Count == 1 && len(field.Shape) == 0
	switch isText := field.Type == topology.String; {
	case update.Native == ca.String && update.Count != 1:
		texts := []string{}
		for each := range slices.Chunk(data, ca.StringSize) {
			texts = append(texts, ca.Terminated(each))
		}
		list, _ := json.Marshal(texts) // strings always marshal
		return item.Text(field.Name, string(list))
	case update.Native == ca.String, update.Native == ca.Char && isText:
		return item.Text(field.Name, ca.Terminated(data))
	case update.Native == ca.Enum && lone:
		return enumCell(field, int64(data[0])|int64(data[1])<<8, m.names)
	}
	return item.Numbers(field, update.Type, data, lone)
}
