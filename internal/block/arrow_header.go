package block

import (
	"errors"
	"fmt"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/ingestd/ingestd/internal/topology"
)

// Slots of the flatbuffer tables in Arrow's Schema.fbs.
const (
	schemaFieldsSlot, schemaMetadataSlot = 6, 8

	fieldNameSlot, fieldKindSlot, fieldTypeSlot               = 4, 8, 10
	fieldDictionarySlot, fieldChildrenSlot, fieldMetadataSlot = 12, 14, 16
)

// header is what a stream's schema says: a block but for its key and its samples.
type header struct {
	Block
	// fields has the stream's columns, of which that at timeAt, unless it is -1, holds the times.
	fields []topology.Field
	timeAt int
}

// schemaReader may panic. Entries can share their text, so it bounds the total apart from their count.
type schemaReader struct{ textLeft int }

func readHeader(schema flatbuffers.Table, keyName string) (*header, error) {
	r := schemaReader{textLeft: 2 * len(schema.Bytes)}
	h := &header{Block: Block{Schema: &topology.Schema{Key: keyName}}, timeAt: -1}
	for i, table := range tables(schema, schemaFieldsSlot, 1+topology.MaxColumns) {
		field, err := r.field(table)
		if err != nil {
			return nil, err
		}
		h.fields = append(h.fields, field)
		if h.timeAt < 0 && field.Name == topology.TimeColumn && field.SameType(&timeField) {
			h.timeAt = i
		} else {
			h.Schema.Fields = append(h.Schema.Fields, field)
		}
	}
	if h.Schema.HasUnit() {
		h.Unit = h.Schema.Fields[0].Unit
	}
	return h, h.ReadMetadata(r.metadata(schema, schemaMetadataSlot))
}

// ArrowUnits returns the unit of each column that has one, from the schema message that starts any writer's stream.
// The columns may be of any type.
func ArrowUnits(stream []byte) (units map[string]string, err error) {
	defer recoverArrowPanic(&err)
	if le.Uint32(stream) == continuation { // writers before Arrow 0.15 leave it out
		stream = stream[4:]
	}
	message, schema := flatbuffers.Table{Bytes: stream[4:], Pos: flatbuffers.GetUOffsetT(stream[4:])}, flatbuffers.Table{}
	if message.GetByteSlot(messageKindSlot, 0) != schemaMessage {
		return nil, errors.New("not valid Arrow: it starts with no schema")
	}
	message.Union(&schema, flatbuffers.UOffsetT(message.Offset(messageHeaderSlot)))
	r, units := schemaReader{textLeft: 2 * len(stream)}, map[string]string{}
	for _, field := range tables(schema, schemaFieldsSlot, len(stream)/4) {
		if unit := r.metadata(field, fieldMetadataSlot).Get(unitKey); unit != "" {
			units[r.text(field, fieldNameSlot)] = unit
		}
	}
	return units, nil
}

func tables(parent flatbuffers.Table, slot flatbuffers.VOffsetT, most int) []flatbuffers.Table {
	at := flatbuffers.UOffsetT(parent.Offset(slot))
	if at == 0 {
		return nil
	} else if parent.VectorLen(at) > most {
		panic("a vector is too long")
	}
	found := make([]flatbuffers.Table, parent.VectorLen(at))
	for i := range found {
		found[i] = flatbuffers.Table{Bytes: parent.Bytes, Pos: parent.Indirect(parent.Vector(at) + flatbuffers.UOffsetT(4*i))}
	}
	return found
}

func (r *schemaReader) text(table flatbuffers.Table, slot flatbuffers.VOffsetT) string {
	var text []byte
	if at := flatbuffers.UOffsetT(table.Offset(slot)); at != 0 {
		text = table.ByteVector(table.Pos + at)
	}
	r.textLeft -= 1 + len(text)
	if r.textLeft < 0 {
		panic("it has more text than bytes")
	}
	return string(text)
}

func (r *schemaReader) metadata(parent flatbuffers.Table, slot flatbuffers.VOffsetT) Metadata {
	entries := tables(parent, slot, 2*topology.MaxColumns)
	m := make(Metadata, len(entries))
	for i, entry := range entries {
		m[i] = MetadataEntry{Key: r.text(entry, firstSlot), Value: r.text(entry, secondSlot)}
	}
	return m
}

func (r *schemaReader) field(table flatbuffers.Table) (topology.Field, error) {
	field := topology.Field{Name: r.text(table, fieldNameSlot), Unit: r.metadata(table, fieldMetadataSlot).Get(unitKey)}
	for len(field.Shape) <= topology.MaxDimensions && table.Offset(fieldDictionarySlot) == 0 {
		t := typeOf(table)
		if scalar := slices.Index(scalarTypes[:], t); scalar > 0 {
			field.Type = topology.Type(scalar)
			return field, field.Validate()
		} else if t.kind == listKind {
			t.number = topology.AnyLength
		} else if t.kind != fixedListKind || t.number < 1 {
			break
		}
		field.Shape, table = append(field.Shape, t.number), tables(table, fieldChildrenSlot, 1)[0]
	}
	return field, fmt.Errorf("column %.64q has a type that no field can have", field.Name)
}

func typeOf(field flatbuffers.Table) arrowType {
	t, table := arrowType{kind: field.GetByteSlot(fieldKindSlot, 0)}, flatbuffers.Table{}
	field.Union(&table, flatbuffers.UOffsetT(field.Offset(fieldTypeSlot)))
	switch t.kind {
	case intKind:
		t.number, t.signed = int(table.GetInt32Slot(firstSlot, 0)), table.GetBoolSlot(secondSlot, false)
	case fixedListKind:
		t.number = int(table.GetInt32Slot(firstSlot, 0))
	case floatKind, timestampKind:
		t.number = int(table.GetInt16Slot(firstSlot, 0))
	}
	return t
}
