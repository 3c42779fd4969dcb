//go:build !linux

package disk

func (osFile) Allocate(int64, int64) {}

func (osFile) Evict(int64) {}

func (f osFile) ReadDirect(into []byte, offset int64) (int, error) { return f.ReadAt(into, offset) }

func (f osFile) WriteDirect(data []byte, offset int64) (int, error) { return f.WriteAt(data, offset) }
