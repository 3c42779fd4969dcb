package query

import (
	"os"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// spill holds bytes for the time of a read: the latest in memory, and those before them in a file with no name.
type spill struct {
	folder string
	file   *os.File
	inFile int64
	// memory follows the bytes of the file. Writers append to it, and then call trim.
	memory []byte
	// held counts the bytes that the read has wanted to keep in memory beside the spill.
	held int
}

func (s *spill) size() int64 { return s.inFile + int64(len(s.memory)) }

// trim moves the memory to the file if it has grown large.
func (s *spill) trim() (err error) {
	const largest = 4 << 20
	if len(s.memory) < largest {
		return nil
	}
	if s.file == nil {
		if s.file, err = disk.Unnamed(s.folder); err != nil {
			return err
		}
	}
	_, err = s.file.Write(s.memory)
	s.inFile, s.memory = s.size(), s.memory[:0]
	return err
}

// read fills a buffer with bytes that were appended between two calls of trim.
func (s *spill) read(into []byte, at int64) (err error) {
	if at >= s.inFile {
		copy(into, s.memory[at-s.inFile:])
	} else {
		_, err = s.file.ReadAt(into, at)
	}
	return err
}

func (s *spill) close() {
	if s.file != nil {
		s.file.Close()
	}
}
