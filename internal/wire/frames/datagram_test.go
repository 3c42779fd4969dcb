package frames

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// transcript writes down all that a decoder of two int16 channels tells its sink.
type transcript []string

func (t *transcript) add(what ...any)         { *t = append(*t, fmt.Sprint(what...)) }
func (t *transcript) Rows(rows []byte, _ int) { t.add(block.View[int16](rows)) }
func (t *transcript) Gap(rows float64)        { t.add("gap ", rows) }
func (t *transcript) Restart(missing float64) { t.add("restart ", missing) }
func (t *transcript) Earlier() Count          { return Count{} }
func (t *transcript) Resume()                 { t.add("resume") }
func (t *transcript) Time(at int64)           { t.add("time ", at) }
func (t *transcript) Skipped(data []byte)     { t.add("skipped ", len(data)) }
func (t *transcript) String() string          { return strings.Join(*t, ", ") }

func newTranscribed(layout Layout) (*Decoder, *transcript) {
	heard := &transcript{}
	return NewDecoder(&layout, Sample{Type: topology.Int16}, 2, heard), heard
}

func packet(header string, samples ...int16) []byte {
	return append([]byte(header), block.Bytes(samples)...)
}

func TestEachLayoutGivesInterleavedRows(t *testing.T) {
	byteAt := func(at int) Word { return Word{At: at, Size: 1} }
	for name, c := range map[string]struct {
		layout   Layout
		datagram []byte
		want     string
	}{
		"planar":           {Layout{Header: Header{Size: 2}, Planar: true}, packet("..", 1, 2, 3, 11, 12, 13), "[1 11 2 12 3 13]"},
		"planar in groups": {Layout{Header: Header{Size: 2}, Planar: true, GroupRows: 2}, packet("..", 1, 2, 11, 12, 3, 4, 13, 14), "[1 11 2 12 3 13 4 14]"},
		"a scratchpad":     {Layout{Scratchpad: 2}, packet("", 1, 11, 99, 2, 12, 99), "[1 11 2 12]"},
		"an event row":     {Layout{Event: Event{Pattern: 0x00070005, Mask: 0xffffff0f, Words: 1}}, packet("", 1, 11, 0x35, 7, 2, 12), "[1 11 2 12]"},
		"a packet for each channel": {
			Layout{Header: Header{Size: 2, Length: byteAt(0), LengthUnit: 2, Channel: byteAt(1), FirstChannel: 1}},
			slices.Concat(packet("\x02\x01", 1, 2), packet("\x02\x02", 11, 12)), "[1 11 2 12]",
		},
		"a time": {
			Layout{Header: Header{Size: 4, Time: Word{Size: 3, BigEndian: true}, TimeUnit: 1000, Nanoseconds: byteAt(3), Epoch: 1e6}},
			packet("\x00\x01\x00\x07", 1, 11), "time 1256007, [1 11]",
		},
		"a loss before": {Layout{Header: Header{Size: 2, Lost: byteAt(0)}}, packet("\x05.", 1, 11), "gap 5, [1 11]"},
		"a loss after":  {Layout{Header: Header{Size: 2, Lost: byteAt(0), LostAfter: true}}, packet("\x05.", 1, 11), "[1 11], gap 5"},
	} {
		decoder, heard := newTranscribed(c.layout)
		if _, err := decoder.Datagram(c.datagram[:len(c.datagram)-1]); err == nil || len(*heard) > 0 {
			t.Errorf("%s: a datagram that lacks a byte gave %s and %v", name, heard, err)
		}
		if _, err := decoder.Datagram(c.datagram); err != nil || heard.String() != c.want || c.layout.Plain() {
			t.Errorf("%s: got %s and %v, want %s", name, heard, err, c.want)
		}
	}
}

