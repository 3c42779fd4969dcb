package socket

import "time"

const (
	// A pause shorter than this would save nothing.
	leastPause = 500 * time.Microsecond
	// A port pauses twice as long once the kernel's buffer has stayed nearly empty for so many pauses in a row.
	calmPauses = 100
)

// pauses decides how long datagrams gather in the kernel before they are read. Waking up for each costs more than reading it.
type pauses struct {
	// kernelBuffer is the socket's size, or 0 if that is not known.
	kernelBuffer int
	longest      time.Duration
	calm         int
}

// next returns the pause that follows the reading of so many bytes, or 0 for none. A burst of unknown speed gets
// a pause in which even 10 Gbit/s fills only a quarter of the buffer, or half with the kernel's overhead. So the longer pause is safe too.
func (p *pauses) next(read int) time.Duration {
	if p.showsCalm(read) {
		p.calm = min(p.calm+1, calmPauses)
	} else {
		p.calm = 0
	}
	if p.usual() < leastPause {
		return 0
	} else if p.calm == calmPauses {
		return p.whenCalm()
	}
	return p.usual()
}

func (p *pauses) usual() time.Duration {
	const bytesPerNanosecond = 5
	return min(time.Duration(p.kernelBuffer/bytesPerNanosecond), p.longest)
}

func (p *pauses) whenCalm() time.Duration { return min(2*p.usual(), p.longest) }

// calmBytes is the most that a calm stream brings in a pause. It leaves the kernel's buffer nearly empty.
func (p *pauses) calmBytes() int { return p.kernelBuffer / 16 }

func (p *pauses) showsCalm(read int) bool { return read > 0 && read <= p.calmBytes() }
