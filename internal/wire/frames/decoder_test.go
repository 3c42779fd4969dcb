package frames

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// tally takes rows of two int32, and numbers them.
type tally struct {
	rows          map[int][2]int32
	next, skipped int
}

func (t *tally) Rows(rows []byte, stride int) {
	for row := range slices.Chunk(rows, stride) {
		t.rows[t.next] = [2]int32(block.View[int32](row))
		t.next++
	}
}

func (t *tally) Gap(rows float64)    { t.next += int(min(rows, 1<<20)) }
func (t *tally) Earlier() Count      { return Count{} }
func (t *tally) Resume()             {}
func (t *tally) Restart(float64)     { t.next += 1 << 20 }
func (t *tally) Time(int64)          {}
func (t *tally) Skipped(data []byte) { t.skipped += len(data) }

func decode(layout *Layout, stream []byte, readSize int) (found *tally, left int) {
	found = &tally{rows: map[int][2]int32{}}
	decoder := NewDecoder(layout, Sample{Type: topology.Int32}, 2, found)
	var buffer []byte
	for read := range slices.Chunk(stream, readSize) {
		buffer = append(buffer, read...)
		buffer = buffer[decoder.Decode(buffer, false):]
	}
	return found, len(buffer) - decoder.Salvage(buffer)
}

var layouts = []Layout{
	{Header: Header{Size: 6, Magic: []byte{0xca, 0xfe}}, Rows: 1, Counter: Word{At: 2, Size: 4}, CountRows: 1},
	{Header: Header{Size: 4}, Rows: 1, Counter: Word{Size: 4}, CountRows: 1},
	{Scratchpad: 4, Counter: Word{Size: 4}, CountRows: 1},
	{Scratchpad: 4, Counter: Word{Size: 4}, CountRows: 1, IDMask: 0xff, FirstID: 7, Event: Event{0xaa55f150, 0xfffffff0, 2}},
	{Header: Header{Size: 3, Length: Word{Size: 1}, LengthUnit: 4, Channel: Word{At: 1, Size: 1}, Lost: Word{At: 2, Size: 1}}},
	{Header: Header{Size: 9, Length: Word{Size: 1}, LengthUnit: 1, Overhead: 9, Time: Word{1, 8, true}, TimeUnit: 1000}, Planar: true, GroupRows: 2},
	{Header: Header{Size: 1, Length: Word{Size: 1}, LengthUnit: 8}, Planar: true},
}

// A ramp is the hard case, since it looks like a counter.
func TestEverySlipCostsAFewRowsAndSpoilsNone(t *testing.T) {
	const rows, firstCount = 40, 1<<32 - 15
	noise := rand.New(rand.NewPCG(1, 2))
	for number, layout := range layouts[:4] {
		var stream []byte
		var sent [rows][2]int32
		for row := range sent {
			sent[row] = [2]int32{int32(1000 + row), noise.Int32()}
			if layout.IDMask != 0 {
				sent[row] = [2]int32{sent[row][0]<<8 | 7, sent[row][1]<<8 | 8}
			}
			counter := binary.LittleEndian.AppendUint32(slices.Clone(layout.Header.Magic), uint32(firstCount+row))
			if layout.Header.Size > 0 {
				stream = slices.Concat(stream, counter, block.Bytes(sent[row][:]))
			} else {
				stream = slices.Concat(stream, block.Bytes(sent[row][:]), counter)
			}
		}
		size := len(stream) / rows
		for at := 18 * size; at < 19*size; at++ {
			for change := 1 - size; change < size; change++ {
				damaged := slices.Concat(stream[:at], slices.Repeat([]byte{0x55}, max(change, 0)), stream[at-min(change, 0):])
				found, left := decode(&layout, damaged, 1+at%17)
				if left > 0 || found.next != rows || len(found.rows) < rows-4 || len(found.rows)*size+found.skipped != len(damaged) {
					t.Fatalf("layout %d, %+d bytes at %d: %d rows up to %d, and %d bytes left", number, change, at%size, len(found.rows), found.next, left)
				}
				for row, values := range found.rows {
					if values != sent[row] {
						t.Fatalf("layout %d, %+d bytes at %d: row %d is %v, not %v", number, change, at%size, row, values, sent[row])
					}
				}
			}
		}
	}
}

func FuzzDecoder(f *testing.F) {
	for number := range layouts {
		f.Add([]byte("\xca\xfe\x01\x00\x00\x00abcdefgh\x01\x00\x00abcd\x01\x01\x00efgh\x07...\x08...\x00\x00\x00\x00\x00"), uint8(number), uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream []byte, number, readSize uint8) {
		layout := &layouts[int(number)%len(layouts)]
		found, left := decode(layout, stream, 1+int(readSize))
		if 8*len(found.rows)+found.skipped+left > len(stream) {
			t.Fatalf("%d bytes gave %d rows, %d skipped and %d left", len(stream), len(found.rows), found.skipped, left)
		}
		whole := &tally{rows: map[int][2]int32{}}
		if rows, err := NewDecoder(layout, Sample{Type: topology.Int32}, 2, whole).Datagram(stream); rows != len(whole.rows) || err != nil && rows > 0 {
			t.Fatalf("a datagram of %d rows gave %d: %v", rows, len(whole.rows), err)
		}
	})
}
