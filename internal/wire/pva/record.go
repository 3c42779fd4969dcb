package pva

import (
	"bytes"
	"slices"
)

// Record is the whole value of a PV, with the fields that the normative types agree on. Those are structures
// with names such as value, alarm and timeStamp. A field that the PV lacks has nothing in it.
type Record struct {
	Value
	Main, Severity, Display, Seconds, Nanoseconds *Value

	// Most updates change the same fields as the one before. Those are kept, with the set that named them.
	changed []*Value
	set     bits
}

// NewRecord returns one of a type, with nothing in it.
func NewRecord(t *Type) *Record {
	r := &Record{Value: newValue(t)}
	r.Main, r.Severity, r.Display = r.Field("value"), r.Field("alarm", "severity"), r.Field("display")
	r.Seconds, r.Nanoseconds = r.Field("timeStamp", "secondsPastEpoch"), r.Field("timeStamp", "nanoseconds")
	return r
}

// Update reads the changes to a record, and reports whether the server has dropped an update before them.
func (d *Decoder) Update(r *Record) (overrun bool) {
	if set := d.bits(); set.bigEndian != r.set.bigEndian || !bytes.Equal(set.bytes, r.set.bytes) {
		r.changed, r.set = r.changed[:0], bits{append(r.set.bytes[:0], set.bytes...), set.bigEndian}
		r.markChanges(&r.Value, 0, false)
	}
	for _, field := range r.changed {
		if size := field.size; size > 0 && !d.message.bigEndian { // as most are
			field.Data = append(field.Data[:0], d.take(size)...)
		} else {
			d.value(field, 0)
		}
	}
	return slices.ContainsFunc(d.bits().bytes, func(some byte) bool { return some != 0 })
}

// markChanges lists those fields of a value that are in the record's set, in which it has some number.
func (r *Record) markChanges(v *Value, number int, whole bool) {
	if v.Changed = whole || r.set.has(number); !v.isStructure() {
		if v.Changed {
			r.changed = append(r.changed, v)
		}
		return
	}
	whole, number = v.Changed, number+1
	for i, field := range v.fields {
		// Most updates leave most of a structure as it is, and walking that would take most of their time.
		if part := &v.Parts[i]; whole || part.Changed || r.set.hasAny(number, number+field.width) {
			r.markChanges(part, number, whole)
			v.Changed = v.Changed || part.Changed
		}
		number += field.width
	}
}

// Time is in nanoseconds, or 0 if there is none. A record that was never processed gives the start of 1990.
func (r *Record) Time() int64 {
	const epicsEpoch, lastSecond = 631152000, 9e9
	seconds, ns := r.Seconds.Integer(), r.Nanoseconds.Integer()
	if seconds <= 0 || seconds == epicsEpoch || seconds > lastSecond || ns < 0 || ns >= 1e9 {
		return 0
	}
	return seconds*1e9 + ns
}
