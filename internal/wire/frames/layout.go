package frames

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// MaxPacket is the most bytes of one packet, or of the packets that together have every channel, unless they have only one row.
const MaxPacket = 8 << 20

// Word is an unsigned number at some place. The zero value is one that a layout lacks.
type Word struct {
	At, Size  int
	BigEndian bool
}

// ParseWord reads a name such as uint48be.
func ParseWord(name string) (Word, error) {
	names := []string{"uint8"}
	if name == names[0] {
		return Word{Size: 1}, nil
	}
	for _, size := range []int{2, 3, 4, 6, 8} {
		for _, order := range []string{"le", "be"} {
			names = append(names, fmt.Sprintf("uint%d%s", 8*size, order))
			if name == names[len(names)-1] {
				return Word{Size: size, BigEndian: order == "be"}, nil
			}
		}
	}
	return Word{}, fmt.Errorf("unknown type %q%s", name, suggest.Hint(name, names))
}

func (w *Word) in(data []byte) uint64 {
	word := data[w.At:]
	if len(word) < 8 {
		var padded [8]byte
		copy(padded[:], word[:w.Size])
		word = padded[:]
	}
	if w.BigEndian {
		return binary.BigEndian.Uint64(word) >> (64 - 8*w.Size)
	}
	return binary.LittleEndian.Uint64(word) & w.largest()
}

func (w *Word) largest() uint64 { return 1<<(8*w.Size) - 1 }

// Layout is what a stream has beside its samples. The zero value is plain rows.
type Layout struct {
	Header Header
	// Rows is those of a packet whose header has no length. Without it, a packet fills its datagram.
	Rows int
	// Planar packets have one channel after another, for GroupRows at a time or else for all their rows.
	Planar    bool
	GroupRows int
	// Scratchpad is the bytes after each row's channels.
	Scratchpad int
	// Counter is in the header, or else in the scratchpad. One count is CountRows rows, or a packet for 0.
	Counter   Word
	CountRows int
	// Under IDMask, each sample has its channel's number, from FirstID on.
	IDMask, FirstID uint64
	Event           Event
}

// Header starts each packet.
type Header struct {
	Size  int
	Magic []byte
	// Length counts in LengthUnit bytes, and Overhead bytes of it are no samples.
	Length               Word
	LengthUnit, Overhead int
	// Time is that of the first row, in TimeUnit since Epoch, plus Nanoseconds.
	Time, Nanoseconds Word
	TimeUnit          time.Duration
	Epoch             int64
	// Lost is the rows that the device itself dropped before the packet, or after it.
	Lost      Word
	LostAfter bool
	// Channel is set where each channel has a packet of its own.
	Channel      Word
	FirstChannel uint64
}

// Event is a row that holds no samples: its first 32-bit words are all like a pattern.
type Event struct {
	Pattern, Mask uint64
	Words         int
}

// Plain reports whether the stream is nothing but interleaved samples.
func (l *Layout) Plain() bool {
	return l.Header.Size == 0 && l.Rows == 0 && l.Scratchpad == 0 && l.IDMask == 0 && l.Event.Words == 0
}

// verdict answers a question about bytes, of which more may come.
type verdict int

const (
	no verdict = iota
	yes
	tooShort
)

// unit is what is taken or skipped as one: a packet, a packet of each channel, or a row where there are no packets.
type unit struct {
	size, rows int
	event      bool
	// The next unit's counter should be counter + step.
	counter, step uint64
}

// format is a layout with what follows from its samples.
type format struct {
	Layout
	sample Word // the first of a row
	// channels take plainSize bytes of each row's rowSize.
	channels, plainSize, rowSize int
	counter                      Word // within a unit
}

func newFormat(layout *Layout, sample Sample, channels int) format {
	size := sample.Type.Size()
	f := format{*layout, Word{0, size, sample.BigEndian}, channels, channels * size, channels*size + layout.Scratchpad, layout.Counter}
	if f.Header.Size == 0 {
		f.counter.At += f.plainSize
	}
	return f
}

