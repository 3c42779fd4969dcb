package block

import "encoding/json"

// Burst is the evidence that a digitizer's burst carries about its shot. Readers join it to the shots
// as they are known at the time of the read. It never changes once a series has it.
type Burst struct {
	// Arrival is when the first row came, by the host's clock. It names the burst among those of its feed.
	Arrival int64 `json:"arrival_ns"`
	// TriggerArrival is when the trigger's row came. Blocks that were written before then lack it.
	TriggerArrival int64 `json:"trigger_arrival_ns,omitempty"`
	// Anchor is the time of the trigger's row for as long as the burst belongs to no shot.
	Anchor int64 `json:"anchor_ns"`
	// After is the shot whose trigger had last become known to have passed when the trigger's row came, and AfterAnnounced
	// is when that trigger was announced. AfterStart is set if the shot's start stood in for a trigger.
	After          string `json:"after_shot,omitempty"`
	AfterAnnounced int64  `json:"after_announced_ns,omitempty"`
	AfterStart     bool   `json:"after_start,omitempty"`
	// Resumes is the Arrival of the burst before this one, if the device's counter went on across the silence
	// between them. If the two are one discharge, this trigger's row lies Offset after that one's.
	Resumes int64 `json:"resumes_ns,omitempty"`
	Offset  int64 `json:"offset_ns,omitempty"`
}

func (b *Burst) text() string {
	if b == nil {
		return ""
	}
	encoded, _ := json.Marshal(b) // it holds only text and numbers
	return string(encoded)
}

// Doubts about the times of a digitizer's samples, which Series.Timing holds.
const (
	// Drifted times come from a stream that did not keep to its declared rate.
	Drifted = "drift"
	// Stalled times may be late, because the stream delivered a backlog.
	Stalled = "stall"
)

// Shift moves the block's samples, and its trigger's row with them. It leaves shared memory as it is.
func (b *Block) Shift(by int64) {
	if by == 0 {
		return
	}
	b.Trigger += by
	if b.Even() {
		b.StartNS += by
		return
	}
	moved := make([]int64, len(b.Times))
	for row, at := range b.Times {
		moved[row] = at + by
	}
	b.Times = moved
}
