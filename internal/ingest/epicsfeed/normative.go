package epicsfeed

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/ca"
	"github.com/ingestd/ingestd/internal/wire/pva"
)

// storeStructure stores what a PV holds after an update, unless only its properties have changed.
func (f *Feed) storeStructure(ctx context.Context, from *monitor, v *pva.Record, now time.Time) ca.Severity {
	severity := ca.Severity(min(max(v.Severity.Integer(), 0), int64(ca.Invalid)))
	cell, err := from.cellOf(v)
	if tellsOfShots(from.Item) {
		if err == nil && (from.first || v.Main.Changed) {
			f.tell(ctx, from, &cell, severity, v.Time(), now)
		}
		return severity
	}
	at := v.Time()
	reading := &from.room.reading
	*reading = item.Reading{Time: at, Unit: from.unit, Mark: markOf(severity), MayRepeat: from.first || at != 0 || !v.Main.Changed}
	if from.first = false; err != nil {
		reading.Refusal = deadletter.Refuse(deadletter.WrongType, "%s: %v", from.Name, err)
	} else {
		reading.Cells = from.room.cellsOf(&cell)
	}
	reading.Content = appendDigest(append(binary.LittleEndian.AppendUint64(from.room.content[:0], uint64(reading.Time)), byte(severity)), cell.Data)
	f.storeReading(ctx, from, reading, now)
	return severity
}

// appendDigest appends a value, or the checksum of one that would be slow to copy.
func appendDigest(dst, value []byte) []byte {
	const longest = 4 << 10
	if len(value) <= longest {
		return append(dst, value...)
	}
	return binary.LittleEndian.AppendUint32(dst, crc32.ChecksumIEEE(value))
}

// cellOf returns a structure's value as one row, in the form that is nearest to its field's.
func (m *monitor) cellOf(v *pva.Record) (block.Column, error) {
	field, value := m.Field, v.Main.Held()
	if value.Plain != 0 && !value.Array && len(value.Data) > 0 { // as most are
		return item.Numbers(field, value.Plain, value.Data, true), nil
	} else if err := m.checkImage(v); err != nil {
		return block.Column{}, err
	}
	switch index := value.Field("index"); {
	case index.Plain != 0:
		return enumCell(field, index.Integer(), value.Field("choices").Texts), nil
	case value.Kind == pva.String && value.Array:
		list, err := json.Marshal(append([]string{}, value.Texts...))
		return item.Text(field.Name, string(list)), err
	case value.Kind == pva.String:
		return item.Text(field.Name, value.Text()), nil
	case value.Array && field.Type == topology.String && (value.Plain == topology.Int8 || value.Plain == topology.Uint8):
		return item.Text(field.Name, ca.Terminated(value.Data)), nil
	case value.Plain != 0 && value.Array:
		return item.Numbers(field, value.Plain, value.Data, false), nil
	}
	return block.Column{}, fmt.Errorf("it is a %.64q whose field value is missing, or is no number, text, enum or array", v.ID)
}

// checkImage refuses an NTNDArray that is compressed, or whose rows a field's shape would cut elsewhere.
func (m *monitor) checkImage(v *pva.Record) error {
	if v.Field("codec", "name").Text() != "" {
		return errors.New("its frames are compressed: switch that off in the camera's PVA plugin")
	}
	m.imageShape = m.imageShape[:0]
	for _, each := range slices.Backward(v.Field("dimension").Parts) { // the fastest comes first
		m.imageShape = append(m.imageShape, int(each.Field("size").Integer()))
	}
	return m.CheckShape(m.imageShape)
}
