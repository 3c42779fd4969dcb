package framefeed

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

const (
	// stallWait is how long the first rows after a silence are held, to see whether they are the backlog of that silence.
	stallWait = 250 * time.Millisecond
	// A stream that runs this much further ahead after a silence than before it is delivering a backlog.
	leastBacklog = 200 * time.Millisecond
	// problemStays is how long a problem with a stream's times is shown after the stream has ended.
	problemStays = 10 * time.Minute
	// largestSqueeze is the share by which rows may be moved closer to meet a device's clock that is behind them.
	largestSqueeze = 0.05
)

// timing is what a feed knows of how far its times can be trusted.
type timing struct {
	pace pace
	// applied is the finding that the burst's rate, its mark and the health board go by.
	applied finding
	// began is when the burst did.
	began time.Time
	stall stall
	// byDevice is set once a header has given the burst a time. overlapsUntil is the latest time that the device's
	// clock had given before it stepped back, and packetAt is the burst's length at the last header.
	byDevice      bool
	overlapsUntil int64
	packetAt      time.Duration
	// mark is the doubt that goes with the rows that are written next.
	mark    string
	expires *time.Timer
}

// stall is a silence of a live stream, after which its sender may deliver what it held back.
type stall struct {
	// before is the burst as it was, and behind is how far its times were behind the clock.
	before  burst
	behind  time.Duration
	silence time.Duration
	// decideAt is set while rows are held. backlog is set once they have turned out to be late.
	decideAt time.Time
	backlog  bool
}

// startAtArrival begins a burst at its arrival, but never before the last one's end.
func (f *Feed) startAtArrival(arrival time.Time, sameConnection bool) {
	t, now := &f.timing, time.Now()
	last := t.pace.latest
	t.stall = stall{}
	if lasted := last.at.Sub(t.began); sameConnection && f.MaxSkew > 0 && !t.byDevice && lasted >= shortestWindow &&
		last.behind().Abs() <= min(lasted/2, max(f.MaxSkew, time.Second)) {
		t.stall = stall{before: f.burst, behind: last.behind(), silence: arrival.Sub(last.at), decideAt: now.Add(stallWait)}
	}
	f.burst.start(max(arrival.UnixNano(), f.burst.next()))
	if ahead := time.Duration(f.burst.anchor - now.UnixNano()); f.MaxSkew > 0 && ahead > f.MaxSkew && f.Layout.Header.Time.Size == 0 {
		slog.Warn("a burst starts ahead of the clock, because the last one came faster than its rate", "feed", f.name, "ahead", ahead.String())
	}
	f.startWatching(now, false)
}

func (f *Feed) startWatching(now time.Time, byDevice bool) {
	t := &f.timing
	t.began, t.byDevice, t.mark, t.applied.excess = now, byDevice, "", 0
	t.pace.start(f.reading(now))
}

func (f *Feed) reading(now time.Time) reading {
	waiting := f.waitingRows()
	r := reading{at: now, data: f.burst.length(waiting), next: f.burst.timeOf(f.burst.rows + waiting)}
	if f.timing.byDevice { // then it is the device's clock that is compared with the host's, whatever time it shows
		r.data, r.next = time.Duration(r.next), now.UnixNano()
	}
	return r
}

// watchPace keeps a stream's times with the host's clock, after each read.
func (f *Feed) watchPace(ctx context.Context, now time.Time, waited time.Duration) {
	t := &f.timing
	jump := t.pace.observe(f.reading(now), waited)
	if !t.stall.decideAt.IsZero() {
		return
	}
	f.noteBacklog()
	if !jump && t.pace.finding == t.applied {
		return
	}
	f.write(ctx)
	found := t.pace.finding
	if !t.byDevice && (jump || found.excess != t.applied.excess) {
		f.correct(now, jump, found.excess)
	}
	if found.drift != t.applied.drift || found.late != t.applied.late {
		f.report(found)
	}
	t.applied = found
	f.setMark()
}

// correct changes the times of the rows to come. They only ever jump forwards.
func (f *Feed) correct(now time.Time, jump bool, excess float64) {
	t, next, rate := &f.timing, f.burst.next(), 0.0
	if excess != 0 {
		rate = f.RateHz * (1 + excess)
	}
	if jump {
		slog.Warn("the stream fell behind by more than max_skew, and was anchored again", "feed", f.name, "behind", time.Duration(now.UnixNano()-next).String())
		next = max(next, now.UnixNano())
	} else if t.applied.excess == 0 {
		slog.Info("the stream drifted past max_skew, and its times now follow its measured rate", "feed", f.name)
	}
	if jump || t.applied.excess == 0 {
		f.intake.Metrics.Reanchors.WithLabelValues(f.name).Inc()
	}
	f.burst.goOn(next, rate)
	t.pace.latest = f.reading(now)
	t.pace.open()
}

func (f *Feed) setMark() {
	switch t := &f.timing; {
	case t.stall.backlog || t.applied.late != 0:
		t.mark = block.Stalled
	case t.applied.drift != 0, t.byDevice && (f.burst.slewedHz != 0 || f.burst.next() < t.overlapsUntil):
		t.mark = block.Drifted
	default:
		t.mark = ""
	}
}

