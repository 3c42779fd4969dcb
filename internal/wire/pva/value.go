package pva

import (
	"errors"
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// Value is what a PV holds now. An update brings only the fields that have changed.
type Value struct {
	*Type
	// Data has the elements of a plain type, little-endian, and Texts those of a string.
	Data  []byte
	Texts []string
	// Parts has the fields of a structure, the elements of an array of those, or what a union or a variant holds, if anything.
	Parts []Value
	// Changed is set if the latest update had it.
	Changed bool
	// Lent is set if Data is so large that it is left in its message. It then lasts only until the next is read.
	Lent bool
}

// newValue returns one of a type, with nothing in it.
func newValue(t *Type) Value {
	v := Value{Type: t}
	if t.isStructure() {
		v.Parts = make([]Value, len(t.fields))
		for i, field := range t.fields {
			v.Parts[i] = newValue(field)
		}
	}
	return v
}

func (d *Decoder) value(v *Value, depth int) {
	if depth > deepest {
		d.fail(errors.New("a value is nested too deeply"))
	}
	count := 1
	if v.Array && v.length >= 0 {
		count = v.length
	} else if v.Array {
		count = d.count()
	}
	switch {
	case !d.spend():
	case v.Plain != 0:
		taken := d.take(count * v.Plain.Size())
		if v.Lent {
			v.Data = nil
		}
		if v.Lent = len(taken) > MaxPayload; v.Lent {
			v.Data = taken
		} else {
			v.Data = append(v.Data[:0], taken...)
		}
		for at := 0; d.message.bigEndian && at < len(v.Data); at += v.Plain.Size() {
			slices.Reverse(v.Data[at:][:v.Plain.Size()])
		}
	case v.Kind == String:
		v.Texts = d.texts(v.Texts[:0], count)
	case v.Array:
		for v.Parts = v.Parts[:0]; count > 0 && d.spend(); count-- {
			if d.Byte() != 0 { // an element may be missing
				v.Parts = append(v.Parts, d.readNew(v.fields[0], depth))
			}
		}
	case v.Kind == Structure:
		for i := range v.Parts {
			d.value(&v.Parts[i], depth+1)
		}
	default:
		d.choice(v, depth)
	}
}

// choice reads what a union or a variant holds.
func (d *Decoder) choice(v *Value, depth int) {
	var held *Type
	if v.Kind == Variant {
		held = d.Type()
	} else if at := d.size(); at >= len(v.fields) {
		d.fail(errors.New("a union holds what it does not declare"))
	} else if at >= 0 {
		held = v.fields[at]
	}
	switch {
	case held == nil:
		v.Parts = v.Parts[:0]
	case len(v.Parts) == 1 && v.Parts[0].Type == held: // a camera's frames so share one buffer
		d.value(&v.Parts[0], depth+1)
	default:
		v.Parts = append(v.Parts[:0], d.readNew(held, depth))
	}
}

func (d *Decoder) readNew(t *Type, depth int) Value {
	d.valuesLeft -= t.width
	v := newValue(t)
	d.value(&v, depth+1)
	return v
}

// absent stands for a field that a value lacks. It has no type that a value can have.
var absent = &Value{Type: &Type{Kind: nullType}}

// Field returns the field of a structure at a path of names. One that is not there has nothing in it.
func (v *Value) Field(path ...string) *Value {
	for _, name := range path {
		at := slices.Index(v.names, name)
		if at < 0 || !v.isStructure() {
			return absent
		}
		v = &v.Parts[at]
	}
	return v
}

// Held returns what a union or a variant holds, or else the value itself.
func (v *Value) Held() *Value {
	if v.Kind != Union && v.Kind != Variant || v.Array {
		return v
	} else if len(v.Parts) == 0 {
		return absent
	}
	return v.Parts[0].Held()
}

// Text returns a string's, or "".
func (v *Value) Text() string {
	if len(v.Texts) == 0 {
		return ""
	}
	return v.Texts[0]
}

// Integer returns that of a field which the normative types declare as an int or a long, or 0.
func (v *Value) Integer() int64 {
	switch {
	case v.Plain == topology.Int32 && len(v.Data) == 4:
		return int64(int32(le.Uint32(v.Data)))
	case v.Plain == topology.Int64 && len(v.Data) == 8:
		return int64(le.Uint64(v.Data))
	}
	return 0
}
