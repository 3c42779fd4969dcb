// Package scratch keeps data in memory while the budget allows, and otherwise in files that have no name.
// Nothing here outlasts the process.
package scratch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/memory"
)

// ErrFailed marks a failure to write, which is mostly a full disk.
var ErrFailed = errors.New("scratch files could not be written")

// Space is where scratch data goes. It is safe for concurrent use. Its zero value has the system's
// temporary folder, and no limit on memory.
type Space struct {
	Folder string
	Budget *memory.Budget

	onDisk atomic.Int64
}

// OnDisk is the bytes of all of the space's files.
func (s *Space) OnDisk() int64 { return s.onDisk.Load() }

// grow refuses to take more than half of the disk's free room, since the spool needs it more.
func (s *Space) grow(file *os.File, bytes int64) error {
	const checkEvery = 4 << 20
	after := s.onDisk.Add(bytes)
	if after/checkEvery == (after-bytes)/checkEvery {
		return nil
	}
	if free, _, err := disk.OS.Space(filepath.Dir(file.Name())); err == nil && free < after {
		return fmt.Errorf("they have taken half of the free room in %s: make room there, or ask for less at once", filepath.Dir(file.Name()))
	}
	return nil
}

// file only grows. It goes when it is closed, or once nothing refers to it.
type file struct {
	*os.File
	space *Space
	// size is apart, so that it can be given back after the file has become garbage.
	size *atomic.Int64
}

func (s *Space) newFile() (*file, error) {
	opened, err := disk.Unnamed(s.Folder)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFailed, err)
	}
	f := &file{opened, s, new(atomic.Int64)}
	runtime.AddCleanup(f, s.giveBack, f.size)
	return f, nil
}

func (s *Space) giveBack(size *atomic.Int64) { s.onDisk.Add(-size.Swap(0)) }

func (f *file) append(data []byte) error {
	at := f.size.Add(int64(len(data))) - int64(len(data))
	err := f.space.grow(f.File, int64(len(data)))
	if err == nil {
		_, err = f.WriteAt(data, at)
	}
	if err != nil {
		f.size.Add(-int64(len(data)))
		f.space.onDisk.Add(-int64(len(data)))
		return fmt.Errorf("%w: %w", ErrFailed, err)
	}
	return nil
}

func (f *file) close() {
	if f != nil {
		f.Close()
		f.space.giveBack(f.size)
	}
}
