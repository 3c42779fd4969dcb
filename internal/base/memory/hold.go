package memory

import "time"

// Hold is some of a budget. It is for one goroutine at a time. A nil hold has nothing, and can be released.
type Hold struct {
	budget *Budget
	use    Use
	turn   bool
	size   int64
}

// Lasting returns an empty lasting hold.
func (b *Budget) Lasting(use Use) *Hold { return &Hold{budget: b, use: use} }

// Size is the bytes that are held.
func (h *Hold) Size() int64 {
	if h == nil {
		return 0
	}
	return h.size
}

// Release gives everything back. A lasting hold can be used again.
func (h *Hold) Release() {
	if h != nil {
		h.Resize(0)
	}
}

// Resize is for memory that is in use already, or that work cannot do without. If that overdraws the budget, turns wait longer.
func (h *Hold) Resize(bytes int64) { h.resizeIf(bytes, func(*Budget, int64) bool { return true }) }

// Borrow is Resize for memory that only makes work quicker. It fails unless that is to spare.
func (h *Hold) Borrow(bytes int64) bool {
	return h.resizeIf(bytes, func(b *Budget, more int64) bool {
		byTurns, byLasting := b.sharedHeld()
		if h.turn {
			more = b.beyondFloor(h.use, more)
		}
		spare := !b.sharedWanted && byTurns+byLasting+more <= b.shared()
		if h.turn {
			return spare
		}
		if h.use == Posts && b.lasting[Posts]+more > b.shared()/4 { // a body that stalls cannot be recalled
			spare = false
		}
		// The last third is left for Claim.
		return spare && !b.Wanted() && byLasting+more <= b.shared()*2/3 || b.lasting[h.use]+more <= b.alwaysLent()
	})
}

// alwaysLent is the little that each use can borrow whatever else holds memory, so that a busy daemon does not grow wasteful.
func (b *Budget) alwaysLent() int64 { return b.Capacity() / 32 }

// Recalled reports whether a lasting hold should give back what it has borrowed, because another cannot get what it needs.
func (h *Hold) Recalled() bool {
	if h.Size() == 0 || !h.budget.Wanted() {
		return false
	}
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.budget.lasting[h.use] > h.budget.alwaysLent()
}

// Claim is Resize for a lasting hold whose caller can be refused. It does not fail for what turns hold, since they soon end.
func (h *Hold) Claim(bytes int64) bool {
	return h.resizeIf(bytes, func(b *Budget, more int64) bool {
		_, byLasting := b.sharedHeld()
		fits := byLasting+more <= b.shared() || b.lasting[h.use]+more <= b.alwaysClaimable()
		if !fits {
			now := time.Now()
			b.lastRefusal.Store(&now)
		}
		return fits
	})
}

// alwaysClaimable is what each use can claim whatever else holds memory.
func (b *Budget) alwaysClaimable() int64 { return b.Capacity() / 16 }

// LargestClaim is the most that one piece of work can hope to claim, once the others have ended.
func (b *Budget) LargestClaim() int64 {
	if b == nil {
		return unlimited
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(min(b.shared()*7/8-b.lasting[Index]-b.lasting[State], b.Capacity()/3), b.alwaysClaimable())
}

func (h *Hold) resizeIf(bytes int64, mayGrow func(b *Budget, more int64) bool) bool {
	b, more := h.budget, bytes-h.size
	if b == nil || more == 0 {
		h.size = bytes
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if more > 0 && !mayGrow(b, more) {
		return false
	}
	if h.size = bytes; h.turn {
		b.turns[h.use] += more
	} else {
		b.lasting[h.use] += more
	}
	if more < 0 {
		b.grant()
	}
	return true
}
