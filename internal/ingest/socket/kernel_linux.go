package socket

import (
	"cmp"
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

func (u *UDP) countDrops() error {
	return u.control(func(descriptor uintptr) error {
		return unix.SetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1)
	})
}

// dropsIn reads the one control message that countDrops asked for. There is none until something is dropped.
func (u *UDP) dropsIn(control []byte) uint32 {
	if len(control) < unix.CmsgLen(4) {
		return u.drops
	}
	return binary.NativeEndian.Uint32(control[unix.CmsgLen(0):])
}

// memoryInfo is all zeros if the kernel does not tell.
func (u *UDP) memoryInfo() (info [unix.SK_MEMINFO_VARS]uint32) {
	size := uint32(unsafe.Sizeof(info))
	_ = u.control(func(descriptor uintptr) error {
		_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, descriptor, unix.SOL_SOCKET, unix.SO_MEMINFO, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		return nil
	})
	return info
}

func (u *UDP) askDrops() uint32 { return cmp.Or(u.memoryInfo()[unix.SK_MEMINFO_DROPS], u.drops) }

func (u *UDP) kernelBuffer() int { return int(u.memoryInfo()[unix.SK_MEMINFO_RCVBUF]) }

// kernelBytes is how much of that buffer is in use.
func (u *UDP) kernelBytes() int { return int(u.memoryInfo()[unix.SK_MEMINFO_RMEM_ALLOC]) }

// setKernelBuffer goes past net.core.rmem_max if the daemon has the right to.
func (u *UDP) setKernelBuffer(size int) error {
	return u.control(func(descriptor uintptr) error {
		if unix.SetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, size) == nil {
			return nil
		}
		return unix.SetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	})
}
