// Package pack writes numbers and texts as bytes, for what a daemon keeps on its own disk and can make again.
// A reader trusts its input, so that must be under a checksum, or never have left the process.
package pack

import (
	"encoding/binary"
	"math"
)

// Writer is bytes that are appended to.
type Writer []byte

// Ints appends whole numbers.
func (w *Writer) Ints(numbers ...int64) {
	for _, number := range numbers {
		*w = binary.AppendVarint(*w, number)
	}
}

// Int appends a count or a position.
func (w *Writer) Int(number int) { *w = binary.AppendVarint(*w, int64(number)) }

// Bool appends a truth.
func (w *Writer) Bool(is bool) {
	if *w = append(*w, 0); is {
		(*w)[len(*w)-1] = 1
	}
}

// Floats appends numbers bit for bit.
func (w *Writer) Floats(numbers ...float64) {
	for _, number := range numbers {
		*w = binary.LittleEndian.AppendUint64(*w, math.Float64bits(number))
	}
}

// Texts appends texts, each with its length.
func (w *Writer) Texts(texts ...string) {
	for _, text := range texts {
		w.Int(len(text))
		*w = append(*w, text...)
	}
}

// Bytes appends bytes with their length.
func (w *Writer) Bytes(data []byte) {
	w.Int(len(data))
	*w = append(*w, data...)
}

// Reader is the bytes that are left to read.
type Reader []byte

// Int64 reads one of Ints.
func (r *Reader) Int64() int64 {
	number, width := binary.Varint(*r)
	*r = (*r)[width:]
	return number
}

// Int reads an Int.
func (r *Reader) Int() int { return int(r.Int64()) }

// Bool reads a Bool.
func (r *Reader) Bool() bool { return r.Take(1)[0] == 1 }

// Float reads one of Floats.
func (r *Reader) Float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(r.Take(8))) }

// Text reads one of Texts.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Bytes reads Bytes, without copying them.
func (r *Reader) Bytes() []byte { return r.Take(r.Int()) }

// Take reads so many bytes, without copying them.
func (r *Reader) Take(count int) []byte {
	data := (*r)[:count:count]
	*r = (*r)[count:]
	return data
}

// Key is bytes that sort as the things that were appended do, the first before the second.
type Key []byte

// Ints appends whole numbers, each in 8 bytes.
func (k *Key) Ints(numbers ...int64) {
	for _, number := range numbers {
		*k = binary.BigEndian.AppendUint64(*k, uint64(number)^1<<63)
	}
}

// Texts appends texts. A list of them sorts before any longer one that it begins, if EndList follows.
func (k *Key) Texts(texts ...string) {
	for _, text := range texts {
		for i := range len(text) {
			if *k = append(*k, text[i]); text[i] == 0 {
				*k = append(*k, 2)
			}
		}
		*k = append(*k, 0, 1)
	}
}

// EndList ends a list of texts.
func (k *Key) EndList() { *k = append(*k, 0, 0) }
