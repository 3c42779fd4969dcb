// Package health collects what is wrong with a daemon right now.
package health

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// Board holds at most one problem a subject, and logs each when it appears and clears.
// The zero value is ready for use.
type Board struct {
	mu       sync.Mutex
	problems map[string]string
}

// Report sets the subject's problem, or clears it if err is nil.
func (b *Board) Report(subject string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, had := b.problems[subject]
	switch {
	case err == nil && had:
		delete(b.problems, subject)
		slog.Info("problem cleared", "subject", subject)
	case err != nil && err.Error() != old:
		if b.problems == nil {
			b.problems = map[string]string{}
		}
		b.problems[subject] = err.Error()
		slog.Warn("problem", "subject", subject, "error", err)
	}
}

// Problem returns that of a subject, or "".
func (b *Board) Problem(subject string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problems[subject]
}

// Problems returns every current problem as "subject: what is wrong", sorted.
func (b *Board) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	problems := make([]string, 0, len(b.problems))
	for _, subject := range slices.Sorted(maps.Keys(b.problems)) {
		problems = append(problems, subject+": "+b.problems[subject])
	}
	return problems
}
