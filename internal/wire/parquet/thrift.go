package parquet

import "encoding/binary"

// Page headers and the footers of records are written and read here, in Thrift's compact protocol. The library's
// reflection takes longer over one footer than packing takes over the record's samples. Tests hold both against it.

// The types of Thrift's compact protocol. A bool has its value in its type.
const (
	thriftTrue, thriftFalse, thriftByte    = 1, 2, 3
	thriftI16, thriftI32, thriftI64        = 4, 5, 6
	thriftBinary, thriftList, thriftStruct = 8, 9, 12
)

// thriftWriter appends a struct. A field is named by its step from the id of the field before it, from 1 to 15.
type thriftWriter []byte

func (w thriftWriter) field(step int, kind byte) thriftWriter { return append(w, byte(step)<<4|kind) }

func (w thriftWriter) i32(step, value int) thriftWriter {
	return binary.AppendVarint(w.field(step, thriftI32), int64(value))
}

func (w thriftWriter) i64(step, value int) thriftWriter {
	return binary.AppendVarint(w.field(step, thriftI64), int64(value))
}

func (w thriftWriter) text(step int, text string) thriftWriter {
	return w.field(step, thriftBinary).textItem(text)
}

func (w thriftWriter) textItem(text string) thriftWriter {
	return append(binary.AppendUvarint(w, uint64(len(text))), text...)
}

// begin starts a field that is a struct. A struct in a list needs only its end.
func (w thriftWriter) begin(step int) thriftWriter { return w.field(step, thriftStruct) }

func (w thriftWriter) end() thriftWriter { return append(w, 0) }

// list starts a field that has the next id.
func (w thriftWriter) list(length int, kind byte) thriftWriter {
	const longList = 15
	if w = append(w.field(1, thriftList), byte(min(length, longList))<<4|kind); length >= longList {
		w = binary.AppendUvarint(w, uint64(length))
	}
	return w
}

// thriftReader panics on malformed input, and never allocates.
type thriftReader struct {
	data []byte
	// kind is the type of the field that next has just moved to.
	kind byte
}

func (r *thriftReader) take(size int) (taken []byte) {
	taken, r.data = r.data[:size:size], r.data[size:]
	return taken
}

func (r *thriftReader) unsigned() uint64 {
	number, size := binary.Uvarint(r.data)
	if size <= 0 {
		panic("a number is cut off")
	}
	r.take(size)
	return number
}

func (r *thriftReader) integer() int {
	number := r.unsigned()
	return int(number>>1) ^ -int(number&1)
}

func (r *thriftReader) binary() []byte { return r.take(int(r.unsigned())) }

// next moves on from a struct's field, or from 0 at its start. It returns the next field's id, or 0 at the struct's end.
func (r *thriftReader) next(id int) int {
	header := r.take(1)[0]
	r.kind = header & 15
	switch {
	case header == 0:
		return 0
	case header>>4 == 0:
		return r.integer()
	}
	return id + int(header>>4)
}

func (r *thriftReader) list() (length int, kind byte) {
	header := r.take(1)[0]
	if length = int(header >> 4); length == 15 {
		length = int(r.unsigned())
	}
	if length < 0 || length > len(r.data) {
		panic("a list is longer than its bytes")
	}
	return length, header & 15
}

// skip moves past the value of the current field.
func (r *thriftReader) skip() { r.skipValue(r.kind, 0) }

func (r *thriftReader) skipValue(kind byte, depth int) {
	const deepest = 10
	switch {
	case depth > deepest:
		panic("it is nested too deeply")
	case kind == thriftTrue || kind == thriftFalse:
	case kind == thriftByte:
		r.take(1)
	case kind >= thriftI16 && kind <= thriftI64:
		r.unsigned()
	case kind == thriftBinary:
		r.binary()
	case kind == thriftList:
		length, itemKind := r.list()
		for range length {
			r.skipValue(max(itemKind, thriftByte), depth+1) // a bool in a list takes a byte
		}
	case kind == thriftStruct:
		for id := r.next(0); id != 0; id = r.next(id) {
			r.skipValue(r.kind, depth+1)
		}
	default:
		panic("a field has a type that ingestd never writes")
	}
}
