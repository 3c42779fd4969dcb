package disk

import "unsafe"

// Sector is the unit of direct I/O. Its offsets, its lengths and the addresses of its buffers are multiples of this.
const Sector = 4096

// NewSectors returns an empty buffer for direct I/O, with room for that many bytes.
func NewSectors(size int) []byte {
	buffer := make([]byte, size+Sector)
	start := int(-uintptr(unsafe.Pointer(&buffer[0])) % Sector)
	return buffer[start : start : start+size]
}

const (
	cachedBuffer, directBuffer = 256 << 10, 2 << 20
	// StreamMemory is the most that a Stream holds.
	StreamMemory = directBuffer
	// cachedStart is how much of a file goes through the page cache, so that one of ordinary size is quick to read back.
	cachedStart = 16 * cachedBuffer
)

// Stream writes a new file from start to end. The bulk of a long one goes past the page cache. Filling that would
// take a quarter of tiering's CPU time, push out what other programs need, and end in a sync that holds up the spool's.
type Stream struct {
	File File

	buffer  []byte
	written int64
	failure error
}

// Write implements io.Writer. After an error, every later call fails too.
func (s *Stream) Write(data []byte) (taken int, err error) {
	if s.buffer == nil {
		s.buffer = make([]byte, 0, cachedBuffer)
	}
	for s.failure == nil && taken < len(data) {
		copied := copy(s.buffer[len(s.buffer):cap(s.buffer)], data[taken:])
		s.buffer, taken = s.buffer[:len(s.buffer)+copied], taken+copied
		switch {
		case len(s.buffer) < cap(s.buffer):
		case s.written >= cachedStart:
			s.empty(s.File.WriteDirect)
		default:
			if s.empty(s.File.WriteAt); s.written == cachedStart {
				s.buffer = NewSectors(directBuffer)
			}
		}
	}
	return taken, s.failure
}

// Finish writes what is left, and makes the file durable.
func (s *Stream) Finish() error {
	if s.failure == nil {
		s.empty(s.File.WriteAt)
	}
	if s.failure == nil {
		s.failure = s.File.Sync()
	}
	return s.failure
}

func (s *Stream) empty(write func([]byte, int64) (int, error)) {
	_, s.failure = write(s.buffer, s.written)
	s.buffer, s.written = s.buffer[:0], s.written+int64(len(s.buffer))
}