func TestWhatAJumpOfTheCounterMeans(t *testing.T) {
	const silence, dropped = -1, -2
	for _, c := range []struct {
		counts []int
		want   string
	}{
		{[]int{65534, 65535, 0, 1}, ""},
		{[]int{5, 8}, "gap 4"},
		{[]int{65534, 2}, "gap 6"},
		{[]int{5, 7, 6, 7, 8}, "gap 2, late, late"},
		{[]int{5, silence, 6}, "resume"},
		{[]int{500, silence, 0}, "restart 0"},
		{[]int{500, 1}, "restart 0"},
		{[]int{500, silence, 3}, "restart 6"},
		// The kernel's count of dropped rows shows the whole turn of the counter that the counter cannot.
		{[]int{5, dropped, 7}, "gap 131074"},
	} {
		decoder, heard := newTranscribed(Layout{Header: Header{Size: 2}, Rows: 2, Counter: Word{Size: 2}})
		for _, count := range c.counts {
			switch count {
			case silence:
				decoder.Pause()
			case dropped:
				decoder.Dropped(131_000)
			default:
				_, err := decoder.Datagram(append(binary.LittleEndian.AppendUint16(nil, uint16(count)), make([]byte, 8)...))
				if errors.Is(err, ErrLate) {
					heard.add("late")
				} else {
					testenv.Must(t, err)
				}
			}
		}
		*heard = slices.DeleteFunc(*heard, func(line string) bool { return line == "[0 0 0 0]" })
		if heard.String() != c.want {
			t.Errorf("the counts %v gave %q, want %q", c.counts, heard, c.want)
		}
	}
}

func TestTheEndOfABurstIsSalvagedFromBehindASpoiledLength(t *testing.T) {
	decoder, heard := newTranscribed(Layout{Header: Header{Size: 2, Magic: []byte("M"), Length: Word{At: 1, Size: 1}, LengthUnit: 4}})
	stream := slices.Concat(packet("M\x01", 1, 11), packet("M\x63", 2, 12), packet("M\x01", 3, 13), packet("M\x01", 4, 14))
	if done := decoder.Salvage(stream); done != len(stream) || heard.String() != "[1 11], skipped 6, [3 13 4 14]" {
		t.Errorf("%d of %d bytes gave %s", done, len(stream), heard)
	}
}

func TestUnpackKeepsOnlyASamplesOwnBits(t *testing.T) {
	for _, c := range []struct {
		sample       Sample
		offsetBinary bool
		column, want []byte
	}{
		{Sample{Type: topology.Int16}, false, block.Bytes([]int16{-5}), block.Bytes([]int16{-5})},
		{Sample{Type: topology.Int16}, true, block.Bytes([]uint16{0, 0x8000, 0xffff}), block.Bytes([]int16{-32768, 0, 32767})},
		{Sample{Type: topology.Int16, Bits: 14}, false, block.Bytes([]uint16{0x3fff, 0xc001}), block.Bytes([]int16{-1, 1})},
		{Sample{Type: topology.Int16, Bits: 12, Shift: 2}, true, block.Bytes([]uint16{0xc003, 0x2004}), block.Bytes([]int16{-2048, 1})},
		{Sample{Type: topology.Uint16, Bits: 12, Shift: 4}, false, block.Bytes([]uint16{0xfff7}), block.Bytes([]uint16{0xfff})},
		{Sample{Type: topology.Int32, Bits: 24, Shift: 8}, false, block.Bytes([]uint32{0xfffffe21}), block.Bytes([]int32{-2})},
		{Sample{Type: topology.Uint32, Bits: 24}, false, block.Bytes([]uint32{0x21fffffe}), block.Bytes([]uint32{0xfffffe})},
	} {
		c.sample.Unpack(c.column, c.offsetBinary)
		if !slices.Equal(c.column, c.want) {
			t.Errorf("%+v gave %x, want %x", c.sample, c.column, c.want)
		}
	}
}

func TestTheNamesOfSamplesAndWords(t *testing.T) {
	for name, want := range map[string]Sample{"uint16le": {Type: topology.Uint16}, "float32be": {Type: topology.Float32, BigEndian: true}, "int16": {}} {
		if got, err := ParseSample(name); got != want || (err != nil) != (want == Sample{}) {
			t.Errorf("%s gave %+v and %v", name, got, err)
		}
	}
	for name, want := range map[string]Word{"uint8": {Size: 1}, "uint24le": {Size: 3}, "uint48be": {Size: 6, BigEndian: true}, "uint40le": {}} {
		if got, err := ParseWord(name); got != want || (err != nil) != (want == Word{}) {
			t.Errorf("%s gave %+v and %v", name, got, err)
		}
	}
}
