package socket

import "time"

const (
	// A pause shorter than this would save nothing.
	leastPause = 500 * time.Microsecond
	// A port pauses longer once the kernel's buffer has stayed nearly empty for so many pauses in a row.
	calmPauses = 100
	// Nearly empty means that at most one of so many parts is in use.
	bufferParts = 16
)

// pauses decides how long datagrams gather in the kernel before they are read. Waking up for each costs more than reading it.
type pauses struct {
	// kernelBuffer is the socket's size, or 0 if that is not known.
	kernelBuffer int
	longest      time.Duration
	calm         int
}

// next returns the pause that follows the reading of so many bytes, or 0 for none.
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

// fillTime is how long 10 Gbit/s takes to fill the kernel's buffer, of which the kernel's overhead takes half.
func (p *pauses) fillTime() time.Duration { return time.Duration(p.kernelBuffer * 2 / 5) }

func (p *pauses) usual() time.Duration { return min(p.fillTime()/2, p.longest) }

func (p *pauses) whenCalm() time.Duration { return min(p.fillTime()*3/4, p.longest) }

// longestUnread is how long a buffer that holds calmBytes still has room for a sudden burst.
func (p *pauses) longestUnread() time.Duration {
	return min(p.fillTime()*(bufferParts-1)/bufferParts, 2*p.longest)
}

// calmBytes is the most that a calm stream brings in a pause. It leaves the kernel's buffer nearly empty.
func (p *pauses) calmBytes() int { return p.kernelBuffer / bufferParts }

func (p *pauses) showsCalm(read int) bool { return read > 0 && read <= p.calmBytes() }
