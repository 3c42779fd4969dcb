package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Names of the columns that ingestd adds to a topic's own.
const (
	TimeColumn         = "time"
	ShotColumn         = "shot_id"
	ShotInferredColumn = "shot_inferred"
	CountsColumn       = "counts"
	SlopeColumn        = "slope"
	InterceptColumn    = "intercept"
	UnitColumn         = "unit"
	ValueColumn        = "value"
	ShotTimeColumn     = "t"
)

// Limits that every format relies on.
const (
	// OrdinarySampleBytes keeps a sample, with its metadata, inside Kafka's default record size.
	OrdinarySampleBytes = 768 << 10
	// MaxSampleBytes bounds a larger one, which only a measurement's arrays can make.
	MaxSampleBytes = 64 << 20
	// MaxTextBytes bounds a key, a label, a shot id and a unit.
	MaxTextBytes = 1024
	// MaxColumns bounds the labels and fields of a topic together.
	MaxColumns = 512
	// MaxDimensions bounds the shape of an array field.
	MaxDimensions = 4
)

// AnyLength lets the first dimension of a shape vary from sample to sample.
const AnyLength = -1

// Type is the type of a field's values.
type Type uint8

// The types. Timestamp is for ingestd's own columns and cannot be declared.
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Bool
	String
	Timestamp
)

var typeNames = []string{
	"", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
	"float32", "float64", "bool", "string", "timestamp",
}

var typeSizes = [...]int{0, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 1, 0, 8}

// ParseType returns the declarable type of that name.
func ParseType(name string) (Type, error) {
	declarable := typeNames[Int8:Timestamp]
	if i := slices.Index(declarable, name); i >= 0 {
		return Int8 + Type(i), nil
	}
	return 0, fmt.Errorf("unknown type %q%s", name, suggest.Hint(name, declarable))
}

func (t Type) String() string { return typeNames[t] }

// Size is the bytes of one value, or 0 for text.
func (t Type) Size() int { return typeSizes[t] }

// Signed reports whether t is a signed integer.
func (t Type) Signed() bool { return t >= Int8 && t <= Int64 }

// Unsigned reports whether t is an unsigned integer.
func (t Type) Unsigned() bool { return t >= Uint8 && t <= Uint64 }

// Float reports whether t is a floating-point type.
func (t Type) Float() bool { return t == Float32 || t == Float64 }

// Numeric reports whether t is an integer or a float.
func (t Type) Numeric() bool { return t >= Int8 && t <= Float64 }

// MarshalText writes the type's name, which is what stored formats hold.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a name that MarshalText wrote.
func (t *Type) UnmarshalText(name []byte) (err error) {
	if string(name) == Timestamp.String() {
		*t = Timestamp
		return nil
	}
	*t, err = ParseType(string(name))
	return err
}

// Field is one typed column of a topic.
type Field struct {
	Name  string `json:"name"`
	Type  Type   `json:"type"`
	Shape []int  `json:"shape,omitempty"`
	Unit  string `json:"unit,omitempty"`
	// Axes names each dimension of an array, or is empty.
	Axes []string `json:"axes,omitempty"`
}

// Width is the bytes of one sample of the field, or 0 where that varies.
func (f *Field) Width() int {
	if len(f.Shape) == 0 {
		return f.Type.Size()
	}
	return max(f.Shape[0], 0) * f.Stride(0)
}

// Stride is the bytes from one item of an array's dimension to the next.
func (f *Field) Stride(dimension int) int {
	stride := f.Type.Size()
	for _, length := range f.Shape[dimension+1:] {
		stride *= length
	}
	return stride
}

// SameType reports whether both fields fit in one column.
func (f *Field) SameType(other *Field) bool {
	return f.Type == other.Type && slices.Equal(f.Shape, other.Shape)
}

// TypeName spells the type with its shape, as in float32 [65 65].
func (f *Field) TypeName() string {
	if len(f.Shape) == 0 {
		return f.Type.String()
	}
	return fmt.Sprint(f.Type, f.Shape)
}

// Validate checks the field's type and shape.
func (f *Field) Validate() error {
	switch {
	case f.Type == 0:
		return errors.New("the field needs a type")
	case len(f.Shape) > 0 && f.Type == String:
		return errors.New("an array holds numbers or bools, not text")
	case len(f.Shape) > MaxDimensions:
		return fmt.Errorf("an array has at most %d dimensions", MaxDimensions)
	}
	size := f.Type.Size()
	for i, length := range f.Shape {
		if i == 0 && length == AnyLength {
			continue
		}
		if length < 1 {
			return errors.New("lengths in a shape are positive, except that the first may be -1 for any length")
		}
		if length > MaxSampleBytes/size {
			return fmt.Errorf("one array is above the limit of %d MiB a sample", MaxSampleBytes>>20)
		}
		size *= length
	}
	return nil
}

// ValidateAxes checks the names of the field's dimensions.
func (f *Field) ValidateAxes() error {
	if len(f.Axes) > 0 && len(f.Axes) != len(f.Shape) {
		return fmt.Errorf("the field has %d dimensions and %d axes: give one name for each length of its shape", len(f.Shape), len(f.Axes))
	}
	for i, axis := range f.Axes {
		if axis == "" || slices.Contains(f.Axes[:i], axis) || slices.Contains([]string{f.Name, TimeColumn, ShotTimeColumn, ShotColumn, UnitColumn}, axis) {
			return fmt.Errorf("%q cannot name an axis, since it is empty or is the name of something else", axis)
		}
	}
	return nil
}

