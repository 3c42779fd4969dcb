package frames

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

const (
	// With no magic and no ids, this many counts in a row show that a counter has been found.
	countsToTrust = 4
	// A slip, which is bytes lost from or added to a stream, spoils only a few units. A network also reorders only a few.
	slipReach, lateReach = 8, 64
	// A longer run of late datagrams is taken for a gap of nearly a whole turn of the counter.
	mostLate      = 8
	gatheredBytes = 64 << 10
)

// Sink takes what a Decoder finds, in the order of the stream.
type Sink interface {
	// Rows takes interleaved rows that start a stride apart, and must not keep them. Any scratchpad lies between them.
	Rows(rows []byte, stride int)
	// Gap says that so many rows are missing, by a counter that may also have jumped for another reason.
	Gap(rows float64)
	// Restart says that the device counts from its beginning again, and that so many of its first rows are missing.
	Restart(missing float64)
	// Earlier returns where the counter stood on the connection before this one.
	Earlier() Count
	// Resume says that the counter goes on after a silence, from where it stood.
	Resume()
	// Time gives the next row's time.
	Time(at int64)
	// Skipped takes bytes that are no part of any unit.
	Skipped(data []byte)
}

// Count is where a stream's counter stands. The zero value is before its first unit.
type Count struct {
	known      bool
	next, step uint64
	// base is 1 for a device that counts from there.
	base uint64
}

// Decoder turns a stream of some layout into plain rows.
//
// A byte that is lost shifts all that follows, and shows only at the next magic, id or count.
// So a unit is taken once the next one is found in its place.
type Decoder struct {
	format
	Count
	sink            Sink
	paused, slipped bool
	gathered        []byte
	// dropped is about the rows that are known to be missing before the next unit.
	dropped float64
	lateRun int
}

// NewDecoder returns a decoder for a valid layout.
func NewDecoder(layout *Layout, sample Sample, channels int, sink Sink) *Decoder {
	return &Decoder{format: newFormat(layout, sample, channels), sink: sink}
}

// Pause says that the stream fell silent, after which a device may count anew.
func (d *Decoder) Pause() { d.paused = true }

// Dropped says that about so many rows are missing, which may be more than the counter can show.
func (d *Decoder) Dropped(rows float64) { d.dropped += rows }

// Salvage is Decode for the end of a burst. If a spoiled length waits for bytes that will not come, it finds the units behind that.
func (d *Decoder) Salvage(data []byte) (done int) {
	done = d.Decode(data, true)
	for at := done + 1; at < len(data) && d.Header.Length.Size > 0 && len(d.Header.Magic) > 0; at++ {
		if _, v := d.confirm(data[at:], true); v == yes {
			d.skip(data[done:at])
			done = at + d.Decode(data[at:], true)
			at = done
		}
	}
	return done
}

// Decode takes the units at the start of data, and returns how many bytes it is done with.
// Idle says that no more are on their way to confirm the last.
func (d *Decoder) Decode(data []byte, idle bool) (done int) {
	at := 0
	for at < len(data) {
		if done == at && d.known && !d.slipped && !d.paused {
			at += d.takeCountedRows(data[at:])
			at += d.takeCountedPackets(data[at:])
			done = at
		}
		u, v := d.confirm(data[at:], idle)
		if v == tooShort {
			break
		} else if v == no {
			at, d.slipped = at+1, true
			continue
		}
		// What was found by its counter alone may have bytes from before the slip.
		if doubtful := d.slipped && !d.marked() && !u.event; !doubtful {
			d.skip(data[done:at])
			d.take(data[at:], &u)
			done = at + u.size
		}
		at, d.slipped = at+u.size, false
	}
	d.skip(data[done:at])
	d.flush()
	return at
}

func (d *Decoder) confirm(data []byte, idle bool) (u unit, v verdict) {
	u, v = d.parse(data)
	if v == yes {
		v = d.inPlace(data, &u, d.Count, idle)
	}
	if v != yes || !d.marked() && d.counter.Size == 0 {
		return u, v
	}
	next, v := d.parse(data[u.size:])
	if v == yes {
		return u, d.inPlace(data[u.size:], &next, d.after(d.Count, &u), idle)
	} else if v == tooShort && idle {
		return u, yes
	}
	return u, v
}

func (d *Decoder) after(count Count, u *unit) Count {
	if u.event || d.counter.Size == 0 {
		return count
	}
	return Count{true, (u.counter + u.step) & d.counter.largest(), max(u.step, 1), count.base}
}

func (d *Decoder) ahead(count Count, u *unit) uint64 {
	return (u.counter - count.next) & d.counter.largest()
}

