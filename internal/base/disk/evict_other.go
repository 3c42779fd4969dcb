//go:build !linux

package disk

func (osFile) Evict(int64) {}
