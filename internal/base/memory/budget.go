// Package memory shares out one limit on a daemon's memory among everything that it does.
//
// Memory is held in two ways. A turn is for a piece of work that ends by itself, such as parsing a body. Turns wait in one
// queue, and whoever has one must not wait for another of the same use. A lasting hold is for what stays as long as a
// caller or the data wants it to, such as a connection. It never waits, and cannot take the room that turns need.
package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Use is what memory is held for.
type Use string

// The uses.
const (
	Digitizers  Use = "digitizers"
	Feeds       Use = "feeds"
	Connections Use = "connections"
	Posts       Use = "posts"
	Reads       Use = "reads"
	Publishing  Use = "publishing"
	Tiering     Use = "tiering"
	State       Use = "state"
	Index       Use = "index"
	Reports     Use = "reports"
	Topics      Use = "topics"
	// LargeSamples are those that are being published, and that no round can hold.
	LargeSamples Use = "large_samples"
)

// confined reports whether the turns of a use keep to its floor. These can last as long as an outage of Kafka, and so must
// not have room that others wait for.
func (u Use) confined() bool { return u == Publishing || u == Feeds }

// Uses lists every use.
var Uses = []Use{Digitizers, Feeds, Connections, Posts, Reads, Publishing, Tiering, State, Index, Reports, Topics, LargeSamples}

// ErrBusy refuses work for which there is no room now.
var ErrBusy = errors.New("the daemon is busy, and has no room within limits.memory: try again, or raise that limit")

// Patience is how long a caller's work waits for memory, before it is refused.
const Patience = 30 * time.Second

// WithPatience returns a context that ends with ErrBusy once that time is over.
func WithPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, Patience, ErrBusy)
}

const unlimited = 1 << 50

// Budget is safe for concurrent use. A nil budget grants everything.
type Budget struct {
	Limit

	mu             sync.Mutex
	turns, lasting map[Use]int64
	queue          []*waiter
	// sharedWanted is set while a turn waits for the shared room.
	sharedWanted bool
	// lastRefusal is when a Claim last failed, or nil once that is long enough ago.
	lastRefusal atomic.Pointer[time.Time]
}

type waiter struct {
	use     Use
	bytes   int64
	granted chan struct{}
}

// New returns a budget of which nothing is held.
func New(limit Limit) *Budget {
	return &Budget{Limit: limit, turns: map[Use]int64{}, lasting: map[Use]int64{}}
}

// Step is the size of a usual turn.
func (b *Budget) Step() int64 {
	if b == nil {
		return largestStep
	}
	return b.step()
}

// LargestSample is that of the limit.
func (b *Budget) LargestSample() int {
	if b == nil {
		return unlimited
	}
	return b.Limit.LargestSample()
}

// floor is the room that the turns of a use have to themselves, so that no use can starve another.
func (b *Budget) floor(use Use) int64 {
	switch use {
	case Posts, Reads, Tiering:
		return b.step()
	case Publishing:
		return b.Capacity() / 8
	case Feeds:
		return b.step() / 8
	default:
		return 0
	}
}

// shared is the room that all uses compete for.
func (b *Budget) shared() int64 {
	room := b.Capacity() - b.lasting[Digitizers]
	for _, use := range Uses {
		room -= b.floor(use)
	}
	return room
}

// sharedHeld returns how much of the shared room turns have, and how much lasting holds have.
func (b *Budget) sharedHeld() (byTurns, byLasting int64) {
	for _, use := range Uses {
		switch beyond := max(b.turns[use]-b.floor(use), 0); {
		case use == Digitizers:
		case use.confined(): // nobody can wait for what such a turn has overdrawn
			byLasting += b.lasting[use] + beyond
		default:
			byTurns, byLasting = byTurns+beyond, byLasting+b.lasting[use]
		}
	}
	return byTurns, byLasting
}

