package block

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/topology"
)

// AppendJSON appends one row of the column as a JSON value. Arrays are nested by their shape.
func (c *Column) AppendJSON(dst []byte, row int) []byte {
	if c.Null(row) {
		return append(dst, "null"...)
	}
	return AppendCellJSON(dst, &c.Field, c.Cell(row))
}

// AppendCellJSON appends a cell of that field as a JSON value.
func AppendCellJSON(dst []byte, field *topology.Field, cell []byte) []byte {
	return appendNested(dst, field, cell, 0, nil)
}

// StreamCellJSON is AppendCellJSON for an array whose text may be too long to hold. Now and then it lets drain replace the text so far.
func StreamCellJSON(dst []byte, field *topology.Field, cell []byte, drain func(text []byte) []byte) []byte {
	return appendNested(dst, field, cell, 0, drain)
}

func appendNested(dst []byte, field *topology.Field, cell []byte, dimension int, drain func([]byte) []byte) []byte {
	const drainFrom = 64 << 10
	if dimension == len(field.Shape) {
		return appendScalarJSON(dst, field.Type, cell)
	}
	dst = append(dst, '[')
	for at, stride := 0, field.Stride(dimension); at < len(cell); at += stride {
		if at > 0 {
			dst = append(dst, ',')
		}
		if dst = appendNested(dst, field, cell[at:at+stride], dimension+1, drain); drain != nil && len(dst) >= drainFrom {
			dst = drain(dst)
		}
	}
	return append(dst, ']')
}

func appendScalarJSON(dst []byte, t topology.Type, cell []byte) []byte {
	if t == topology.String {
		dst, _ = jsontext.AppendQuote(dst, cell) // invalid UTF-8 is replaced, and no feed lets any in
		return dst
	}
	start := len(dst)
	dst = AppendCellText(dst, t, cell)
	// Of a float's spellings, only NaN and the infinities do not end in a digit.
	if t == topology.Timestamp || t.Float() && dst[len(dst)-1] > '9' {
		dst = append(dst, '"', '"')
		copy(dst[start+1:], dst[start:len(dst)-2])
		dst[start] = '"'
	}
	return dst
}

// AppendCellText appends a scalar cell as bare text, with digits enough to read it back exactly.
func AppendCellText(dst []byte, t topology.Type, cell []byte) []byte {
	if t == topology.String {
		return append(dst, cell...)
	}
	var padded [8]byte
	copy(padded[:], cell)
	bits := binary.LittleEndian.Uint64(padded[:])
	switch {
	case t.Signed():
		spare := 64 - 8*t.Size()
		return strconv.AppendInt(dst, int64(bits)<<spare>>spare, 10)
	case t.Unsigned():
		return strconv.AppendUint(dst, bits, 10)
	case t == topology.Float32:
		return appendFloatText(dst, float64(math.Float32frombits(uint32(bits))), 32)
	case t == topology.Float64:
		return appendFloatText(dst, math.Float64frombits(bits), 64)
	case t == topology.Bool:
		return strconv.AppendBool(dst, bits != 0)
	default:
		return appendTime(dst, int64(bits))
	}
}

func appendFloatText(dst []byte, number float64, bits int) []byte {
	switch {
	case math.IsNaN(number):
		return append(dst, "NaN"...)
	case math.IsInf(number, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(number, -1):
		return append(dst, "-Infinity"...)
	}
	if size := math.Abs(number); size != 0 && (size < 1e-6 || size >= 1e15) {
		return strconv.AppendFloat(dst, number, 'e', -1, bits)
	}
	dst = strconv.AppendFloat(dst, number, 'f', -1, bits)
	if number == math.Trunc(number) {
		dst = append(dst, ".0"...) // or readers take it for an integer, and -0 loses its sign
	}
	return dst
}

// ScalarFromJSON reads a valid JSON value, and reports whether it is a number, a truth value or text.
func ScalarFromJSON(raw jsontext.Value) (Scalar, bool) {
	switch raw.Kind() {
	case '0':
		number, _ := strconv.ParseFloat(string(raw), 64) // an overflow is infinite, which no type takes
		if bytes.ContainsAny(raw, ".eE") {
			return Scalar{Decimal, raw, number}, true
		}
		return Scalar{Integer, raw, number}, true
	case 't':
		return Scalar{Truth, raw, 1}, true
	case 'f':
		return Scalar{Truth, raw, 0}, true
	case '"':
		if bytes.IndexByte(raw, '\\') < 0 {
			return Scalar{Kind: Words, Text: raw[1 : len(raw)-1]}, true
		}
		text, err := jsontext.AppendUnquote(nil, raw)
		return Scalar{Kind: Words, Text: text}, err == nil
	default:
		return Scalar{}, false
	}
}

// AppendFromJSON appends a valid JSON value to dst as a cell of that field.
// An array may be nested by the field's shape, or flat in row-major order.
func AppendFromJSON(dst []byte, field *topology.Field, raw jsontext.Value) ([]byte, error) {
	if len(field.Shape) == 0 {
		return appendScalarFromJSON(dst, field.Type, raw)
	}
	if raw.Kind() != '[' {
		return dst, fmt.Errorf("%.64s is not an array of %s", []byte(raw), field.TypeName())
	}
	return appendArray(dst, field, jsontext.NewDecoder(bytes.NewBuffer(raw)), 0)
}

func appendScalarFromJSON(dst []byte, t topology.Type, raw jsontext.Value) ([]byte, error) {
	value, ok := ScalarFromJSON(raw)
	if !ok {
		return dst, fmt.Errorf("%.64s is not a valid %s", []byte(raw), t)
	}
	return AppendScalar(dst, t, &value)
}

func appendArray(dst []byte, field *topology.Field, tokens *jsontext.Decoder, dimension int) ([]byte, error) {
	misshapen := func() error { return fmt.Errorf("the array does not have the shape %v", field.Shape) }
	if tokens.PeekKind() != '[' {
		return dst, misshapen()
	}
	_, err := tokens.ReadToken()
	start, last := len(dst), len(field.Shape)-1
	scalars := dimension == last || dimension == 0 && tokens.PeekKind() != '['
	for err == nil && tokens.PeekKind() != ']' {
		var raw jsontext.Value
		if len(dst)-start > topology.MaxSampleBytes {
			return dst, ErrTooLarge
		} else if !scalars {
			dst, err = appendArray(dst, field, tokens, dimension+1)
		} else if raw, err = tokens.ReadValue(); err == nil {
			dst, err = appendScalarFromJSON(dst, field.Type, raw)
		}
	}
	if err != nil {
		return dst, err
	}
	size, stride := len(dst)-start, field.Stride(dimension)
	if size%stride != 0 || field.Shape[dimension] != topology.AnyLength && size/stride != field.Shape[dimension] {
		return dst, misshapen()
	}
	_, err = tokens.ReadToken()
	return dst, err
}

// ErrTooLarge refuses a sample for its size.
var ErrTooLarge = fmt.Errorf("the sample is above the limit of %d MiB", topology.MaxSampleBytes>>20)
