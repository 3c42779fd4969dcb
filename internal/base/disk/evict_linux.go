package disk

import "golang.org/x/sys/unix"

func (f osFile) Evict(size int64) {
	_ = unix.Fadvise(int(f.Fd()), 0, size, unix.FADV_DONTNEED) // it is only advice
}
