package block

import "encoding/binary"

var le = binary.LittleEndian

// flat writes a flatbuffer front to back, parents before their children, straight into its destination.
// The usual builder works backwards in a buffer of its own, and costs a small block more than all else does.
type flat struct {
	data []byte
	base int
}

// A layout is where a table's vtable lies in the flatbuffer, and the size of the table.
type layout struct{ vtable, size int }

// vtables collects the vtables that start a flatbuffer, after the offset of its root.
type vtables []byte

func (v *vtables) add(size int, slots ...uint16) layout {
	at := 4 + len(*v)
	*v = le.AppendUint16(le.AppendUint16(*v, uint16(4+2*len(slots))), uint16(size))
	for _, slot := range slots {
		*v = le.AppendUint16(*v, slot)
	}
	return layout{at, size}
}

// begin starts a flatbuffer, and returns the place that must refer to its root.
func (f *flat) begin(shared vtables) int {
	f.base = len(f.data)
	f.data = append(le.AppendUint32(f.data, 0), shared...)
	return f.base
}

// reserve adds zeros, so that the byte skew bytes into them is aligned, and returns where they start.
func (f *flat) reserve(size, alignment, skew int) int {
	at := len(f.data) + (f.base-len(f.data)-skew)&(alignment-1)
	f.data = append(f.data, make([]byte, at+size-len(f.data))...)
	return at
}

// table adds a table that the place from refers to.
func (f *flat) table(from int, l layout, alignment int) int {
	at := f.reserve(l.size, alignment, 0)
	f.put32(from, at-from)
	f.put32(at, at-f.base-l.vtable)
	return at
}

// vector adds a vector that the place from refers to, and returns where its items start.
func (f *flat) vector(from, count, itemSize int) int {
	at := f.reserve(4+count*itemSize, min(itemSize, 8), 4)
	f.put32(from, at-from)
	f.put32(at, count)
	return at + 4
}

// text adds a string, given in two parts, that the place from refers to.
func (f *flat) text(from int, prefix, rest string) {
	f.put32(f.vector(from, 0, 4)-4, len(prefix)+len(rest))
	f.data = append(append(append(f.data, prefix...), rest...), 0)
}

func (f *flat) put32(at, value int) { le.PutUint32(f.data[at:], uint32(value)) }
func (f *flat) put64(at, value int) { le.PutUint64(f.data[at:], uint64(value)) }
