package pva

// Scalar is what must be remembered between the updates of a PV whose value is one number: that, its severity and its time.
// It is far smaller than a Record, and so lets thousands of such PVs take turns with one Record of their type.
type Scalar struct {
	fields [4]struct {
		data [8]byte
		size uint8
	}
}

func (r *Record) scalarFields() [4]*Value {
	return [4]*Value{r.Main, r.Severity, r.Seconds, r.Nanoseconds}
}

// IsScalar reports whether a Scalar can stand for the record.
func (r *Record) IsScalar() bool {
	for _, field := range r.scalarFields() {
		if field != absent && field.size == 0 {
			return false
		}
	}
	return r.Main != absent
}

// Complete follows an Update of a shared record. It remembers what the update had, and restores what it left out.
// Any other field of the record is this PV's only if it is marked as Changed.
func (s *Scalar) Complete(r *Record) {
	for i, field := range r.scalarFields() {
		if kept := &s.fields[i]; field.Changed {
			kept.size = uint8(copy(kept.data[:], field.Data))
		} else if field != absent {
			field.Data = append(field.Data[:0], kept.data[:kept.size]...)
		}
	}
}
