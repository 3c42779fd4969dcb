package parquet

import (
	"bytes"
	"math"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// bounds returns the least and the greatest of a column's present values, as statistics hold them.
func bounds(column *block.Column, present []byte) (least, greatest []byte) {
	if len(present) == 0 || len(column.Shape) > 0 {
		return nil, nil
	}
	switch column.Type {
	case topology.Int8:
		return integerBounds[int32](block.View[int8](present))
	case topology.Uint8:
		return integerBounds[int32](present)
	case topology.Int16, topology.Uint16, topology.Int32, topology.Uint32:
		low, high := block.Extremes(column.Type, present)
		return asStatistic(low), asStatistic(high)
	case topology.Int64, topology.Timestamp:
		return integerBounds[int64](block.View[int64](present))
	case topology.Uint64:
		return integerBounds[int64](block.View[uint64](present))
	case topology.Float32:
		return floatBounds(block.View[float32](present))
	case topology.Float64:
		return floatBounds(block.View[float64](present))
	case topology.String:
		return textBounds(column)
	default:
		return nil, nil
	}
}

func extremes[T block.Number](values []T) (least, greatest T) {
	least, greatest = values[0], values[0]
	for _, value := range values {
		least, greatest = min(least, value), max(greatest, value)
	}
	return least, greatest
}

func integerBounds[Physical int32 | int64, T block.Number](values []T) ([]byte, []byte) {
	least, greatest := extremes(values)
	return block.Bytes([]Physical{Physical(least)}), block.Bytes([]Physical{Physical(greatest)})
}

func floatBounds[T float32 | float64](values []T) ([]byte, []byte) {
	least, greatest := extremes(values)
	// Bounds cannot hold a NaN, and DuckDB, which trusts them, would then skip it.
	if math.IsNaN(float64(least)) {
		return nil, nil
	}
	// The format wants zero bounds to admit both zeros.
	if least == 0 {
		least = T(math.Copysign(0, -1))
	}
	if greatest == 0 {
		greatest = 0
	}
	return block.Bytes([]T{least}), block.Bytes([]T{greatest})
}

func textBounds(column *block.Column) (least, greatest []byte) {
	found := false
	for row := range column.Len() {
		if column.Null(row) {
			continue
		}
		cell := column.Cell(row)
		if !found || bytes.Compare(cell, least) < 0 {
			least = cell
		}
		if !found || bytes.Compare(cell, greatest) > 0 {
			greatest = cell
		}
		found = true
	}
	if len(least) == 0 || max(len(least), len(greatest)) > topology.MaxTextBytes {
		return nil, nil
	}
	return bytes.Clone(least), bytes.Clone(greatest)
}
