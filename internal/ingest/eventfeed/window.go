package eventfeed

import (
	"crypto/sha256"
	"strconv"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/ingest"
)

// mostRemembered bounds the window in a flood. Each event takes so many bytes in it.
const mostRemembered, eventBytes = 250_000, 120

type identity [16]byte

// identityOf has the topic too, or a sender could take the ids of topics that are closed to it.
func identityOf(topic, source, id string) identity {
	hash := sha256.Sum256([]byte(topic + strconv.Quote(source) + id))
	return identity(hash[:16])
}

// window is the latest events.
type window struct {
	known map[identity]bool
	order []arrival
	hold  *memory.Hold
}

type arrival struct {
	identity
	at time.Time
}

func (w *window) add(event identity) {
	if w.known == nil {
		w.known = map[identity]bool{}
	}
	if !w.known[event] {
		w.known[event], w.order = true, append(w.order, arrival{event, time.Now()})
	}
}

func (w *window) trim(intake *ingest.Intake) {
	length := intake.Rules().EventWindow
	for len(w.order) > 0 && (len(w.order) > mostRemembered || time.Since(w.order[0].at) >= length) {
		delete(w.known, w.order[0].identity)
		w.order = w.order[1:]
	}
	if w.hold == nil {
		w.hold = intake.Memory.Lasting(memory.State)
	}
	w.hold.Resize(eventBytes * int64(len(w.order)))
}
