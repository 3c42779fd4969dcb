package model

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

var keys = []string{"a", "b", "c"}

// post sends a few samples, and enters them in the ledger.
func (d *day) post(k kind, timeOf func() int64) bool {
	b := &batch{kind: k, receipt: fmt.Sprint("upload-", len(d.ledger.batches))}
	var lines strings.Builder
	for range 1 + d.random.IntN(5) {
		s := sample{pick(d.random, keys), timeOf(), d.ledger.nextValue()}
		b.samples = append(b.samples, s)
		fmt.Fprintf(&lines, `{"k": %q, "time": %d, "value": %d}`+"\n", s.key, s.time, s.value)
	}
	b.body = lines.String()
	d.note("%v", b.samples)
	d.upload(b)
	d.ledger.add(b)
	return true
}

func (d *day) upload(b *batch) {
	d.Call(http.MethodPost, "/v1/samples/"+aliases[b.kind], b.body, "Content-Type", "application/json", "Idempotency-Key", b.receipt)
}

// earlier returns times in the day so far, or in the hour before it.
func (d *day) earlier() func() int64 {
	to := d.ledger.now()
	from := d.ledger.began - int64(d.random.IntN(2))*int64(time.Hour) - int64(time.Millisecond)
	return func() int64 {
		for {
			at := from + d.random.Int64N(to-from)
			taken := func(b *batch) bool {
				return slices.ContainsFunc(b.samples, func(s sample) bool { return s.time == at })
			}
			if !slices.ContainsFunc(d.ledger.batches, taken) {
				return at
			}
		}
	}
}

func (d *day) measure() bool       { return d.post(coils, d.ledger.now) }
func (d *day) uploadLate() bool    { return d.post(coils, d.earlier()) }
func (d *day) updateState() bool   { return d.post(plug, d.ledger.now) }
func (d *day) backFillState() bool { return d.post(plug, d.earlier()) }

// repeatUpload sends a request again, as a sender does that missed the answer.
func (d *day) repeatUpload() bool {
	requests := slices.DeleteFunc(slices.Clone(d.ledger.batches), func(b *batch) bool { return b.body == "" })
	if len(requests) == 0 {
		return false
	}
	again := pick(d.random, requests)
	d.note("%s", again.receipt)
	d.upload(again)
	return true
}

// fireShot announces each moment when it happens, or leaves it for later.
func (d *day) fireShot() bool {
	s := &shot{id: fmt.Sprint(len(d.ledger.shots) + 1)}
	d.ledger.shots = append(d.ledger.shots, s)
	punctual := d.random.IntN(2) == 0
	happen := func(name string, moment *int64) {
		*moment = d.ledger.now()
		if punctual || d.random.IntN(3) == 0 {
			d.announce(s, name)
		} else {
			s.unannounced = append(s.unannounced, name)
		}
	}
	happen("start", &s.start)
	d.measure()
	happen("trigger", &s.trigger)
	d.sendBurst(s)
	d.measure()
	happen("end", &s.end)
	return true
}

func (d *day) announce(s *shot, name string) {
	at := map[string]int64{"start": s.start, "trigger": s.trigger, "end": s.end}[name]
	d.note("the %s of shot %s is %d", name, s.id, at)
	d.Call(http.MethodPut, "/v1/shots/m/"+s.id, fmt.Sprintf(`{%q: "%d"}`, name, at))
}

// announceLate tells the daemon some of the moments of an earlier shot, in any order.
func (d *day) announceLate() bool {
	waiting := slices.DeleteFunc(slices.Clone(d.ledger.shots), func(s *shot) bool { return len(s.unannounced) == 0 })
	if len(waiting) == 0 {
		return false
	}
	s := pick(d.random, waiting)
	for range 1 + d.random.IntN(len(s.unannounced)) {
		at := d.random.IntN(len(s.unannounced))
		d.announce(s, s.unannounced[at])
		s.unannounced = slices.Delete(s.unannounced, at, at+1)
	}
	return true
}

// sendBurst plays the digitizer. A socket has no answer, so the count of accepted samples is the acknowledgement.
func (d *day) sendBurst(s *shot) {
	const accepted, rows = `ingestd_samples_accepted_total{topic="m.d.counts"}`, 20
	b, before := &batch{kind: counts, shot: s}, max(d.Metric(accepted), 0)
	var frames []byte
	for row := range int64(rows) {
		b.samples = append(b.samples, sample{"a", s.trigger + row*int64(time.Microsecond), d.ledger.nextValue()})
		frames = binary.LittleEndian.AppendUint16(frames, uint16(d.ledger.lastValue))
	}
	conn := d.Dial("digitizer")
	_, err := conn.Write(frames)
	testenv.Must(d.T, err)
	testenv.Must(d.T, conn.Close())
	d.Eventually("the burst", func() bool { return d.Metric(accepted) == before+rows })
	d.note("a burst up to the value %d", d.ledger.lastValue)
	d.ledger.add(b)
}
