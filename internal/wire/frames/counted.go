package frames

import (
	"bytes"
	"encoding/binary"
)

// The general path costs too much to run for each row or short packet. These are the fast paths for a stream whose counter is known and in step.

// takeCountedRows takes rows for as long as the next one has the expected count.
func (d *Decoder) takeCountedRows(data []byte) (taken int) {
	if d.Header.Size > 0 || d.CountRows != 1 || d.counter.Size != 4 || d.counter.BigEndian {
		return 0
	}
	size, at, next := d.rowSize, d.counter.At, uint32(d.next)
	fits := func(row []byte, count uint32) bool {
		return len(row) >= size && binary.LittleEndian.Uint32(row[at:]) == count && (d.IDMask == 0 || d.hasIDs(row)) && (d.Event.Words == 0 || !d.isEvent(row))
	}
	if !fits(data, next) {
		return 0
	}
	onlyCounts := d.IDMask == 0 && d.Event.Words == 0 // and then the loop is spared a call
	for ; len(data) >= taken+2*size; taken, next = taken+size, next+1 {
		if following := data[taken+size:]; binary.LittleEndian.Uint32(following[at:]) != next+1 || !onlyCounts && !fits(following, next+1) {
			break
		}
	}
	d.gather(data[:taken], taken/size)
	d.next = uint64(next)
	return taken
}

// takeCountedPackets does the same for packets of one size, whose header tells nothing but their count.
func (d *Decoder) takeCountedPackets(data []byte) (taken int) {
	h := &d.Header
	if h.Size == 0 || d.Rows == 0 || d.counter.Size == 0 || h.Time.Size+h.Lost.Size+h.Channel.Size+d.Event.Words > 0 || d.IDMask != 0 {
		return 0
	}
	size := h.Size + d.Rows*d.rowSize
	fits := func(packet []byte, count uint64) bool {
		return len(packet) >= size && d.counter.in(packet) == count && bytes.HasPrefix(packet, h.Magic)
	}
	if !fits(data, d.next) {
		return 0
	}
	for {
		following := (d.next + d.step) & d.counter.largest()
		if !fits(data[taken+size:], following) {
			return taken
		}
		if d.gather(data[taken+h.Size:taken+size], d.Rows); len(d.gathered) >= gatheredBytes {
			d.flush()
		}
		taken, d.next = taken+size, following
	}
}