// beyondFloor is how much of some more bytes for a use's turns would come from the shared room.
func (b *Budget) beyondFloor(use Use, bytes int64) int64 {
	return bytes - min(max(b.floor(use)-b.turns[use], 0), bytes)
}

// LargestTurn is the most that one turn of a use can get.
func (b *Budget) LargestTurn(use Use) int64 {
	if b == nil {
		return unlimited
	} else if use.confined() {
		return b.floor(use)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.floor(use) + max(b.shared(), 0)
}

// Reserve waits for a turn. It gets fewer bytes than it asks for only if those are more than LargestTurn.
func (b *Budget) Reserve(ctx context.Context, use Use, bytes int64) (*Hold, error) {
	hold := &Hold{budget: b, use: use, turn: true, size: min(bytes, b.LargestTurn(use))}
	if b == nil {
		return hold, nil
	}
	w := &waiter{use, hold.size, make(chan struct{})}
	b.mu.Lock()
	b.queue = append(b.queue, w)
	b.grant()
	b.mu.Unlock()
	select {
	case <-w.granted:
		return hold, nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.queue, w)
	if at < 0 { // it was granted meanwhile
		return hold, nil
	}
	b.queue = slices.Delete(b.queue, at, at+1)
	b.grant()
	return nil, context.Cause(ctx)
}

// grant goes through the queue in order. Only the first waiter of a use, within that use's floor, may overtake another.
// A report that waits for another report holds up no other use, since that one needs reads in order to end.
func (b *Budget) grant() {
	var blocked []Use
	b.sharedWanted = false
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if slices.Contains(blocked, w.use) {
			return false
		}
		needed := b.beyondFloor(w.use, w.bytes)
		if needed > 0 && (w.use.confined() || b.sharedWanted || !b.hasRoomFor(w.use, needed)) {
			blocked, b.sharedWanted = append(blocked, w.use), b.sharedWanted || !w.use.confined() && (w.use != Reports || b.turns[Reports] == 0)
			return false
		}
		b.turns[w.use] += w.bytes
		close(w.granted)
		return true
	})
}

// hasRoomFor is also true if waiting could free nothing more, since lasting holds may stay for ever, and a report waits for its reads.
func (b *Budget) hasRoomFor(use Use, sharedBytes int64) bool {
	byTurns, byLasting := b.sharedHeld()
	return byTurns+byLasting+sharedBytes <= b.shared() || byTurns == b.turns[Reports] && b.turns[use] == 0
}

// Contended reports whether any work waits for the shared room.
func (b *Budget) Contended() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sharedWanted
}

// Wanted reports whether a Claim has just failed, so that its caller may be about to try again.
func (b *Budget) Wanted() bool {
	const span = time.Second
	if b == nil {
		return false
	}
	at := b.lastRefusal.Load()
	if at != nil && time.Since(*at) > span {
		return !b.lastRefusal.CompareAndSwap(at, nil)
	}
	return at != nil
}

// Crowded reports whether lasting holds have much of the room.
func (b *Budget) Crowded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, byLasting := b.sharedHeld()
	return byLasting > b.shared()/2
}

// Overdrawn returns an error if what has to stay in memory leaves work no room, so that the limit may be broken.
func (b *Budget) Overdrawn() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, byLasting := b.sharedHeld(); byLasting <= b.shared()+b.Capacity()/4 {
		return nil
	}
	return errors.New("what has to stay in memory no longer fits, so work is slow and the daemon may outgrow its limit: raise limits.memory")
}

// Account is what one use holds, and how many of its turns wait.
type Account struct {
	Use     Use   `json:"use"`
	Bytes   int64 `json:"bytes"`
	Waiting int   `json:"waiting"`
}

// Account returns that of one use.
func (b *Budget) Account(use Use) Account {
	if b == nil {
		return Account{Use: use}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	account := Account{Use: use, Bytes: b.turns[use] + b.lasting[use]}
	for _, w := range b.queue {
		if w.use == use {
			account.Waiting++
		}
	}
	return account
}
