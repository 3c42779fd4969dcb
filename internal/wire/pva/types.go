package pva

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// Kind is the code of a type, without the bits that make it an array.
type Kind byte

// The kinds other than numbers and truths.
const (
	String    Kind = 0x60
	Structure Kind = 0x80
	Union     Kind = 0x81
	// Variant is a value that comes with its own type.
	Variant       Kind = 0x82
	boundedString Kind = 0x83
)

const (
	nullType, cachedType, typeToCache = 0xFF, 0xFE, 0xFD
	// The bits of an array say whether its length is free, bounded or fixed.
	arrayBits, boundedArray, fixedArray = 0x18, 0x10, 0x18

	deepest, mostFields = 32, 8192
)

// plainTypes has the kinds whose values have a fixed size.
var plainTypes = map[Kind]topology.Type{
	0x00: topology.Bool, 0x20: topology.Int8, 0x21: topology.Int16, 0x22: topology.Int32, 0x23: topology.Int64,
	0x24: topology.Uint8, 0x25: topology.Uint16, 0x26: topology.Uint32, 0x27: topology.Uint64, 0x42: topology.Float32, 0x43: topology.Float64,
}

// Type describes a value. It never changes.
type Type struct {
	Kind Kind
	// Plain is set for a number or a truth.
	Plain topology.Type
	Array bool
	// ID is the name of a structure's type, such as epics:nt/NTScalar:1.0.
	ID string

	// names and fields are those of a structure or a union. An array of either has its element as the only field.
	names  []string
	fields []*Type
	// length is that of a fixed array, or -1. width counts the numbers that it takes in a set of fields, and depth its levels.
	length, width, depth int
	// size is the bytes of a single number or truth, and 0 for any other type.
	size int
}

// Types has those that a server has asked a connection to remember.
type Types map[uint16]*Type

// Type reads one, or nil for none.
func (d *Decoder) Type() *Type { return d.typeAt(0) }

func (d *Decoder) typeAt(depth int) (t *Type) {
	if depth > deepest || !d.spend() {
		d.fail(errors.New("a type is nested too deeply"))
		return nil
	}
	switch code := d.Byte(); code {
	case nullType:
	case cachedType:
		if t = d.types[d.uint16()]; t == nil {
			d.fail(errors.New("a type is named that was never described"))
		}
	case typeToCache:
		id := d.uint16()
		if t = d.typeAt(depth + 1); d.Err == nil {
			d.types[id] = t
		}
	default:
		t = d.describe(code, depth)
	}
	if d.Err != nil {
		return nil
	}
	return t
}

func (d *Decoder) describe(code byte, depth int) *Type {
	t := &Type{Kind: Kind(code &^ arrayBits), Array: code&arrayBits != 0, length: -1, width: 1}
	switch code & arrayBits {
	case fixedArray:
		t.length = d.size()
	case boundedArray:
		d.size()
	}
	switch t.Plain = plainTypes[t.Kind]; {
	case t.Plain != 0 && !t.Array:
		t.size = t.Plain.Size()
	case t.Plain != 0, t.Kind == String, t.Kind == Variant && !t.Array:
	case t.Kind == boundedString:
		t.Kind = String
		d.size()
	case t.Kind == Variant:
		t.fields = []*Type{{Kind: Variant, length: -1, width: 1}}
	case t.Kind != Structure && t.Kind != Union:
		d.fail(fmt.Errorf("the type 0x%02X is not known", code))
	case t.Array:
		d.addField(t, "", depth)
	default:
		t.ID = d.text()
		for count := d.count(); count > 0 && d.Err == nil; count-- {
			d.addField(t, d.text(), depth)
		}
	}
	return t
}

func (d *Decoder) addField(to *Type, name string, depth int) {
	field := d.typeAt(depth + 1)
	if field == nil {
		d.fail(errors.New("a field has no type"))
		return
	}
	to.names, to.fields, to.depth = append(to.names, name), append(to.fields, field), max(to.depth, field.depth+1)
	if to.isStructure() {
		to.width += field.width
	}
	if to.width > mostFields || to.depth > deepest { // a type that was remembered can be used many times over
		d.fail(errors.New("a type has too many fields"))
	}
}

// Same reports whether two types describe the same values.
func (t *Type) Same(other *Type) bool {
	return t == other || t.Kind == other.Kind && t.Array == other.Array && t.length == other.length && t.ID == other.ID &&
		slices.Equal(t.names, other.names) && slices.EqualFunc(t.fields, other.fields, (*Type).Same)
}

func (t *Type) isStructure() bool { return t.Kind == Structure && !t.Array }
