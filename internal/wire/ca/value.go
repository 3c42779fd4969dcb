package ca

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/ingestd/ingestd/internal/topology"
)

// Type is a DBR type. The first seven are those that a PV can have.
type Type uint16

// The types that are used by name.
const (
	String Type = 0
	Short  Type = 1
	Enum   Type = 3
	Char   Type = 4
	Double Type = 6

	// WithTime, added to a PV's type, asks for its time and its alarm too.
	WithTime Type = 14
	// EnumNames and Units ask for what does not change with each update.
	EnumNames Type = 24
	Units     Type = 27
)

// StringSize is the bytes of each string in a value.
const StringSize = 40

// elements has each type's element, and where the first is in an update with a time.
var elements = [...]struct {
	topology.Type
	at int
}{{topology.String, 12}, {topology.Int16, 14}, {topology.Float32, 12}, {topology.Uint16, 14}, {topology.Uint8, 15}, {topology.Int32, 12}, {topology.Float64, 16}}

var severities = [...]string{"NO_ALARM", "MINOR", "MAJOR", "INVALID"}

// Severity is how bad an alarm is.
type Severity uint8

// Invalid is the severity of a value that must not be believed.
const Invalid Severity = 3

func (s Severity) String() string { return severities[s] }

// Update is one value of a PV.
type Update struct {
	// Time is 0 where the IOC gave none, or none that is valid.
	Time     int64
	Severity Severity
	Native   Type
	Type     topology.Type
	// Data has Count elements. Numbers are little-endian.
	Count int
	Data  []byte
}

// Update reads an EventAdd of a type with a time. It changes the payload, and shares its memory.
func (m *Message) Update() (u Update, err error) {
	const epoch = 631152000 // 1990
	u.Native = Type(m.Type) - WithTime
	if u.Native > Double {
		return u, fmt.Errorf("an update has the DBR type %d, which was not asked for", m.Type)
	}
	element, payload := elements[u.Native], m.Payload
	size := element.Size()
	u.Type, u.Count = element.Type, int(m.Count)
	if u.Native == String {
		size = StringSize
	}
	end := element.at + u.Count*size
	if u.Native == String && u.Count == 1 { // a server may end a single string with its text, without padding
		end = max(min(end, len(payload)), element.at)
	}
	if end > len(payload) {
		return u, fmt.Errorf("an update of %d elements has only %d bytes", u.Count, len(payload))
	}
	u.Severity, u.Data = Severity(min(int(be.Uint16(payload[2:])), len(severities)-1)), payload[element.at:end]
	if seconds, ns := int64(be.Uint32(payload[4:])), int64(be.Uint32(payload[8:])); seconds > 0 && ns < 1e9 {
		u.Time = (seconds+epoch)*1e9 + ns
	}
	for at := 0; u.Native != String && at < len(u.Data); at += size {
		slices.Reverse(u.Data[at:][:size])
	}
	return u, nil
}

// Terminated returns the text before a NUL. The protocol has no encoding, and a degree sign is often in Latin-1.
func Terminated(data []byte) string {
	data, _, _ = bytes.Cut(data, []byte{0})
	if !utf8.Valid(data) {
		data, _ = charmap.ISO8859_1.NewDecoder().Bytes(data) // every byte is a character
	}
	return string(data)
}

// LongestUnit is the bytes to which a unit is cut.
const LongestUnit = 7

// Unit reads an EventAdd of the type Units. It shares the payload's memory.
func (m *Message) Unit() []byte {
	unit, _, _ := bytes.Cut(m.Payload[min(8, len(m.Payload)):min(16, len(m.Payload))], []byte{0})
	return unit
}

// Names reads an EventAdd of the type EnumNames.
func (m *Message) Names() (names []string) {
	const first, size = 6, 26
	for at := first; at+size <= len(m.Payload) && len(names) < int(be.Uint16(m.Payload[4:])); at += size {
		names = append(names, Terminated(m.Payload[at:][:size]))
	}
	return names
}

// AppendContent appends bytes that two updates share only if they say the same. A payload's padding can be anything.
func (u *Update) AppendContent(dst []byte) []byte {
	dst = append(be.AppendUint64(dst, uint64(u.Time)), byte(u.Severity))
	if u.Native != String {
		return append(dst, u.Data...)
	}
	for text := range slices.Chunk(u.Data, StringSize) {
		dst = append(append(dst, Terminated(text)...), 0)
	}
	return dst
}
