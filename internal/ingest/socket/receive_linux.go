package socket

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// slotCount is how many datagrams one call of the kernel takes.
const slotCount = 8

// slots is the memory that recvmmsg fills.
type slots struct {
	// messages is the kernel's struct mmsghdr.
	messages [slotCount]struct {
		header unix.Msghdr
		size   uint32
	}
	vectors  [slotCount]unix.Iovec
	sources  [slotCount]unix.RawSockaddrInet6
	controls [slotCount][64]byte
	received [slotCount]datagram
	data     [slotCount][largestDatagram]byte
}

// receive returns the datagrams that wait, up to slotCount. With none, it gives EAGAIN.
func (u *UDP) receive(s *slots) (received []datagram, err error) {
	for i := range s.messages {
		s.vectors[i] = unix.Iovec{Base: &s.data[i][0], Len: largestDatagram}
		s.messages[i].header = unix.Msghdr{
			Name: (*byte)(unsafe.Pointer(&s.sources[i])), Namelen: unix.SizeofSockaddrInet6, Iov: &s.vectors[i], Iovlen: 1, Control: &s.controls[i][0],
		}
		s.messages[i].header.SetControllen(len(s.controls[i]))
	}
	err = u.control(func(descriptor uintptr) error {
		// This never blocks, and a call that Go's scheduler knows of would wake its monitoring thread each time.
		count, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, descriptor, uintptr(unsafe.Pointer(&s.messages)), slotCount, unix.MSG_DONTWAIT, 0, 0)
		if errno != 0 {
			return errno
		}
		received = s.received[:count]
		return nil
	})
	for i := range received {
		message := &s.messages[i]
		received[i] = datagram{s.data[i][:message.size], addressIn(&s.sources[i]), u.newDrops(u.dropsIn(s.controls[i][:message.header.Controllen]))}
	}
	return received, err
}

// addressIn reads an address of either family, from room for the larger.
func addressIn(source *unix.RawSockaddrInet6) netip.Addr {
	if source.Family == unix.AF_INET {
		return netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(source)).Addr)
	}
	return netip.AddrFrom16(source.Addr)
}