// inPlace tells a counter that has jumped from bytes that are no counter.
func (d *Decoder) inPlace(data []byte, u *unit, count Count, idle bool) verdict {
	if u.event || d.marked() || d.counter.Size == 0 || count.known && d.ahead(count, u) == 0 {
		return yes
	} else if v := d.keepsCounting(data, idle); v != yes || !count.known {
		return v
	}
	// A channel with a ramp counts on too, but not from where the counter stood.
	for shift := 1; shift < u.size; shift++ {
		rival, v := d.parse(data[shift:])
		if v != yes || rival.event || d.ahead(count, &rival) >= min(d.ahead(count, u), slipReach*count.step) {
			continue
		}
		v = d.keepsCounting(data[shift:], idle)
		if v == yes {
			return no
		}
		if v == tooShort && !idle {
			return tooShort
		}
	}
	return yes
}

func (d *Decoder) keepsCounting(data []byte, idle bool) verdict {
	var count Count
	for range countsToTrust {
		u, v := d.parse(data)
		switch {
		case len(data) == 0 && idle, u.event:
			return yes
		case v != yes:
			return v
		case count.known && d.ahead(count, &u) != 0:
			return no
		}
		count, data = d.after(count, &u), data[u.size:]
	}
	return yes
}

// ErrLate refuses a datagram that comes after a later one, or a second time.
var ErrLate = errors.New("its counter is behind that of an earlier one: the network reordered or repeated it")

// Datagram takes whole units, or none, and returns how many rows they have.
func (d *Decoder) Datagram(data []byte) (rows int, err error) {
	for rest, first := data, true; len(rest) > 0; {
		u, v := d.parse(rest)
		if v != yes {
			return 0, fmt.Errorf("a datagram of %d bytes does not fit the layout, from byte %d on", len(data), len(data)-len(rest))
		}
		rest = rest[u.size:]
		if u.event {
			continue
		}
		if first && d.isLate(&u, len(data)/u.size) {
			d.lateRun++
			return 0, ErrLate
		}
		rows, first = rows+u.rows, false
	}
	for len(data) > 0 {
		u, _ := d.parse(data)
		d.take(data, &u)
		data = data[u.size:]
	}
	d.flush()
	return rows, nil
}

func (d *Decoder) isLate(u *unit, unitsPerDatagram int) bool {
	behind, reach := (d.next-u.counter)&d.counter.largest(), min(lateReach*d.step*uint64(unitsPerDatagram), d.counter.largest()/4)
	return d.known && !d.paused && d.dropped == 0 && d.lateRun < mostLate && behind > 0 && behind <= reach
}

// reportJump tells the sink what it means that a counter has an unexpected value, or follows a silence.
func (d *Decoder) reportJump(u *unit) {
	if u.counter == d.next && d.dropped == 0 && !d.paused { // as nearly always
		return
	}
	ahead, rowsPerCount := d.ahead(d.Count, u), float64(cmp.Or(d.CountRows, u.rows))
	missing, turn := float64(ahead)*rowsPerCount, (float64(d.counter.largest())+1)*rowsPerCount
	missing += turn * max(math.Round((d.dropped-missing)/turn), 0)
	if missing == 0 {
		if d.paused && u.counter > d.base { // at its base, it may as well have started anew
			d.sink.Resume()
		}
		return
	}
	d.flush()
	switch backwards := ahead > d.counter.largest()/2; {
	case u.counter <= 1 && d.dropped == 0 && (d.paused || backwards):
		d.base = u.counter
		d.sink.Restart(0)
	case d.paused && backwards && u.counter > 1 && u.counter <= slipReach*d.step:
		d.sink.Restart(float64(u.counter-d.base) * rowsPerCount)
	default:
		d.sink.Gap(missing)
	}
}

func (d *Decoder) take(data []byte, u *unit) {
	if u.event {
		return
	}
	if !d.known && d.counter.Size > 0 {
		d.Count, d.paused = d.sink.Earlier(), true
	}
	if d.known {
		d.reportJump(u)
	} else if u.counter == 1 {
		d.base = 1
	}
	d.Count, d.paused, d.dropped, d.lateRun = d.after(d.Count, u), false, 0, 0
	if h := &d.Header; h.Size == 0 {
		d.gather(data[:u.size], u.rows)
	} else {
		d.takePacket(data[:u.size], u.rows)
	}
	if len(d.gathered) >= gatheredBytes {
		d.flush()
	}
}

func (d *Decoder) takePacket(packet []byte, rows int) {
	h := &d.Header
	lost := float64(min(h.Lost.in(packet), math.MaxInt64))
	if lost > 0 && !h.LostAfter {
		d.flush()
		d.sink.Gap(lost)
	}
	if at, valid := h.timeOf(packet); valid {
		d.flush()
		d.sink.Time(at)
	}
	if h.Channel.Size > 0 {
		d.interleave(packet[h.Size:], rows, len(packet)/d.channels)
	} else {
		d.gather(packet[h.Size:], rows)
	}
	if lost > 0 && h.LostAfter {
		d.flush()
		d.sink.Gap(lost)
	}
}

func (d *Decoder) skip(data []byte) {
	if len(data) > 0 {
		d.flush()
		d.sink.Skipped(data)
	}
}

func (d *Decoder) flush() {
	if len(d.gathered) > 0 {
		d.sink.Rows(d.gathered, d.plainSize)
		d.gathered = d.gathered[:0]
	}
}
