//go:build !linux

package socket

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// slotCount is how many datagrams one call of the kernel takes.
const slotCount = 1

type slots [largestDatagram]byte

// receive returns the datagram that waits. With none, it gives EAGAIN.
func (u *UDP) receive(into *slots) (received []datagram, err error) {
	err = u.control(func(descriptor uintptr) error {
		size, from, err := unix.Recvfrom(int(descriptor), into[:], unix.MSG_DONTWAIT)
		switch from := from.(type) {
		case *unix.SockaddrInet4:
			received = []datagram{{data: into[:size], source: netip.AddrFrom4(from.Addr)}}
		case *unix.SockaddrInet6:
			received = []datagram{{data: into[:size], source: netip.AddrFrom16(from.Addr)}}
		}
		return err
	})
	return received, err
}
