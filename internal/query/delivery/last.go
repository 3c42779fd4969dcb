package delivery

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
)

// LastShot is the verdict on the shot of a machine that ended last.
type LastShot struct {
	Machine string  `json:"machine"`
	ID      string  `json:"shot_id"`
	Verdict Verdict `json:"verdict"`
	// Faults is how many the report has, and Judged is when it was made.
	Faults int    `json:"faults"`
	Judged string `json:"judged"`
}

// judged is a cached verdict, with what is needed to tell when it is stale.
type judged struct {
	LastShot
	timeline *shot.Timeline
	accepted int64
	// found is when the shot became the last one, and cost is how long its last judging took.
	found, at time.Time
	cost      time.Duration
}

// due reports whether to judge the shot again. That happens ever more rarely, and takes a small share of the daemon's time.
func (j *judged) due(timeline *shot.Timeline, accepted int64, topics int) bool {
	const rarely, often, share, topicCost = 10 * time.Minute, time.Second, 50, 5 * time.Millisecond
	wait := rarely
	switch {
	case timeline != j.timeline:
		wait = often
	case accepted != j.accepted || j.Verdict != Whole:
		wait = max(often, min(time.Since(j.found)/10, time.Minute))
	}
	// A judging that waited for a store or a broker cost less than it seems.
	return time.Since(j.at) >= max(wait, min(share*j.cost, time.Minute+time.Duration(topics)*topicCost*share))
}

// lastEnded returns the latest shot whose window has closed.
func lastEnded(timeline *shot.Timeline) (id string) {
	for s := range timeline.Backward("") {
		if _, window, _ := timeline.Find(s.ID); s.Zero() != nil && window.To <= time.Now().UnixNano() {
			return s.ID
		}
	}
	return ""
}

// Watch keeps up the verdict on each machine's last shot, and is to be called every second or so.
// While busy is set it only notes a new shot as pending, so that counting does not compete with a pulse.
func (r *Reporter) Watch(ctx context.Context, timelineOf func(machine string) *shot.Timeline, busy bool) {
	accepted := r.Accepted()
	machines := r.Topology().Machines()
	r.forgetAllBut(machines)
	for _, machine := range machines {
		timeline := timelineOf(machine)
		id := lastEnded(timeline)
		if id == "" {
			continue
		}
		if known := r.cached(machine, id); busy || !known.due(timeline, accepted, len(r.Topology().Topics())) {
			continue
		}
		began := time.Now()
		j, err := r.judge(ctx, machine, id, everything)
		if err != nil {
			slog.Debug("the last shot could not be judged", "machine", machine, "error", err)
			j = &judgement{Report: Report{Shot: Shot{ID: id}, Verdict: Pending}}
		}
		r.remember(machine, j)
		r.mu.Lock()
		if known := r.last[machine]; known.ID == id { // a report may have brought a later shot meanwhile
			known.timeline, known.accepted, known.at, known.cost = timeline, accepted, time.Now(), time.Since(began)
		}
		r.mu.Unlock()
	}
}

// cached returns what is known of a machine's last shot, which is pending if that is a new one.
func (r *Reporter) cached(machine, id string) judged {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.last[machine]; known == nil || known.ID != id {
		if r.last == nil {
			r.last = map[string]*judged{}
		}
		r.last[machine] = &judged{LastShot: LastShot{Machine: machine, ID: id}, found: time.Now()}
		r.set(r.last[machine], Pending, 0)
	}
	return *r.last[machine]
}

// remember keeps a verdict on the whole of a machine's last shot, so that status agrees with the latest report.
func (r *Reporter) remember(machine string, j *judgement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.last[machine]; known != nil && known.ID == j.ID && len(j.HiddenTopics) == 0 {
		r.set(known, j.Verdict, len(j.Faults))
	}
}

func (r *Reporter) set(known *judged, verdict Verdict, faults int) {
	known.Verdict, known.Faults, known.Judged = verdict, faults, block.FormatTime(time.Now().UnixNano())
	for _, each := range Verdicts {
		if each != Hidden {
			r.Metrics.LastShot.WithLabelValues(known.Machine, string(each)).Set(metrics.Flag(each == verdict))
		}
	}
}

func (r *Reporter) forgetAllBut(machines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for machine := range r.last {
		if !slices.Contains(machines, machine) {
			delete(r.last, machine)
			r.Metrics.LastShot.DeletePartialMatch(map[string]string{"machine": machine})
		}
	}
}

// LastShots returns the cached verdicts, by the machines' names.
func (r *Reporter) LastShots() []LastShot {
	r.mu.Lock()
	defer r.mu.Unlock()
	shots := []LastShot{}
	for _, machine := range slices.Sorted(maps.Keys(r.last)) {
		shots = append(shots, r.last[machine].LastShot)
	}
	return shots
}
