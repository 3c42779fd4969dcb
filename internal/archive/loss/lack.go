package loss

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/block"
)

// Cause is why an answer may lack samples. The later a cause is in this list, the harder it is to mend.
type Cause int

// The causes.
const (
	// Pending samples are safe but out of reach: in a spool, or in a tier that is away. Waiting can mend that.
	Pending Cause = iota
	// Ambiguous samples are stored, but could belong to more than one shot.
	Ambiguous
	// Lost samples were acknowledged and are gone.
	Lost
	// Unreadable samples are in a file that is damaged, or of a newer format.
	Unreadable
)

// Lack is one reason that an answer may not be whole.
type Lack struct {
	Cause Cause
	// Text says what is missing, why, and what to do about it.
	Text string
	// Extent is where the samples lie.
	Extent block.Extent
}

// Lack returns a loss as the reason that a read fails.
func (l *Loss) Lack() Lack {
	return Lack{Lost, l.String() + "; once that is final, `ingestd gaps accept` lets reads pass over the gap", l.Extent}
}

// OfJournal returns the lack of a journal that could not be read to its end. The subject is what the journal holds.
func OfJournal(subject string, unread error) Lack {
	lack := Lack{Unreadable, fmt.Sprintf("%s are not all known: %v", subject, unread), block.Everything()}
	if errors.Is(unread, archive.ErrAway) {
		lack.Cause = Pending
	}
	return lack
}

// IncompleteError refuses an answer that may lack stored samples. It has at least one lack.
type IncompleteError struct {
	Topic string
	Lacks []Lack
}

// Cause returns the cause that is hardest to mend among the lacks.
func (e *IncompleteError) Cause() (worst Cause) {
	for _, lack := range e.Lacks {
		worst = max(worst, lack.Cause)
	}
	return worst
}

func (e *IncompleteError) Error() string {
	const mostNamed = 3
	lacks := slices.Clone(e.Lacks)
	slices.SortStableFunc(lacks, func(a, b Lack) int { return int(b.Cause - a.Cause) })
	var texts []string
	for _, lack := range lacks[:min(len(lacks), mostNamed)] {
		texts = append(texts, lack.Text)
	}
	if more := len(lacks) - mostNamed; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("the answer for %s would be incomplete: %s. To take what there is, give --allow-partial (allow_partial over HTTP and in Python)",
		e.Topic, strings.Join(texts, "; "))
}
