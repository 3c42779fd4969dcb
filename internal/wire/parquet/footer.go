package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/ingestd/ingestd/internal/base/memory"
)

// A file ends with its footer's length and the magic.
const trailerSize = 8

// findFooter returns where a file's footer starts.
func findFooter(source io.ReaderAt, size int64) (start int64, err error) {
	trailer := make([]byte, trailerSize)
	if _, err := source.ReadAt(trailer, size-trailerSize); err != nil {
		return 0, err
	}
	if start = size - trailerSize - int64(binary.LittleEndian.Uint32(trailer)); start < 0 || !bytes.HasSuffix(trailer, []byte(magic)) {
		return 0, errors.New("it does not end as a Parquet file does")
	}
	return start, nil
}

// readFooter reads a file's footer into a buffer, and says where it starts.
func readFooter(buffer []byte, source io.ReaderAt, size int64) (footer []byte, start int64, err error) {
	if start, err = findFooter(source, size); err != nil {
		return nil, 0, err
	}
	length := int(size - trailerSize - start)
	footer = memory.Grow(buffer[:0], length)[:length]
	_, err = source.ReadAt(footer, start)
	return footer, start, err
}

// withFooter returns a view of a file that has another footer from some offset on.
func withFooter(source io.ReaderAt, start int64, footer []byte) (view io.ReaderAt, viewSize int64) {
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
	return &newFooter{source, start, bytes.NewReader(footer)}, start + int64(len(footer))
}

// newFooter is a file whose bytes from some offset on have been replaced.
type newFooter struct {
	pages  io.ReaderAt
	start  int64
	footer *bytes.Reader
}

// ReadAt is never asked for pages and footer at once.
func (f *newFooter) ReadAt(into []byte, at int64) (int, error) {
	if at < f.start {
		return f.pages.ReadAt(into, at)
	}
	return f.footer.ReadAt(into, at-f.start)
}

// Place is where some bytes lie in a file.
type Place struct {
	Offset int64 `json:"offset"`
	Size   int   `json:"size"`
}

// OpenWithout is Open for a file in which one value of the metadata can take megabytes, and is seldom needed. The reader
// lacks that value, and so does not copy it. Inspect is shown it once, and must not keep it.
func OpenWithout(source io.ReaderAt, size int64, key string, inspect func(r *Reader, value []byte)) (r *Reader, left Place, err error) {
	buffers := spareMemory.Get().(*readMemory)
	defer spareMemory.Put(buffers)
	footer, start, err := readFooter(buffers.stored, source, size)
	if err != nil {
		return nil, left, err
	}
	buffers.stored = footer
	before, value, after := cutMetadata(footer, key)
	if r, err = Open(withFooter(source, start, slices.Concat(before, after))); err == nil {
		inspect(r, value)
	}
	return r, Place{start + int64(len(footer)-len(after)-len(value)), len(value)}, err
}

// OpenAround is OpenWithout for a value whose place is known, and does not read it at all.
func OpenAround(source io.ReaderAt, size int64, left Place) (*Reader, error) {
	start, err := findFooter(source, size)
	if err != nil {
		return nil, err
	}
	lengthAt, end := left.Offset-int64(len(binary.AppendUvarint(nil, uint64(left.Size)))), left.Offset+int64(left.Size)
	if lengthAt < start || end > size-trailerSize {
		return nil, errors.New("its footer lies elsewhere than before")
	}
	before, after := make([]byte, lengthAt-start), make([]byte, size-trailerSize-end)
	_, beforeErr := source.ReadAt(before, start)
	if _, err := source.ReadAt(after, end); err != nil || beforeErr != nil {
		return nil, errors.Join(beforeErr, err)
	}
	return Open(withFooter(source, start, append(thriftWriter(before).textItem(""), after...)))
}

// cutMetadata splits a footer around one value of its metadata, such that the two ends make a footer in which that is empty.
// If it finds none, the first end is the whole footer, and parquet-go gets to say what is wrong with that.
func cutMetadata(footer []byte, key string) (before, value, after []byte) {
	const metadataField, keyField, valueField = 5, 1, 2
	defer func() {
		if recover() != nil {
			before, value, after = footer, nil, nil
		}
	}()
	r := thriftReader{data: footer[:len(footer):len(footer)]}
	id := r.next(0)
	for ; id != 0 && id != metadataField; id = r.next(id) {
		r.skip()
	}
	if id == 0 {
		return footer, nil, nil
	}
	for entries, _ := r.list(); entries > 0; entries-- {
		wanted := false
		for id := r.next(0); id != 0; id = r.next(id) {
			switch {
			case id == keyField:
				wanted = string(r.binary()) == key
			case id == valueField && wanted:
				before = thriftWriter(slices.Clip(footer[:len(footer)-len(r.data)])).textItem("")
				value = r.binary()
				return before, value, r.data
			default:
				r.skip()
			}
		}
	}
	return footer, nil, nil
}