// marked reports whether one unit alone shows that it is in its place.
func (f *format) marked() bool { return len(f.Header.Magic) > 0 || f.IDMask != 0 }

// parse says whether data can start with a unit.
func (f *format) parse(data []byte) (u unit, v verdict) {
	u.size, u.rows, v = f.measure(data)
	if v != yes {
		return u, v
	}
	if f.Header.Channel.Size > 0 {
		v = f.hasEveryChannel(data, u.size)
		if v != yes {
			return u, v
		}
		u.size *= f.channels
	} else if f.Event.Words > 0 && f.isEvent(data) {
		u.event = true
		return u, yes
	} else if f.IDMask != 0 && !f.hasIDs(data[f.Header.Size:]) {
		return u, no
	}
	u.counter, u.step = f.counter.in(data), 1
	if f.CountRows > 0 {
		u.step = uint64(u.rows / f.CountRows)
	}
	return u, yes
}

// measure finds the size of one packet.
func (f *format) measure(data []byte) (size, rows int, v verdict) {
	h, rowSize := &f.Header, f.rowSize
	if known := min(len(data), len(h.Magic)); known > 0 && !bytes.Equal(data[:known], h.Magic[:known]) {
		return 0, 0, no
	} else if len(data) < h.Size {
		return 0, 0, tooShort
	}
	if h.Channel.Size > 0 {
		rowSize = f.sample.Size
	}
	rows = max(f.Rows, 1)
	if f.Rows == 0 && h.Size > 0 {
		payload := len(data) - h.Size
		if h.Length.Size > 0 {
			payload = int(min(h.Length.in(data), uint64(2*max(MaxPacket, rowSize))))*h.LengthUnit - h.Overhead
		}
		rows = payload / rowSize
		if payload < 0 || payload%(rowSize*max(f.GroupRows, 1)) != 0 || rows*f.rowSize > MaxPacket && rows > 1 {
			return 0, 0, no
		}
	}
	size = h.Size + rows*rowSize
	if len(data) < size {
		return size, rows, tooShort
	}
	return size, rows, yes
}

func (f *format) hasEveryChannel(data []byte, size int) verdict {
	for channel := range f.channels {
		packet := data[channel*size:]
		if own, _, v := f.measure(packet); v != yes {
			return v
		} else if own != size || f.Header.Channel.in(packet) != f.Header.FirstChannel+uint64(channel) || f.counter.in(packet) != f.counter.in(data) {
			return no
		}
	}
	return yes
}

func (f *format) isEvent(row []byte) bool {
	for word := (Word{Size: 4, BigEndian: f.sample.BigEndian}); word.At < 4*f.Event.Words; word.At += 4 {
		if word.in(row)&f.Event.Mask != f.Event.Pattern&f.Event.Mask {
			return false
		}
	}
	return true
}

// hasIDs goes by the low byte of each sample.
func (f *format) hasIDs(row []byte) bool {
	if len(row) < f.plainSize {
		return false
	} else if f.sample.BigEndian {
		row = row[f.sample.Size-1:]
	}
	for channel := range f.channels {
		if (row[channel*f.sample.Size]^byte(f.FirstID+uint64(channel)))&byte(f.IDMask) != 0 {
			return false
		}
	}
	return true
}

// timeOf returns the time in a header, if there is one that a sample can have.
func (h *Header) timeOf(header []byte) (at int64, valid bool) {
	if h.Time.Size == 0 {
		return 0, false
	}
	whole, part := h.Time.in(header), h.Nanoseconds.in(header)
	if math.Abs(float64(h.Epoch))+float64(whole)*float64(h.TimeUnit)+float64(part) > 9e18 {
		return 0, false
	}
	return h.Epoch + int64(whole)*int64(h.TimeUnit) + int64(part), true
}
