//go:build !linux

package socket

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (u *UDP) countDrops() error { return errors.New("only Linux tells of drops") }
func (u *UDP) askDrops() uint32  { return 0 }
func (u *UDP) kernelBuffer() int { return 0 }
func (u *UDP) kernelBytes() int  { return 0 }

func (u *UDP) setKernelBuffer(size int) error {
	return u.control(func(descriptor uintptr) error {
		return unix.SetsockoptInt(int(descriptor), unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	})
}
