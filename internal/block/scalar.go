package block

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/ingestd/ingestd/internal/topology"
)

// Kind is how a sender wrote a value.
type Kind uint8

// The kinds.
const (
	Integer Kind = iota + 1
	Decimal
	Truth
	Words
)

// Scalar is a value as a text format gave it, before it meets its declared type.
type Scalar struct {
	Kind Kind
	// Text is the digits of a number, or the text itself with no escapes left.
	Text []byte
	// Number is the float64 nearest to a number, and 1 or 0 for a truth value.
	Number float64
}

// Below these, a float of that size holds every integer.
const (
	exactFloat32 = 1 << 24
	exactFloat64 = 1 << 53
)

// AppendScalar appends value to dst as a cell of type t. A conversion that
// would change the value is an error, but for rounding a decimal to a float.
func AppendScalar(dst []byte, t topology.Type, value *Scalar) ([]byte, error) {
	if t == topology.Float64 && value.Kind == Decimal && math.Abs(value.Number) <= math.MaxFloat64 { // the usual case
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(value.Number)), nil
	}
	number := value.Kind == Integer || value.Kind == Decimal
	switch {
	case t.Float() && number:
		return appendFloat(dst, t, value)
	case t.Float() && value.Kind == Words:
		if special, ok := specialFloats[string(value.Text)]; ok {
			return appendFloatBits(dst, t, special), nil
		}
	case t.Numeric() && number:
		return appendInteger(dst, t, value)
	case t == topology.Bool && value.Kind == Truth:
		return append(dst, byte(value.Number)), nil
	case t == topology.String && value.Kind == Words:
		return append(dst, value.Text...), nil
	case t == topology.Timestamp && (value.Kind == Words || value.Kind == Integer):
		ns, err := ParseTime(string(value.Text))
		return binary.LittleEndian.AppendUint64(dst, uint64(ns)), err
	}
	if value.Kind == Words {
		return dst, fmt.Errorf("the text %.64q is not a valid %s", value.Text, t)
	}
	return dst, fmt.Errorf("%.64s is not a valid %s", value.Text, t)
}

var specialFloats = map[string]float64{
	"NaN":       math.Float64frombits(0x7FF8 << 48), // the NaN of C and NumPy; Go's own has another payload
	"Infinity":  math.Inf(1),
	"-Infinity": math.Inf(-1),
}

func appendFloat(dst []byte, t topology.Type, value *Scalar) ([]byte, error) {
	number, exactBelow := value.Number, float64(exactFloat64)
	if t == topology.Float32 {
		// Rounding the float64 again can miss the nearest float32.
		number, _ = strconv.ParseFloat(string(value.Text), 32)
		exactBelow = exactFloat32
	}
	if math.IsInf(number, 0) || number == 0 && value.Number != 0 {
		return dst, fmt.Errorf("%.64s is out of the range of %s", value.Text, t)
	}
	if value.Kind == Integer && math.Abs(number) >= exactBelow {
		// JSON writers print a large float as its shortest digits followed by zeros.
		var digits [32]byte
		if !bytes.Equal(strconv.AppendFloat(digits[:0], number, 'f', 0, 64), value.Text) &&
			!bytes.Equal(strconv.AppendFloat(digits[:0], number, 'f', -1, 8*t.Size()), value.Text) {
			return dst, fmt.Errorf("%.64s would lose digits as a %s", value.Text, t)
		}
	}
	return appendFloatBits(dst, t, number), nil
}

func appendFloatBits(dst []byte, t topology.Type, number float64) []byte {
	if t == topology.Float32 {
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(number)))
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(number))
}

func appendInteger(dst []byte, t topology.Type, value *Scalar) ([]byte, error) {
	bits, ok := integerBits(value, t.Signed())
	if spare := 64 - 8*t.Size(); t.Signed() {
		ok = ok && int64(bits)<<spare>>spare == int64(bits)
	} else {
		ok = ok && bits<<spare>>spare == bits
	}
	if !ok {
		return dst, fmt.Errorf("%.64s does not fit in %s without loss", value.Text, t)
	}
	return binary.LittleEndian.AppendUint64(dst, bits)[:len(dst)+t.Size()], nil
}

func integerBits(value *Scalar, signed bool) (bits uint64, ok bool) {
	// A float64 keeps 15 digits of any decimal, so a short text that reads as a whole number is one.
	const faithfulDigits, longestNumber = 15, 400
	number := value.Number
	if number != math.Trunc(number) || math.Abs(number) > 1<<64 || number < 0 && !signed || len(value.Text) > longestNumber {
		return 0, false
	}
	if number == 0 && value.Kind == Decimal { // its exponent is unbounded, and so would be the work below
		end := bytes.IndexAny(value.Text, "123456789eE")
		return 0, end < 0 || value.Text[end] > '9'
	}
	if math.Abs(number) < exactFloat64 && (value.Kind == Integer || len(value.Text) <= faithfulDigits) {
		return uint64(int64(number)), true
	}
	exact, ok := new(big.Rat).SetString(string(value.Text))
	switch {
	case !ok || !exact.IsInt():
		return 0, false
	case signed:
		return uint64(exact.Num().Int64()), exact.Num().IsInt64()
	default:
		return exact.Num().Uint64(), exact.Num().IsUint64()
	}
}

const timeLayout = "2006-01-02T15:04:05.000000000Z"
