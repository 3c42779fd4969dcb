package opcuafeed

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
)

// QualityColumn is the field or the label that gets each value's status, if a topic has one.
const QualityColumn = "quality"

// The two highest bits of a status say how good a value is. Two others together say that the server has dropped values before it.
const (
	good, uncertain, bad = 0, 1, 2

	codeBits, overflowBits = 0xFFFF0000, 0x480
)

func qualityOf(status ua.StatusCode) uint8 { return min(uint8(status>>30), bad) }

// nameOf spells a status as the standard does, as in BadSensorFailure.
func nameOf(status ua.StatusCode) string {
	if known, named := ua.StatusCodes[status&codeBits]; named && status&codeBits != 0 {
		return strings.ReplaceAll(strings.TrimPrefix(known.Name, "Status"), "ID", "Id")
	}
	return [...]string{"Good", "Uncertain", "Bad"}[qualityOf(status)]
}

// timeOf returns when the source took a value, or else when the server did, or 0.
func timeOf(value *ua.DataValue) int64 {
	for _, at := range []time.Time{value.SourceTimestamp, value.ServerTimestamp} {
		if ns, err := block.Nanoseconds(at); err == nil && ns > 0 {
			return ns
		}
	}
	return 0
}

var numberTypes = map[ua.TypeID]topology.Type{
	ua.TypeIDSByte: topology.Int8, ua.TypeIDByte: topology.Uint8, ua.TypeIDInt16: topology.Int16, ua.TypeIDUint16: topology.Uint16,
	ua.TypeIDInt32: topology.Int32, ua.TypeIDUint32: topology.Uint32, ua.TypeIDInt64: topology.Int64, ua.TypeIDUint64: topology.Uint64,
	ua.TypeIDFloat: topology.Float32, ua.TypeIDDouble: topology.Float64,
}

// appendNumbers adds a number, or those of an array of any depth, row by row.
func appendNumbers(data []byte, numbers reflect.Value) []byte {
	if numbers.Kind() != reflect.Slice || numbers.Type().Elem().Kind() != reflect.Slice {
		data, _ = binary.Append(data, binary.LittleEndian, numbers.Interface()) // numbers have a fixed size
		return data
	}
	for i := range numbers.Len() {
		data = appendNumbers(data, numbers.Index(i))
	}
	return data
}

// cellOf returns a value as one row, in the form that is nearest to a field's.
func cellOf(field *topology.Field, value *ua.DataValue) (block.Column, error) {
	switch content := contentOf(value).(type) {
	case nil:
		return block.Column{}, fmt.Errorf("it has no value")
	case bool:
		return block.Bool(field.Name, content), nil
	case string:
		return item.Text(field.Name, strings.ToValidUTF8(content, "\uFFFD")), nil
	case *ua.LocalizedText:
		return item.Text(field.Name, strings.ToValidUTF8(content.Text, "\uFFFD")), nil
	case time.Time:
		return item.Text(field.Name, content.UTC().Format(time.RFC3339Nano)), nil
	case []bool, []string:
		list, err := json.Marshal(content)
		return item.Text(field.Name, string(list)), err
	case []byte:
		return item.Numbers(field, topology.Uint8, content, false), nil
	default:
		of, numeric := numberTypes[value.Value.Type()]
		if !numeric {
			return block.Column{}, fmt.Errorf("it is of the type %s, which no field can take", typeName(value.Value.Type()))
		}
		numbers := reflect.ValueOf(content)
		return item.Numbers(field, of, appendNumbers(nil, numbers), numbers.Kind() != reflect.Slice), nil
	}
}

// shapeOf returns nil for a value that is no array.
func shapeOf(value *ua.Variant) (shape []int) {
	for _, size := range value.ArrayDimensions() {
		shape = append(shape, int(size))
	}
	if shape == nil && value.Has(ua.VariantArrayValues) {
		return []int{int(value.ArrayLength())}
	}
	return shape
}

func typeName(of ua.TypeID) string { return strings.TrimPrefix(of.String(), "TypeID") }

// readingOf stores a value that is not good only where the topic says so beside it. A bad one is never stored: at most its status is.
func readingOf(of *item.Item, value *ua.DataValue) item.Reading {
	quality, name := qualityOf(value.Status), nameOf(value.Status)
	r := item.Reading{Time: timeOf(value), Mark: item.Mark{Column: QualityColumn, Name: name, Number: quality}}
	r.Content = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(r.Time)), uint32(value.Status&codeBits))
	if quality == bad && of.Topic.FieldIndex(QualityColumn) >= 0 {
		return r
	}
	cell, err := cellOf(of.Field, value)
	if err == nil {
		err = of.CheckShape(shapeOf(value.Value))
	}
	if err == nil {
		r.Cells, r.Content = []block.Column{cell}, append(r.Content, cell.Data...)
	}
	if quality == bad || quality == uncertain && !item.Keeps(of.Topic, QualityColumn) {
		r.Refusal = deadletter.Refuse(deadletter.BadQuality, "%s has the status %s, and %s has no field named %s to say so in", of.Name, name, of.Topic.Name, QualityColumn)
	} else if err != nil {
		r.Refusal = deadletter.Refuse(deadletter.WrongType, "%s: %v", of.Name, err)
	}
	return r
}