// Schema is the columns of a topic's samples.
type Schema struct {
	Key    string   `json:"key"`
	Labels []string `json:"labels,omitempty"`
	Fields []Field  `json:"fields"`
	// Counts marks a single field of raw counts, which each series scales by its own slope and intercept.
	Counts bool `json:"counts,omitempty"`
}

// ShotKeyed reports whether the key is the shot.
func (s *Schema) ShotKeyed() bool { return s.Key == ShotColumn }

// HasUnit reports whether one unit describes a whole sample, so that each series can have its own.
func (s *Schema) HasUnit() bool { return len(s.Fields) == 1 }

// FixedArrays is the bytes of one sample's arrays, but for those whose length varies.
func (s *Schema) FixedArrays() (width int) {
	for i := range s.Fields {
		if field := &s.Fields[i]; len(field.Shape) > 0 {
			width += field.Width()
		}
	}
	return width
}

// LargestArrays is the most bytes that the arrays of one sample can take.
func (s *Schema) LargestArrays() (size int) {
	for i := range s.Fields {
		if field := &s.Fields[i]; len(field.Shape) > 0 {
			size += cmp.Or(field.Width(), MaxSampleBytes)
		}
	}
	return min(size, MaxSampleBytes)
}

// FieldIndex returns the position of the named field, or -1.
func (s *Schema) FieldIndex(name string) int {
	for i := range s.Fields {
		if s.Fields[i].Name == name {
			return i
		}
	}
	return -1
}

// Validate checks that the columns are sound and that their names do not collide.
func (s *Schema) Validate() error {
	if len(s.Fields) == 0 || len(s.Labels)+len(s.Fields) > MaxColumns {
		return fmt.Errorf("a topic has at least one field, and at most %d fields and labels", MaxColumns)
	}
	names := append([]string{s.Key}, s.Labels...)
	for i := range s.Fields {
		field := &s.Fields[i]
		if err := field.Validate(); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
		names = append(names, field.Name)
	}
	if width := s.FixedArrays(); width > MaxSampleBytes {
		return fmt.Errorf("one sample takes %d bytes, above the limit of %d MiB", width, MaxSampleBytes>>20)
	}
	if s.Counts && (len(s.Fields) > 1 || !s.Fields[0].Type.Numeric() || len(s.Fields[0].Shape) > 0) {
		return errors.New("counts must be a single number for each sample, not text, a bool or an array")
	}
	return s.validateNames(names)
}

func (s *Schema) validateNames(names []string) error {
	reserved := []string{TimeColumn, ShotInferredColumn, UnitColumn}
	if !s.ShotKeyed() {
		reserved = append(reserved, ShotColumn)
	}
	if s.Counts {
		reserved = append(reserved, SlopeColumn, InterceptColumn, ValueColumn)
	}
	for i, name := range names {
		alike := func(other string) bool { return strings.EqualFold(name, other) } // as SQL engines see them
		switch {
		case name == "" || len(name) > maxNameLength:
			return fmt.Errorf("the name of a key, label or field has 1 to %d characters", maxNameLength)
		case name == ShotTimeColumn || slices.ContainsFunc(reserved, alike):
			return fmt.Errorf("%q is a column that ingestd adds itself; choose another name", name)
		case slices.ContainsFunc(names[:i], alike):
			return fmt.Errorf("%q is used twice among the key, labels and fields, in one letter case or another", name)
		}
	}
	return nil
}

// Union returns a schema with the columns of both, or an error if no table can hold both.
func (s *Schema) Union(other *Schema) (*Schema, error) {
	if s.Key != other.Key {
		return nil, fmt.Errorf("the key is %s in some samples and %s in others", s.Key, other.Key)
	}
	if s.Counts != other.Counts {
		return nil, errors.New("some samples are counts and others are fields")
	}
	union := *s
	union.Labels, union.Fields = slices.Clip(s.Labels), slices.Clip(s.Fields)
	for _, label := range other.Labels {
		if !slices.Contains(union.Labels, label) {
			union.Labels = append(union.Labels, label)
		}
	}
	for i := range other.Fields {
		field := &other.Fields[i]
		if at := s.FieldIndex(field.Name); at < 0 {
			union.Fields = append(union.Fields, *field)
		} else if !s.Fields[at].SameType(field) {
			return nil, fmt.Errorf("%s is %s in some samples and %s in others",
				field.Name, s.Fields[at].TypeName(), field.TypeName())
		}
	}
	if len(union.Labels) == len(s.Labels) && len(union.Fields) == len(s.Fields) {
		return s, nil
	}
	if err := union.Validate(); err != nil {
		return nil, err
	}
	return &union, nil
}

// FieldNames returns the fields' names in a new slice.
func (s *Schema) FieldNames() []string {
	names := make([]string, len(s.Fields))
	for i := range names {
		names[i] = s.Fields[i].Name
	}
	return names
}
