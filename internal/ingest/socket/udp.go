package socket

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const largestDatagram = 64 << 10

// UDP is a socket, with the count of drops that has been reported. It outlives a feed that is reloaded.
// It is kept out of Go's poller, which would wake a thread for each datagram even while the port pauses.
type UDP struct {
	file    *os.File
	raw     syscall.RawConn
	address net.Addr
	drops   uint32
}

// datagram is one that has been received. Its data is valid until its slots are filled again.
type datagram struct {
	data   []byte
	source netip.Addr
	// dropped is how many the kernel had no room for before it.
	dropped int
}

// kernelSize is about the room that it took in the kernel's buffer.
func (d *datagram) kernelSize() int {
	const overhead = 1 << 10
	return len(d.data) + overhead
}

// ListenUDP opens a socket for a Port.
func ListenUDP(ctx context.Context, address string) (*UDP, error) {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	socket := &UDP{address: conn.LocalAddr()}
	if socket.raw, err = conn.(*net.UDPConn).SyscallConn(); err != nil {
		return nil, err
	}
	if err := errors.Join(socket.setKernelBuffer(inboxBytes), socket.countDrops()); err != nil {
		slog.Warn("datagrams may be dropped, and not counted", "address", address, "error", err)
	}
	return socket, socket.control(socket.leavePoller)
}

// leavePoller goes on with a copy of the descriptor. Go polls no file that is set to block.
func (u *UDP) leavePoller(descriptor uintptr) error {
	if err := unix.SetNonblock(int(descriptor), false); err != nil {
		return err
	}
	copied, err := unix.FcntlInt(descriptor, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	u.file = os.NewFile(uintptr(copied), u.address.String())
	u.raw, err = u.file.SyscallConn()
	return err
}

// Addr is where the socket listens.
func (u *UDP) Addr() net.Addr { return u.address }

// Close frees the port.
func (u *UDP) Close() error { return u.file.Close() }

func (u *UDP) control(use func(descriptor uintptr) error) error {
	var useErr error
	err := u.raw.Control(func(descriptor uintptr) { useErr = use(descriptor) })
	return cmp.Or(err, useErr)
}

// await reports whether there is a datagram to read, within some time.
func (u *UDP) await(patience time.Duration) bool {
	ready := 0
	err := u.control(func(descriptor uintptr) (err error) {
		ready, err = unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLIN}}, int(patience.Milliseconds()))
		return err
	})
	return ready > 0 || errors.Is(err, unix.EINTR) // an interrupted wait was no silence
}

// newDrops takes the kernel's running count, which wraps, and which an older datagram can have less of.
func (u *UDP) newDrops(count uint32) int {
	added := int32(count - u.drops)
	if added <= 0 {
		return 0
	}
	u.drops = count
	return int(added)
}
