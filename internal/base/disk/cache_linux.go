package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (f osFile) Allocate(offset, size int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, size) // the write reports a full disk
}

func (f osFile) Evict(size int64) {
	_ = unix.Fadvise(int(f.Fd()), 0, size, unix.FADV_DONTNEED) // it is only advice
}

func (f osFile) ReadDirect(into []byte, offset int64) (int, error) {
	return f.direct(f.ReadAt, into, offset)
}

func (f osFile) WriteDirect(data []byte, offset int64) (int, error) {
	return f.direct(f.WriteAt, data, offset)
}

// direct transfers through the page cache after all, if the file system has no direct I/O or wants larger sectors.
func (f osFile) direct(transfer func([]byte, int64) (int, error), data []byte, offset int64) (int, error) {
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return transfer(data, offset)
	}
	size, err := transfer(data, offset)
	if _, resetErr := unix.FcntlInt(f.Fd(), unix.F_SETFL, 0); resetErr != nil {
		return size, resetErr
	} else if errors.Is(err, unix.EINVAL) {
		return transfer(data, offset)
	}
	return size, err
}