// decideStall comes before the first write after a silence. If the rows that are held fill the silence, the count of rows goes on.
func (f *Feed) decideStall() {
	t := &f.timing
	s, heard := &t.stall, t.pace.latest.at
	s.decideAt = time.Time{}
	behind := time.Duration(heard.UnixNano() - s.before.timeOf(s.before.rows+f.waitingRows()))
	if (behind - s.behind).Abs() > min(s.silence/4, max(f.MaxSkew, stallWait)) {
		f.noteBacklog()
		return
	}
	slog.Info("the stream stalled and caught up, so its count of rows goes on", "feed", f.name, "silence", s.silence.String())
	f.burst, t.stall = s.before, stall{}
	f.burst.goOn(f.burst.next(), 0)
	f.startWatching(heard, false)
	t.began = heard.Add(-lasting) // it is still the live stream that it was
}

// noteBacklog marks the times of a stream that runs ahead soon after a silence, since its rows are older than their arrival.
func (f *Feed) noteBacklog() {
	const patience = 4 // times the silence
	t := &f.timing
	s, latest := &t.stall, t.pace.latest
	if s.backlog || latest.at.Sub(t.began) >= patience*s.silence || latest.behind() >= min(s.behind, 0)-leastBacklog {
		return
	}
	slog.Warn("the stream stalled and then delivered a backlog, so its times may be late", "feed", f.name, "silence", s.silence.String())
	s.backlog = true
	f.setMark()
}

// setTime goes by the device's clock wherever that parts from the count of rows by more than it can resolve.
// Where it is a little behind them, the next rows are moved closer until they meet it, so that none overlap.
func (s *Stream) setTime(ctx context.Context, at int64) {
	f, t, header := s.feed, &s.feed.timing, &s.feed.Layout.Header
	started := !s.inBurst
	if started {
		s.takeTurn()
	}
	tolerance := time.Duration(0.5e9 / f.RateHz)
	if header.Nanoseconds.Size == 0 {
		tolerance = max(tolerance, header.TimeUnit)
	}
	waiting := f.waitingRows()
	counted, packet := f.burst.timeOf(f.burst.rows+waiting), f.burst.length(waiting)-t.packetAt
	ahead := time.Duration(counted - at)
	t.packetAt += packet
	if !started && t.byDevice && ahead.Abs() <= tolerance && f.burst.slewedHz == 0 {
		return
	}
	f.write(ctx)
	switch {
	case started || !t.byDevice:
		f.burst.start(at)
		t.stall, t.packetAt, t.overlapsUntil = stall{}, 0, math.MinInt64
		f.startWatching(time.Now(), true)
		return
	case ahead.Abs() <= tolerance:
		f.burst.goOn(counted, 0)
	case at > f.burst.timeOf(f.burst.rows-1):
		f.burst.goOn(at, 0)
	case ahead <= max(f.MaxSkew, time.Second)+tolerance:
		f.burst.goOn(counted, f.RateHz*(1+min(float64(ahead)/float64(max(packet, 1)), largestSqueeze)))
	default:
		slog.Warn("the device's clock stepped back, so its times overlap", "feed", f.name, "by", ahead.String())
		t.overlapsUntil = max(t.overlapsUntil, counted)
		f.burst.goOn(at, 0)
	}
	f.setMark()
}

// report shows on the health board what is wrong with the stream's times, or that nothing is.
func (f *Feed) report(found finding) {
	var problem error
	switch {
	case found.drift != 0 && f.timing.byDevice:
		problem = fmt.Errorf("the clock in its headers drifts from the host's, by %s: check the device's clock, or set max_skew: 0s for a replay", percent(found.drift))
	case found.drift != 0:
		problem = fmt.Errorf("its rows drift from the declared rate of %g a second, by %s: correct rate or the device's clock, or set max_skew: 0s for a replay",
			f.RateHz, percent(found.drift))
	case found.late != 0:
		problem = fmt.Errorf("a backlog has left its times %s ahead of the clock: stop the sender for that long, and start it with an empty buffer", found.late.Round(time.Millisecond))
	}
	if f.Health != nil {
		f.Health.Report("timing of feed "+f.name, problem)
	}
}

// keepProblem cancels the end of a problem that expireProblem has set, since the stream is back.
func (f *Feed) keepProblem() {
	t := &f.timing
	if t.expires != nil && !t.expires.Stop() {
		t.pace.finding, t.applied, t.pace.recheck = finding{}, finding{}, 0
	}
	t.expires = nil
}

// expireProblem keeps a stream that has ended from being a problem for ever.
func (f *Feed) expireProblem() {
	if t := &f.timing; t.applied.drift != 0 || t.applied.late != 0 {
		t.expires = time.AfterFunc(problemStays, func() { f.report(finding{}) })
	}
}

// percent shows a share with its sign and two digits, so that the text does not change with every measurement.
func percent(share float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(100*share, 'g', 2, 64), 64) // it was just formatted
	return fmt.Sprintf("%+g%%", rounded)
}
