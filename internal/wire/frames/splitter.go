package frames

import (
	"slices"

	"github.com/ingestd/ingestd/internal/base/memory"
)

const (
	// Numbers are split as they come, while they are in the processor's cache. That pays from so many rows on.
	worthSplitting = 64
	// largestRead bounds the bytes that are not split yet. Shorter reads cost more in calls than they save in the cache.
	largestRead = 2 << 20
)

// Splitter gathers rows, and gives them back as a column for each channel. It reuses its memory from one filling to the next.
type Splitter struct {
	Sample   Sample
	Channels int
	// Elements is the count of numbers in one sample of a channel, if that is an array.
	Elements int
	portable bool // lets a test hold the paths against each other

	// Of the capacity's rows, splitRows are in planar, whose columns start columnStride apart.
	capacity, splitRows, columnStride int
	planar                            []byte
	// unsplit has the rows after those. Its last may be a part of one.
	unsplit []byte
	columns [][]byte
}

// RowSize is the bytes of one row.
func (s *Splitter) RowSize() int { return s.Channels * max(s.Elements, 1) * s.Sample.Type.Size() }

// holdsNumbers is false for arrays and single bytes, which are split only when they are taken.
func (s *Splitter) holdsNumbers() bool { return s.Elements <= 1 && s.Sample.Type.Size() > 1 }

// Reset empties the splitter, and gives it room for so many rows.
func (s *Splitter) Reset(capacity int) {
	const cacheLine = 64
	s.splitRows, s.unsplit = 0, s.unsplit[:0]
	if capacity == s.capacity {
		return
	}
	s.capacity, s.planar, s.columns = capacity, nil, nil
	if s.holdsNumbers() {
		// Columns a power of two apart would all compete for the same few cache lines.
		s.columnStride = (capacity*s.Sample.Type.Size()+cacheLine-1)/cacheLine*cacheLine | cacheLine
		s.planar = make([]byte, s.columnStride*s.Channels)
		capacity = min(capacity, max(largestRead/s.RowSize(), 2*worthSplitting))
	}
	s.unsplit = memory.Grow(nil, capacity*s.RowSize())[: 0 : capacity*s.RowSize()]
}

// Rows counts the whole rows that have come.
func (s *Splitter) Rows() int { return s.splitRows + len(s.unsplit)/s.RowSize() }

// Full reports whether there is no room for more.
func (s *Splitter) Full() bool { return s.Rows() == s.capacity }

// Buffer returns where the next bytes go. It is empty only if the splitter is full.
func (s *Splitter) Buffer() []byte {
	return s.unsplit[len(s.unsplit):min(cap(s.unsplit), (s.capacity-s.splitRows)*s.RowSize())]
}

// Received says that n bytes came into the buffer.
func (s *Splitter) Received(n int) {
	s.unsplit = s.unsplit[:len(s.unsplit)+n]
	if s.holdsNumbers() && len(s.unsplit) >= worthSplitting*s.RowSize() {
		s.splitWaiting()
	}
}

// Add takes as many as it can of some whole rows that start a stride apart, and returns the others. It must not follow a part of a row.
func (s *Splitter) Add(rows []byte, stride int) (rest []byte) {
	size := s.RowSize()
	from := table{rows: min(len(rows)/stride, s.capacity-s.Rows()), stride: stride}
	from.data = rows[:from.rows*stride]
	if s.holdsNumbers() && from.rows >= worthSplitting {
		s.splitWaiting()
		if s.transpose(from) {
			return rows[len(from.data):]
		}
	}
	count := min(from.rows, len(s.Buffer())/size)
	copyRows(s.Buffer(), rows[:count*stride], size, stride)
	s.Received(count * size)
	return rows[count*stride:]
}

// copyRows leaves out what follows each row's samples. A row is too short for a call of copy to pay,
// so it is moved in pieces of a fixed size, the last of which the next row overwrites.
func copyRows(into, rows []byte, size, stride int) {
	const piece = 64
	if size == stride {
		copy(into, rows)
		return
	}
	for ; len(rows) >= stride+piece && len(into) >= size+piece; into, rows = into[size:], rows[stride:] {
		for at := 0; at < size; at += piece {
			moved := [piece]byte(rows[at:])
			*(*[piece]byte)(into[at:]) = moved
		}
	}
	for ; len(rows) > 0; into, rows = into[size:], rows[stride:] {
		copy(into, rows[:size])
	}
}

func (s *Splitter) splitWaiting() {
	size := s.RowSize()
	if count := len(s.unsplit) / size; count > 0 {
		s.transpose(table{s.unsplit[:count*size], count, size})
		s.dropWholeRows()
	}
}

func (s *Splitter) dropWholeRows() { s.unsplit = s.unsplit[:copy(s.unsplit, s.Fragment())] }

// transpose appends rows to the columns. It reports false for rows with bytes between them that the vector code cannot take.
func (s *Splitter) transpose(from table) bool {
	if s.portable || !s.transposeByVectors(from) {
		if from.stride != s.RowSize() {
			return false
		}
		s.transposePortably(from)
	}
	s.splitRows += from.rows
	return true
}

// Fragment returns the part of a row that came last.
func (s *Splitter) Fragment() []byte { return s.unsplit[len(s.unsplit)-len(s.unsplit)%s.RowSize():] }

// Take lends out the little-endian values of each channel, of at least one row. After that, only the fragment is left.
func (s *Splitter) Take(use func(columns [][]byte)) {
	if s.holdsNumbers() {
		s.splitWaiting()
		s.columns = s.columns[:0]
		for column := range slices.Chunk(s.planar, s.columnStride) {
			s.columns = append(s.columns, column[:s.splitRows*s.Sample.Type.Size()])
		}
	} else {
		s.splitArrays(s.unsplit[:s.Rows()*s.RowSize()])
	}
	for i := 0; s.Sample.BigEndian && i < len(s.columns); i++ {
		swapBytes(s.columns[i], s.Sample.Type.Size())
	}
	use(s.columns)
	s.splitRows = 0
	s.dropWholeRows()
}

// splitArrays copies only if it has to, since a row may take much of the memory.
func (s *Splitter) splitArrays(rows []byte) {
	rowSize, columnSize := s.RowSize(), len(rows)/s.Channels
	if cell := rowSize / s.Channels; s.Channels > 1 && len(rows) > rowSize {
		s.planar = slices.Grow(s.planar[:0], len(rows))[:len(rows)]
		for at := 0; at < len(rows); at += cell {
			copy(s.planar[at%rowSize/cell*columnSize+at/rowSize*cell:], rows[at:at+cell])
		}
		rows = s.planar
	}
	s.columns = slices.AppendSeq(s.columns[:0], slices.Chunk(rows, columnSize))
}
