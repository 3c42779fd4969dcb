// Package health collects what is wrong with a daemon right now.
package health

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

// The subjects that come first, since they put the next shot at risk.
const (
	Kafka = "kafka"
	Spool = "spool"
)

// Board holds at most one problem a subject, and logs each when it appears and clears.
// The zero value is ready for use.
type Board struct {
	mu       sync.Mutex
	problems map[string]problem
}

type problem struct {
	text       string
	needsKafka bool
}

// Report sets the subject's problem, or clears it if err is nil.
func (b *Board) Report(subject string, err error) { b.report(subject, err, false) }

// ReportOnKafka is Report for work that needs Kafka. The problem is hidden while Kafka is away, because it would only repeat that.
func (b *Board) ReportOnKafka(subject string, err error) { b.report(subject, err, true) }

func (b *Board) report(subject string, err error, needsKafka bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, had := b.problems[subject]
	switch {
	case err == nil && had:
		delete(b.problems, subject)
		slog.Info("problem cleared", "subject", subject)
	case err != nil && oneLine(err) != old.text:
		if b.problems == nil {
			b.problems = map[string]problem{}
		}
		b.problems[subject] = problem{oneLine(err), needsKafka}
		slog.Warn("problem", "subject", subject, "error", err)
	}
}

func oneLine(err error) string {
	lines := strings.Split(err.Error(), "\n")
	if len(lines) == 1 {
		return lines[0]
	}
	return fmt.Sprintf("%s (and %d more in the log)", lines[0], len(lines)-1)
}

// Problem returns the text of a subject's problem, or "".
func (b *Board) Problem(subject string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problems[subject].text
}

// Problems returns every current problem as "subject: what is wrong", the most urgent first.
func (b *Board) Problems() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	urgency := map[string]int{Spool: 2, Kafka: 1}
	subjects := slices.SortedFunc(maps.Keys(b.problems), func(one, other string) int {
		return cmp.Or(urgency[other]-urgency[one], cmp.Compare(one, other))
	})
	_, kafkaAway := b.problems[Kafka]
	problems := make([]string, 0, len(subjects))
	for _, subject := range subjects {
		if p := b.problems[subject]; !kafkaAway || !p.needsKafka {
			problems = append(problems, subject+": "+p.text)
		}
	}
	return problems
}
