package parquet

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/topology"
)

var physicalTypes = [...]format.Type{
	topology.Int8: format.Int32, topology.Int16: format.Int32, topology.Int32: format.Int32,
	topology.Uint8: format.Int32, topology.Uint16: format.Int32, topology.Uint32: format.Int32,
	topology.Int64: format.Int64, topology.Uint64: format.Int64, topology.Timestamp: format.Int64,
	topology.Float32: format.Float, topology.Float64: format.Double,
	topology.Bool: format.Boolean, topology.String: format.ByteArray,
}

// convertedTypes are for readers older than logical types.
var convertedTypes = map[topology.Type]deprecated.ConvertedType{
	topology.Int8: deprecated.Int8, topology.Int16: deprecated.Int16,
	topology.Uint8: deprecated.Uint8, topology.Uint16: deprecated.Uint16,
	topology.Uint32: deprecated.Uint32, topology.Uint64: deprecated.Uint64,
	topology.String: deprecated.UTF8,
}

func required(field *topology.Field) bool { return field.Name == topology.TimeColumn }

// schemaOf returns a field's nodes: a list for each dimension, of which only the outer can be null, then the leaf.
func schemaOf(field *topology.Field) []format.SchemaElement {
	var nodes []format.SchemaElement
	node := format.SchemaElement{Name: field.Name, RepetitionType: thrift.New(format.Optional)}
	if required(field) {
		node.RepetitionType = thrift.New(format.Required)
	}
	oneChild := thrift.New[int32](1)
	for range field.Shape {
		node.NumChildren, node.ConvertedType = oneChild, thrift.New(deprecated.List)
		node.LogicalType.Value = &format.ListType{}
		nodes = append(nodes, node,
			format.SchemaElement{Name: "list", RepetitionType: thrift.New(format.Repeated), NumChildren: oneChild})
		node = format.SchemaElement{Name: "element", RepetitionType: thrift.New(format.Required)}
	}
	node.Type = thrift.New(physicalTypes[field.Type])
	converted, annotated := convertedTypes[field.Type]
	if annotated {
		node.ConvertedType = thrift.New(converted)
	}
	switch {
	case field.Type == topology.String:
		node.LogicalType.Value = &format.StringType{}
	case field.Type == topology.Timestamp:
		// It means UTC, but with the flag that says so DuckDB cuts it to microseconds.
		node.LogicalType.Value = &format.TimestampType{Unit: format.TimeUnit{Value: &format.NanoSeconds{}}}
	case annotated:
		node.LogicalType.Value = &format.IntType{BitWidth: int8(8 * field.Type.Size()), IsSigned: field.Type.Signed()}
	}
	return append(nodes, node)
}

func pathOf(field *topology.Field) []string {
	path := []string{field.Name}
	for range field.Shape {
		path = append(path, "list", "element")
	}
	return path
}
