// Package delta packs integers in Parquet's DELTA_BINARY_PACKED encoding of INT32, and unpacks them.
//
// A stream holds its first value, and then the differences between neighbours in blocks. A block stores its
// least difference, and each of its miniblocks stores the excess over that, in as few bits as its largest needs.
// Differences wrap at 32 bits, as the format says.
package delta

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// Integer is a type of count that can be packed.
type Integer interface {
	int16 | uint16 | int32 | uint32
}

const (
	blockLength = 128
	// Two miniblocks a block take less room than the usual four, on every recording that was tried.
	miniblockLength = blockLength / 2
	widest          = 32
	largestHeader   = binary.MaxVarintLen32 + blockLength/miniblockLength
	// The vector code loads and stores this far past the bytes that it needs.
	overreach = 32
)

// Append appends the packed form of some values to dst.
func Append[T Integer](dst []byte, values []T) []byte {
	for _, number := range [...]int{blockLength, blockLength / miniblockLength, len(values)} {
		dst = binary.AppendUvarint(dst, uint64(number))
	}
	if len(values) == 0 {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, int64(int32(values[0])))
	for {
		if dst, values = appendNarrowBlocks(dst, values); len(values) == 1 {
			return dst
		}
		dst, values = appendBlock(dst, values), values[min(blockLength, len(values)-1):]
	}
}

// appendBlock appends the differences of up to 129 values.
func appendBlock[T Integer](dst []byte, values []T) []byte {
	var deltas [blockLength]int32
	least, firstGreatest, secondGreatest := subtract(&deltas, values)
	widths := [...]int{bits.Len32(uint32(firstGreatest - least)), bits.Len32(uint32(secondGreatest - least))}
	dst = binary.AppendVarint(slices.Grow(dst, largestHeader+blockLength*widest/8+overreach), int64(least))
	dst = append(dst, byte(widths[0]), byte(widths[1]))
	for i, width := range widths {
		if width > 0 {
			pack(dst[len(dst):cap(dst)], (*[miniblockLength]int32)(deltas[i*miniblockLength:]), least, width)
			dst = dst[:len(dst)+miniblockLength*width/8]
		}
	}
	return dst
}

// ErrMalformed is the error for any bytes that are not a whole stream in blocks of 128.
var ErrMalformed = errors.New("the packed integers are malformed")

// stream is the part of a packed stream that has not been read yet.
type stream struct {
	data       []byte
	miniblocks int
	// left counts the values, the first among them.
	left  int
	first int32
}

func open(data []byte) (s stream, err error) {
	var header [3]uint64
	for i := range header {
		number, size := binary.Uvarint(data)
		if size <= 0 {
			return s, ErrMalformed
		}
		header[i], data = number, data[size:]
	}
	first, size := binary.Varint(data)
	if miniblocks := header[1]; size <= 0 || header[0] != blockLength || miniblocks != 2 && miniblocks != 4 || header[2] > math.MaxInt32 {
		return s, ErrMalformed
	}
	return stream{data: data[size:], miniblocks: int(header[1]), left: int(header[2]), first: int32(first)}, nil
}

// nextBlock moves past a block that holds so many differences. Packed runs on to the end of the stream.
func (s *stream) nextBlock(length int) (least int32, widths, packed []byte, ok bool) {
	if d := s.data; length == blockLength && s.miniblocks == 2 && len(d) >= 3 && d[0] < 0x80 && d[1]|d[2] < widest { // the usual block
		end := 3 + miniblockLength/8*int(d[1]+d[2])
		s.data = d[min(end, len(d)):]
		return int32(d[0]>>1) ^ -int32(d[0]&1), d[1:3], d[3:], end <= len(d)
	}
	number, size := binary.Varint(s.data)
	if size <= 0 || len(s.data) < size+s.miniblocks {
		return 0, nil, nil, false
	}
	// Miniblocks past the last value have a width, but no bytes.
	each := blockLength / s.miniblocks
	widths, packed = s.data[size:][:(length+each-1)/each], s.data[size+s.miniblocks:]
	total := 0
	for _, width := range widths {
		if total += each / 8 * int(width); width > widest {
			return 0, nil, nil, false
		}
	}
	if total > len(packed) {
		return 0, nil, nil, false
	}
	s.data = packed[total:]
	return int32(number), widths, packed, true
}

// Count returns how many values a stream has, once it has checked that they can be unpacked.
func Count(data []byte) (int, error) {
	s, err := open(data)
	for left := s.left - 1; err == nil && left > 0; left -= blockLength {
		if _, _, _, ok := s.nextBlock(min(left, blockLength)); !ok {
			err = ErrMalformed
		}
	}
	if err != nil || len(s.data) > 0 {
		return 0, ErrMalformed
	}
	return s.left, nil
}

// Unpack fills values from a stream, which must have exactly that many.
func Unpack[T Integer](values []T, data []byte) error {
	s, err := open(data)
	if err != nil || s.left != len(values) {
		return ErrMalformed
	} else if len(values) == 0 {
		return nil
	}
	values[0] = T(s.first)
	var excess [blockLength]int32
	for each := blockLength / s.miniblocks; len(values) > 1; {
		if values = unpackNarrowBlocks(values, &s); len(values) == 1 {
			break
		}
		length := min(blockLength, len(values)-1)
		least, widths, packed, ok := s.nextBlock(length)
		if !ok {
			return ErrMalformed
		}
		for i, width := range widths {
			unpack(excess[i*each:][:each], packed, int(width))
			packed = packed[each/8*int(width):]
		}
		accumulate(values[:1+length], &excess, least)
		values = values[length:]
	}
	return nil
}
