package socket

import "time"

// Pauses reports whether the kernel has granted a buffer in which datagrams can gather.
func (u *UDP) Pauses() bool {
	p := pauses{kernelBuffer: u.kernelBuffer(), longest: time.Second}
	return p.next(0) > 0
}

func (u *UDP) Empty() bool { return !u.await(0) }
