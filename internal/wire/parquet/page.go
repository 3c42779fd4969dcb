package parquet

import (
	"bytes"
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/topology"
)

// pageHeader is that of a version-1 data page, or of a dictionary page.
type pageHeader struct {
	dictionary       bool
	size, storedSize int
	// checksum is left out if it is 0.
	checksum uint32
	values   int
	encoding format.Encoding
	// Only a record's page has its extremes here. A cold file has them in its page index.
	least, greatest []byte
}

func (h *pageHeader) appendTo(dst []byte) []byte {
	kind, step := format.DataPage, 2
	if h.dictionary {
		kind, step = format.DictionaryPage, 4
	}
	w := thriftWriter(dst).i32(1, int(kind)).i32(1, h.size).i32(1, h.storedSize)
	if h.checksum != 0 {
		w, step = w.i32(1, int(int32(h.checksum))), step-1
	}
	w = w.begin(step).i32(1, h.values).i32(1, int(h.encoding))
	if !h.dictionary {
		w = w.i32(1, int(format.RLE)).i32(1, int(format.RLE))
	}
	if h.least != nil {
		w = w.begin(1).text(5, string(h.greatest)).text(1, string(h.least)).end()
	}
	return w.end().end()
}

// cutPage splits a data page off the start of some bytes. It panics if there is none.
func cutPage(data []byte) (h pageHeader, body, rest []byte) {
	r := thriftReader{data: data[:len(data):len(data)]}
	for id := r.next(0); id != 0; id = r.next(id) {
		switch id {
		case 2:
			h.size = r.integer()
		case 3:
			h.storedSize = r.integer()
		case 4:
			h.checksum = uint32(r.integer())
		case 5:
			h.readDataHeader(&r)
		default:
			r.skip()
		}
	}
	return h, r.take(h.storedSize), r.data
}

func (h *pageHeader) readDataHeader(r *thriftReader) {
	for id := r.next(0); id != 0; id = r.next(id) {
		switch id {
		case 1:
			h.values = r.integer()
		case 2:
			h.encoding = format.Encoding(r.integer())
		case 5:
			h.readStatistics(r)
		default:
			r.skip()
		}
	}
}

func (h *pageHeader) readStatistics(r *thriftReader) {
	for id := r.next(0); id != 0; id = r.next(id) {
		switch id {
		case 5:
			h.greatest = r.binary()
		case 6:
			h.least = r.binary()
		default:
			r.skip()
		}
	}
}

// appendAllPresent appends the definition levels of so many rows, none of which is null.
func appendAllPresent(page []byte, rows int) []byte {
	return appendSized(page, appendRun(make([]byte, 0, 16), rows, 1, 1))
}

// cutAllPresent returns what follows the levels of a page, and reports whether those say that no row is null.
func cutAllPresent(page []byte, rows int) (values []byte, allPresent bool) {
	return bytes.CutPrefix(page, appendAllPresent(make([]byte, 0, 16), rows))
}

// asStatistic returns a count of a packable type as statistics hold it.
func asStatistic(count int64) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(count)) }

func fromStatistic(statistic []byte, t topology.Type) int64 {
	count := binary.LittleEndian.Uint32(statistic)
	if t.Signed() {
		return int64(int32(count))
	}
	return int64(count)
}
