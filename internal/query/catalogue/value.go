package catalogue

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/topology"
)

// kind is that of a value, or a set of those.
type kind int

const (
	none   kind = 0
	number kind = 1 << iota
	text
	truth
)

// value is an attribute's. Its spelling is the text itself, or the JSON of a number or a truth, which so keeps all its digits.
type value struct {
	kind     kind
	number   float64
	spelling []byte
}

// The names that every shot has already.
const noteName = "note"

var ownNames = []string{topology.ShotColumn, topology.ShotStart, topology.ShotTrigger, topology.ShotEnd, noteName, "notes"}

// A name has no sign of a condition, and NetCDF takes it.
// Its length is checked apart, since a counted repeat of these classes takes megabytes to compile.
var validName = regexp.MustCompile(`^\pL[\pL\pN_.-]*$`)

func checkName(name string) error {
	const longest = 128
	if utf8.RuneCountInString(name) > longest || !validName.MatchString(name) {
		return errors.New("a name starts with a letter, and has up to 128 letters, digits, dots, hyphens and underscores")
	} else if slices.Contains(ownNames, name) {
		return errors.New("every shot has that already, so choose another name")
	}
	return nil
}

func parseValue(encoded json.RawMessage) (v value, err error) {
	var decoded any
	if json.Unmarshal(encoded, &decoded) != nil {
		return v, errors.New("the number is too large")
	}
	switch decoded := decoded.(type) {
	case nil:
	case float64:
		v = value{number, decoded, encoded}
	case bool:
		v = value{kind: truth, spelling: encoded}
	case string:
		v = value{kind: text, spelling: []byte(decoded)}
	default:
		err = errors.New("a value is a number, text, true or false")
	}
	if len(v.spelling) > topology.MaxTextBytes {
		err = fmt.Errorf("a value has at most %d bytes, so make it a note", topology.MaxTextBytes)
	}
	return v, err
}

// A whole number with a zero in front is text, such as the name 007.
var decimal = regexp.MustCompile(`^[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$`)

// Spelled returns the value that a person means by some text: a number, true, false, or else that text, which may be in
// double quotes. Nothing at all is null.
func Spelled(typed string) json.RawMessage {
	lower := strings.ToLower(typed)
	switch parsed, err := strconv.ParseFloat(typed, 64); {
	case typed == "":
		return json.RawMessage("null")
	case lower == "true" || lower == "false":
		return json.RawMessage(lower)
	case decimal.MatchString(typed) && err == nil && json.Valid([]byte(typed)):
		return json.RawMessage(typed)
	case decimal.MatchString(typed) && err == nil:
		return strconv.AppendFloat(nil, parsed, 'g', -1, 64)
	case len(typed) > 1 && strings.HasPrefix(typed, `"`) && strings.HasSuffix(typed, `"`):
		typed = typed[1 : len(typed)-1]
	}
	return value{kind: text, spelling: []byte(typed)}.json()
}

func (v value) json() json.RawMessage {
	if v.kind != text {
		return v.spelling
	}
	encoded, _ := json.Marshal(string(v.spelling)) // strings always marshal
	return encoded
}

func (v value) pack(w *pack.Writer, place int) {
	w.Ints(int64(place), int64(v.kind))
	if w.Bytes(v.spelling); v.kind == number {
		w.Floats(v.number)
	}
}

// unpack yields a shot's attributes, each with the place of its name.
func unpack(r pack.Reader) iter.Seq2[int, value] {
	return func(yield func(int, value) bool) {
		for len(r) > 0 {
			place, v := r.Int(), value{kind: kind(r.Int()), spelling: r.Bytes()}
			if v.kind == number {
				v.number = r.Float()
			}
			if !yield(place, v) {
				return
			}
		}
	}
}
