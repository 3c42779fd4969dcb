package framefeed

import (
	"math"
	"sort"
	"time"
)

const (
	// A stream within these multiples of its rate is a live one. Slower, it is a recorder that empties its memory; faster, a replay.
	slowestLive, fastestLive = 0.25, 4
	// largestSlew is the difference from the declared rate, with room for the error of measuring it, up to which times follow the stream.
	largestSlew = 0.022
	// A difference as small as a good crystal's is followed without a word.
	crystalError = 200e-6
	// lasting is how long a difference must hold before it counts.
	lasting = 3 * time.Second
	// If the feed hardly waits for data, the delay is its own and not the sender's.
	leastWaiting   = 0.1
	shortestWindow = 100 * time.Millisecond
)

// reading is how much data had come by a moment, and the time that the next row was to get.
type reading struct {
	at   time.Time
	data time.Duration
	next int64
}

// behind is how far the rows' times are behind the host's clock.
func (r reading) behind() time.Duration { return time.Duration(r.at.UnixNano() - r.next) }

// gainOn is how much more data than time has passed since an earlier reading.
func (r reading) gainOn(earlier reading) time.Duration {
	return r.data - earlier.data - r.at.Sub(earlier.at)
}

// window is a stretch of a stream that is long enough to even out its jitter.
type window struct {
	first reading
	// promptest is the reading whose data was delayed least.
	promptest reading
	// ahead is how far the times were ahead of the clock even just before more data came.
	ahead  time.Duration
	waited time.Duration
}

// finding is what a stream's times need.
type finding struct {
	// excess is the share by which the times should follow each other faster than the declared rate says.
	excess float64
	// drift is the share by which the stream is faster than its declared rate, where that is lasting and more than a crystal's error.
	drift float64
	// late is how far a backlog has left the times ahead of the clock, if that is past the limit.
	late time.Duration
}

// pace compares a stream with the host's clock.
type pace struct {
	maxSkew time.Duration
	finding
	latest reading
	window window
	// history has the promptest readings of the windows since the last judgement, ever fewer as it grows long.
	history []reading
	// recheck, unless it is 0, is the length of history at which a difference is measured again.
	recheck time.Duration
}

// start begins to watch a new burst. A drift that was found stands until this burst is measured.
func (p *pace) start(first reading) {
	p.latest, p.history, p.excess, p.late = first, p.history[:0], 0, 0
	p.open()
}

func (p *pace) open() {
	p.window = window{first: p.latest, promptest: p.latest, ahead: math.MaxInt64}
}

// observe takes a reading and the wait for it. It updates the finding, and reports whether the times have to jump to the clock.
func (p *pace) observe(now reading, waited time.Duration) (jump bool) {
	w := &p.window
	w.ahead, w.waited = min(w.ahead, time.Duration(p.latest.next-now.at.UnixNano())), w.waited+waited
	if now.gainOn(w.promptest) > 0 {
		w.promptest = now
	}
	p.latest = now
	length := now.at.Sub(w.first.at)
	if p.maxSkew == 0 || length < max(p.maxSkew/2, shortestWindow) {
		return false
	}
	ended := *w
	p.open()
	if float64(ended.waited) < leastWaiting*float64(length) {
		p.history = p.history[:0]
		return false
	}
	m := p.measure(ended.promptest)
	p.judgeBacklog(m, ended.ahead)
	p.judgeRate(m, ended)
	speed, limit := 1+float64(now.gainOn(ended.first))/float64(length), p.maxSkew
	if p.excess != 0 || m.even && math.Abs(m.share()) <= largestSlew {
		limit *= 2 // slewing deals with it, and leaves no hole
	}
	return ended.promptest.behind() > limit && speed >= slowestLive && speed <= 1+largestSlew
}

// measurement is how much a stream gained on the clock over a span of time. It is even if the gain was no single step.
type measurement struct {
	span, gain time.Duration
	even       bool
}

func (m measurement) share() float64 { return float64(m.gain) / float64(max(m.span, 1)) }

func (p *pace) measure(latest reading) measurement {
	const thinning = 32
	if len(p.history) == 0 {
		p.history = append(p.history, latest)
	}
	first := p.history[0]
	m := measurement{span: latest.at.Sub(first.at), gain: latest.gainOn(first)}
	if latest.at.Sub(p.history[len(p.history)-1].at) > m.span/thinning {
		p.history = append(p.history, latest)
	}
	middle := sort.Search(len(p.history)-1, func(i int) bool { return p.history[i].at.Sub(first.at) >= m.span/2 })
	byThen := float64(p.history[middle].gainOn(first)) / float64(m.gain)
	m.even = byThen > 0.25 && byThen < 0.75
	return m
}

// judgeBacklog finds a stream that keeps its rate, but whose times are ahead by more than its drift explains.
func (p *pace) judgeBacklog(m measurement, ahead time.Duration) {
	limit := p.maxSkew + max(m.gain, 0)
	if p.excess != 0 {
		limit += p.maxSkew
	}
	switch {
	case ahead <= p.maxSkew:
		p.late = 0
	case p.late == 0 && ahead > limit && m.span >= lasting && math.Abs(m.share()) <= largestSlew:
		p.late = ahead
	}
}

// judgeRate decides once the stream has gained or lost as much as it may, or once an earlier decision is due for a check.
func (p *pace) judgeRate(m measurement, ended window) {
	if m.gain.Abs() <= p.maxSkew && (p.recheck == 0 || m.span < p.recheck) {
		return
	}
	share := m.share()
	live := m.even && 1+share >= slowestLive && 1+share <= fastestLive
	switch {
	case live && m.span < lasting:
		return
	case m.gain.Abs() < p.maxSkew/4:
		p.excess, p.drift, p.recheck = 0, 0, 0
	case !live: // a step, a replay or a recorder's upload says nothing of the device's clock
	case math.Abs(share) <= largestSlew:
		// The times meet the clock again within as long as they took to part from it.
		apart := min(max(-ended.promptest.behind(), -p.maxSkew), p.maxSkew)
		p.excess, p.drift, p.recheck = share+float64(apart)/float64(m.span), share, m.span
		if math.Abs(share) <= crystalError {
			p.drift = 0
		}
	case share < 0 || ended.ahead > 0: // a fast stream that is not ahead is only catching up
		p.excess, p.drift, p.recheck = 0, share, m.span
	}
	p.history = append(p.history[:0], ended.promptest)
}
