package api

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/scratch"
)

// A body starts in a buffer of the first size, which then grows by the factor. Decompressing it takes the last.
const firstBodyBuffer, bodyGrowth, inflating = 32 << 10, 4, 96 << 10

// spareBodies has buffers by the power of two that is their size. They are quicker to use again than new memory is.
var spareBodies [bits.UintSize]sync.Pool

// body is a request's body, which is received whole before any of it is used, so that one cut short stores nothing.
// Until then it takes only memory that is to spare, and so a slow sender delays nobody.
type body struct {
	data []byte
	hold *memory.Hold
	// parked has the start of a body for which there was no memory.
	parked *scratch.Buffer
}

// bodyLimit is the most bytes that a body may have, and what to call that.
type bodyLimit struct {
	bytes int
	name  string
}

// limitOn returns a limit, or a lower one if the memory has no room for that.
func (s *Server) limitOn(bytes int, name string) bodyLimit {
	if room := s.Intake.Memory.LargestTurn(memory.Posts) / 2; room < int64(bytes) {
		return bodyLimit{int(room), "what limits.memory has room for: send it in parts"}
	}
	return bodyLimit{bytes, name}
}

// receive returns a body that the caller must release, also after an error.
func (s *Server) receive(r *http.Request, within bodyLimit) (*body, error) {
	b := &body{hold: s.Intake.Memory.Lasting(memory.Posts), parked: s.Intake.Scratch.NewBuffer(memory.Posts)}
	limit, limitName := within.bytes, within.name
	tooLarge := func() error {
		return failf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes, which is %s", limit, limitName)
	}
	if r.ContentLength > int64(limit) {
		return b, tooLarge()
	}
	source, expected, err := b.open(r)
	if err != nil {
		return b, err
	}
	for err == nil && b.size() <= limit {
		if len(b.data) == cap(b.data) {
			if err := b.makeRoom(expected); err != nil {
				return b, err
			}
		}
		var n int
		n, err = source.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
	}
	switch {
	case b.size() > limit:
		return b, tooLarge()
	case errors.Is(err, io.EOF):
		return b, nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return b, failf(http.StatusRequestTimeout, "nothing was stored, because the body stopped coming for %s", s.StallTime)
	}
	return b, failf(http.StatusBadRequest, "the body could not be read, and nothing was stored: %w", err)
}

// open returns the bytes of a body, and how many they will be, or -1.
func (b *body) open(r *http.Request) (source io.Reader, expected int, err error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, int(r.ContentLength), nil
	case "gzip":
		if !b.hold.Claim(inflating) {
			return nil, 0, memory.ErrBusy
		} else if source, err = gzip.NewReader(r.Body); err != nil {
			return nil, 0, failf(http.StatusBadRequest, "the body is not gzip, although its Content-Encoding says so: %w", err)
		}
		return source, -1, nil
	default:
		return nil, 0, failf(http.StatusUnsupportedMediaType, "the Content-Encoding %.64q is not supported: send gzip, or none", encoding)
	}
}

func (b *body) size() int { return int(b.parked.Size()) + len(b.data) }

// makeRoom grows a full buffer, or else empties it into the parked bytes.
func (b *body) makeRoom(expected int) error {
	size := max(cap(b.data)*bodyGrowth, firstBodyBuffer)
	if expected > len(b.data) {
		// The steps are counted back from the whole, so that the last and costliest copy is of a quarter of it.
		step := 1 << bits.Len(uint(expected-1))
		for b.data != nil && step > size {
			step /= bodyGrowth
		}
		size = min(size, step)
	}
	grown := b.hold.Size() + int64(size-cap(b.data))
	switch {
	case b.data == nil && !b.hold.Claim(grown):
		return memory.ErrBusy
	case b.data == nil, b.parked.Size() == 0 && b.hold.Borrow(grown):
		b.moveTo(size)
		return nil
	}
	_, err := b.parked.Write(b.data)
	if b.data = b.data[:0]; cap(b.data) > firstBodyBuffer {
		b.hold.Resize(b.hold.Size() - int64(cap(b.data)-firstBodyBuffer))
		b.moveTo(firstBodyBuffer)
	}
	return err
}

// moveTo takes a buffer whose size is a power of two, or none for 0.
func (b *body) moveTo(size int) {
	old := b.data
	if spare, found := spareBodies[bits.Len(uint(size))].Get().(*[]byte); found {
		b.data = append(*spare, old...)
	} else if b.data = nil; size > 0 {
		b.data = append(make([]byte, 0, size), old...)
	}
	if old != nil {
		spareBodies[bits.Len(uint(cap(old)))].Put(new(old[:0]))
	}
}

// roomNeeded is the memory that a turn must have for bytes to be called.
func (b *body) roomNeeded() int64 {
	if b.parked.Size() == 0 {
		return 0
	}
	return int64(b.size())
}

// bytes returns the whole body, which lasts until it is released.
func (b *body) bytes() ([]byte, error) {
	if b.parked.Size() == 0 {
		return b.data, nil
	}
	memory.Expect(b.size())
	whole := make([]byte, b.parked.Size(), b.size())
	_, err := b.parked.ReadAt(whole, 0)
	return append(whole, b.data...), err
}

func (b *body) release() {
	b.moveTo(0)
	b.parked.Close()
	b.hold.Release()
}

// readRecordBody returns a body that becomes one record. Its memory is held until the request ends.
// That takes no turn, so that a command never waits behind samples.
func (s *Server) readRecordBody(r *http.Request, limit int, limitName string) ([]byte, error) {
	const copies = 8 // as it is decoded, checked and encoded again
	received, err := s.receive(r, s.limitOn(limit, limitName))
	defer received.release()
	if err != nil {
		return nil, err
	}
	hold := s.Intake.Memory.Lasting(memory.Posts)
	if keepUntilEnd(r, hold); !hold.Claim(int64(copies * received.size())) {
		return nil, memory.ErrBusy
	}
	data, err := received.bytes()
	return bytes.Clone(data), err
}
