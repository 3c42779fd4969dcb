package sheet

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Arrow reads an Arrow IPC stream or file.
func Arrow(source io.Reader) (*Grid, error) {
	const largestBatch = 1 << 30
	reader, err := block.NewArrowReader(source, largestBatch)
	if err != nil {
		return nil, err
	}
	g, table, at := &Grid{typed: true, zoneless: reader.Zoneless}, &block.Table{}, 0
	for _, each := range reader.Fields {
		g.Names, g.Units = append(g.Names, each.Name), append(g.Units, each.Unit)
	}
	row := &Row{Cells: make([]Cell, len(g.Names))}
	return g, g.takeSample(func() (_ *Row, err error) {
		for ; at == table.Rows; at = 0 {
			if table, err = reader.Next(); err != nil {
				return nil, err
			}
		}
		for i := range table.Columns {
			c, cell := &table.Columns[i], &row.Cells[i]
			*cell = Cell{Text: cell.Text[:0]}
			if !c.Null(at) {
				*cell = Cell{block.AppendCellText(cell.Text, c.Type, c.Cell(at)), c.Type == topology.String}
			}
		}
		at, row.Number = at+1, row.Number+1
		return row, nil
	})
}

// Parquet reads a file whose columns are values, or lists of numbers.
func Parquet(source io.ReaderAt, size int64) (g *Grid, err error) {
	defer survive(&err)
	file, err := parquet.OpenFile(source, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	units, err := arrowUnits(file)
	if err != nil {
		return nil, fmt.Errorf("the file's units cannot be read from its %s: %w", arrowSchemaKey, err)
	}
	g = &Grid{typed: true, zoneless: map[int]bool{}}
	var leaves []parquet.LeafColumn
	for _, path := range file.Schema().Columns() {
		leaf, _ := file.Schema().Lookup(path...)
		stamp, _ := cmp.Or(leaf.Node.Type().LogicalType(), &format.LogicalType{}).Value.(*format.TimestampType)
		g.zoneless[len(leaves)] = stamp != nil && !stamp.IsAdjustedToUTC
		unit, _ := file.Lookup("unit." + path[0])
		g.Names, g.Units, leaves = append(g.Names, path[0]), append(g.Units, cmp.Or(units[path[0]], unit)), append(leaves, leaf)
	}
	reader, values := parquet.NewReader(file), make([]parquet.Row, 1)
	row := &Row{Cells: make([]Cell, len(leaves))}
	return g, g.takeSample(func() (_ *Row, err error) {
		defer survive(&err)
		if count, err := reader.ReadRows(values); count == 0 {
			return nil, err
		}
		values[0].Range(func(column int, cells []parquet.Value) bool {
			row.Cells[column] = parquetCell(row.Cells[column].Text[:0], &leaves[column], cells)
			return true
		})
		row.Number++
		return row, nil
	})
}

// arrowSchemaKey is where Arrow's writers keep the metadata of fields in a Parquet footer.
const arrowSchemaKey = "ARROW:schema"

func arrowUnits(file *parquet.File) (map[string]string, error) {
	encoded, _ := file.Lookup(arrowSchemaKey)
	schema, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(schema) == 0 {
		return nil, err
	}
	return block.ArrowUnits(schema)
}

// survive turns a panic into an error, since parquet-go trusts what a file says of itself.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("malformed Parquet: %v", cause)
	}
}

// parquetCell writes a list as JSON.
func parquetCell(text []byte, leaf *parquet.LeafColumn, values []parquet.Value) Cell {
	depth := leaf.MaxRepetitionLevel
	switch first := values[0]; {
	case first.IsNull() && (depth == 0 || first.DefinitionLevel() == 0 && len(values) == 1):
		return Cell{Text: text}
	case first.IsNull() && len(values) == 1:
		return Cell{Text: append(text, "[]"...)}
	case depth == 0:
		return Cell{appendParquetValue(text, leaf, first), first.Kind() == parquet.ByteArray}
	}
	text = append(text, "[[[[[[[["[:min(depth, 8)]...)
	for i, value := range values {
		if reopened := min(depth-value.RepetitionLevel(), 8); i > 0 {
			text = append(append(append(text, "]]]]]]]]"[:reopened]...), ','), "[[[[[[[["[:reopened]...)
		}
		if item := appendParquetValue(nil, leaf, value); jsontext.Value(item).IsValid() {
			text = append(text, item...)
		} else {
			text = strconv.AppendQuote(text, string(item))
		}
	}
	return Cell{Text: append(text, "]]]]]]]]"[:min(depth, 8)]...)}
}

func appendParquetValue(text []byte, leaf *parquet.LeafColumn, value parquet.Value) []byte {
	const julianDayOf1970, secondsPerDay = 2440588, 86400
	logical := cmp.Or(leaf.Node.Type().LogicalType(), &format.LogicalType{}).Value
	stamp, _ := logical.(*format.TimestampType)
	decimal, _ := logical.(*format.DecimalType)
	integer, _ := logical.(*format.IntType)
	_, date := logical.(*format.DateType)
	// A year that a sample cannot have is written as it is, and refused with its row.
	asTime := func(seconds, ns int64) []byte {
		return time.Unix(seconds, ns).UTC().AppendFormat(text, time.RFC3339Nano)
	}
	switch kind := value.Kind(); {
	case value.IsNull():
		return append(text, "null"...)
	case stamp != nil:
		unit := stamp.Unit.Value.Duration()
		return asTime(value.Int64()/int64(time.Second/unit), value.Int64()%int64(time.Second/unit)*int64(unit))
	case date:
		return asTime(int64(value.Int32())*secondsPerDay, 0)
	case kind == parquet.Int96:
		words := value.Int96()
		return asTime((int64(words[2])-julianDayOf1970)*secondsPerDay, int64(words[1])<<32+int64(words[0]))
	case decimal != nil:
		return fmt.Appendf(text, "%se-%d", unscaled(value), decimal.Scale)
	case integer != nil && !integer.IsSigned && kind == parquet.Int32:
		return strconv.AppendUint(text, uint64(value.Uint32()), 10)
	case integer != nil && !integer.IsSigned:
		return strconv.AppendUint(text, value.Uint64(), 10)
	case kind == parquet.Int32 || kind == parquet.Int64:
		return unscaled(value).Append(text, 10)
	case kind == parquet.Float:
		return block.AppendCellText(text, topology.Float32, value.Bytes())
	case kind == parquet.Double:
		return block.AppendCellText(text, topology.Float64, value.Bytes())
	case kind == parquet.Boolean:
		return strconv.AppendBool(text, value.Boolean())
	}
	return append(text, value.ByteArray()...)
}

func unscaled(value parquet.Value) *big.Int {
	switch value.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(value.Int32()))
	case parquet.Int64:
		return big.NewInt(value.Int64())
	}
	digits := value.ByteArray()
	number := new(big.Int).SetBytes(digits)
	if len(digits) > 0 && digits[0] >= 0x80 { // two's complement
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return number
}
