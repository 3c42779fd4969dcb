package pva

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// A size is one byte, unless that says that four follow, or that there is nothing.
const longSize, nullSize = 254, 255

var errCut = errors.New("the message ends too soon")

// Decoder reads one message. After its first error, which stays in Err, it gives zeros.
type Decoder struct {
	Err error

	message *Message
	rest    []byte
	types   Types
	// valuesLeft bounds the values that are made, since a few bytes can stand for many.
	valuesLeft int
}

// Decoder starts at the message's first byte. The types are those of its connection.
func (m *Message) Decoder(types Types) Decoder {
	return Decoder{message: m, rest: m.Payload, types: types, valuesLeft: 16 * mostFields}
}

func (d *Decoder) fail(err error) { d.Err, d.rest = cmp.Or(d.Err, err), nil }

// take returns nil if there are not so many bytes.
func (d *Decoder) take(size int) (taken []byte) {
	if size < 0 || size > len(d.rest) {
		d.fail(errCut)
		return nil
	}
	taken, d.rest = d.rest[:size], d.rest[size:]
	return taken
}

// Byte reads one.
func (d *Decoder) Byte() byte {
	if taken := d.take(1); taken != nil {
		return taken[0]
	}
	return 0
}

func (d *Decoder) uint16() uint16 {
	if taken := d.take(2); taken != nil {
		return d.message.uint16(taken)
	}
	return 0
}

// Uint32 reads one.
func (d *Decoder) Uint32() uint32 {
	if taken := d.take(4); taken != nil {
		return d.message.uint32(taken)
	}
	return 0
}

// size returns -1 for nothing.
func (d *Decoder) size() int {
	switch first := d.Byte(); first {
	case nullSize:
		return -1
	case longSize:
		return int(int32(d.Uint32()))
	default:
		return int(first)
	}
}

// count is the size of something whose parts each take at least a byte.
func (d *Decoder) count() int {
	count := max(d.size(), 0)
	if count > len(d.rest) {
		d.fail(errCut)
		return 0
	}
	return count
}

func (d *Decoder) text() string { return validText(d.take(d.count())) }

func validText(text []byte) string { return strings.ToValidUTF8(string(text), "\uFFFD") }

// texts fills an empty slice.
func (d *Decoder) texts(into []string, count int) []string {
	before := into[:cap(into)]
	for ; count > 0 && d.spend(); count-- {
		// An alarm's message comes with every update, and is mostly the same.
		if text, at := d.take(d.count()), len(into); at < len(before) && before[at] == string(text) {
			into = into[:at+1]
		} else {
			into = append(into, validText(text))
		}
	}
	return into
}

// spend reports whether one more value may be made.
func (d *Decoder) spend() bool {
	if d.valuesLeft--; d.valuesLeft < 0 {
		d.fail(errors.New("the message has too many values"))
	}
	return d.Err == nil
}

// Refusal reads a status, and returns it if it is an error.
func (d *Decoder) Refusal() error {
	const plainSuccess, warning = 0xFF, 1
	kind := d.Byte()
	if kind == plainSuccess {
		return nil
	}
	text := d.text()
	if d.text(); kind > warning { // the second is the server's call stack
		return fmt.Errorf("%.200q", text)
	}
	return nil
}

// bits is a set of a structure's fields, which are numbered depth first from 0 for the whole.
type bits struct {
	bytes     []byte
	bigEndian bool
}

func (d *Decoder) bits() bits { return bits{d.take(d.count()), d.message.bigEndian} }

func (b bits) hasAny(from, to int) bool {
	for number := from; number < min(to, 8*len(b.bytes)); number++ {
		if b.has(number) {
			return true
		}
	}
	return false
}

func (b bits) has(number int) bool {
	at := number / 8
	if b.bigEndian && at < len(b.bytes)&^7 { // whole words of eight bytes come in the message's order, and the rest byte by byte
		at ^= 7
	}
	return at < len(b.bytes) && b.bytes[at]>>(number%8)&1 == 1
}
