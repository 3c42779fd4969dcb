//go:build !linux

package socket

import (
	"errors"
)

func (u *UDP) countDrops() error { return errors.New("only Linux tells of drops") }
func (u *UDP) askDrops() uint32  { return 0 }
func (u *UDP) kernelBuffer() int { return 0 }
