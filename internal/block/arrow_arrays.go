package block

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"github.com/ingestd/ingestd/internal/topology"
)

// arrayColumn returns some rows of lists as a column of arrays, which mostly shares their memory. That takes
// numbers or bools with no null among them, in inner lists of one length.
func arrayColumn(field topology.Field, values arrow.Array, from, to int) (c Column, regular bool) {
	c = Column{Field: field}
	var bounds []int64
	for list, nested := values.(array.ListLike); nested; list, nested = values.(array.ListLike) {
		if from == to || list.NullN() > 0 || len(c.Shape) == topology.MaxDimensions {
			return c, false
		}
		start, end := list.ValueOffsets(from)
		length := int(end - start)
		if _, fixed := list.(*array.FixedSizeList); fixed {
			_, end = list.ValueOffsets(to - 1)
		} else if len(c.Shape) == 0 {
			if bounds, length = listBounds(list, from, to), topology.AnyLength; bounds == nil {
				return c, false
			}
			end = bounds[len(bounds)-1]
		} else if end, regular = endOfEqualLists(list, from, to); !regular {
			return c, false
		}
		c.Shape, values, from, to = append(c.Shape, length), list.ListValues(), int(start), int(end)
	}
	_, coded := values.(*array.Dictionary)
	if c.Type = typeFromArrow(values.DataType()); len(c.Shape) == 0 || coded || from >= to || to > values.Len() || values.NullN() > 0 {
		return c, false
	}
	switch bools, isBool := values.(*array.Boolean); {
	case isBool:
		c.Data = make([]byte, to-from)
		for i := range c.Data {
			if bools.Value(from + i) {
				c.Data[i] = 1
			}
		}
	case c.Type.Numeric():
		c.Data = fixedCells(values, c.Type, from, to)
	default:
		return c, false
	}
	for _, bound := range bounds {
		c.Offsets = append(c.Offsets, int32(int(bound-bounds[0])*c.Stride(0)))
	}
	return c, true
}

// listBounds returns where each of some lists starts and where the last ends, or nil unless each follows the one before.
func listBounds(list array.ListLike, from, to int) (bounds []int64) {
	first, _ := list.ValueOffsets(from)
	bounds = append(bounds, first)
	for row := from; row < to; row++ {
		start, end := list.ValueOffsets(row)
		if start != bounds[len(bounds)-1] || end < start {
			return nil
		}
		bounds = append(bounds, end)
	}
	return bounds
}

func endOfEqualLists(list array.ListLike, from, to int) (end int64, equal bool) {
	first, end := list.ValueOffsets(from)
	for row, length := from+1, end-first; row < to; row++ {
		start, next := list.ValueOffsets(row)
		if start != end || next-start != length {
			return 0, false
		}
		end = next
	}
	return end, true
}
