// Package loss works out which acknowledged samples are in neither Kafka nor the cold store, and describes the loss for
// people.
package loss

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// Loss is one gap of a topic, whatever its cause.
type Loss struct {
	Topic string
	// Counter names what Numbers counts: a source's samples, a log's offsets or a partition's files. Together they name the loss for good.
	Counter string
	Numbers sequence.Range
	Extent  block.Extent
	// Samples is how many are gone, or 0 if that is not known.
	Samples uint64
	// Estimated is set if the extent's times are those of the samples on either side, which are not lost.
	Estimated bool
	what      string
}

// OfGap returns the loss that a gap of a partition records.
func OfGap(topic string, partition int32, gap *coldfile.Gap) Loss {
	l := Loss{Topic: topic, Extent: gap.Where(), Estimated: gap.Extent == nil}
	switch {
	case gap.Source != "":
		l.Counter, l.Numbers = "samples of "+gap.Source, gap.Numbers
		l.count(gap.Source, "accepted but %s not in Kafka or the cold store", "sample")
	case gap.TopicID != "":
		l.Counter, l.Numbers = "offsets of "+gap.TopicID, gap.Offsets
	default:
		l.Counter, l.Numbers = fmt.Sprintf("records from %d to %d", gap.From, gap.To), sequence.Range{To: 1}
	}
	if l.Counter = counter(topic, partition, l.Counter); gap.Source == "" {
		l.what = fmt.Sprintf("%d records expired from Kafka before they were tiered", gap.Records)
	}
	return l
}

// OfAbsence returns the loss of files that are gone.
func OfAbsence(topic string, partition int32, absence *coldindex.Absence) Loss {
	first := coldfile.Ref{Topic: topic, Partition: partition, Number: int64(absence.Numbers.From)}
	what := "the cold store lacks the file " + first.Name()
	if more := absence.Numbers.Len() - 1; more > 0 {
		what += fmt.Sprintf(" and the %d after it", more)
	}
	return Loss{Topic: topic, Counter: counter(topic, partition, "files"), Numbers: absence.Numbers, Extent: absence.Extent, what: what}
}

// OfAbsences returns the losses of a partition's files that are gone, but for those that were retired.
func OfAbsences(topic string, partition *coldindex.Partition, retired sequence.Set) (losses []Loss) {
	folder := coldfile.Ref{Topic: topic, Partition: partition.Index}.Folder()
	for _, absence := range partition.Absent {
		for _, absence.Numbers = range retired.Missing(folder, absence.Numbers) {
			losses = append(losses, OfAbsence(topic, partition.Index, &absence))
		}
	}
	return losses
}

// OfState returns the loss of updates that a topic's current state lacks.
func OfState(topic string, partition int32, source string, numbers sequence.Range, extent block.Extent) Loss {
	l := Loss{Topic: topic, Counter: counter(topic, partition, "samples of "+source), Numbers: numbers, Extent: extent}
	l.count(source, "accepted but %s not in Kafka or the saved state", "update")
	return l
}

// unsentSource starts the source of a claim that stands for what a feed never got. A time and the feed's name follow.
const unsentSource = "unsent-"

// NoteUnsent puts a claim into a topic's ledger that no sample will ever meet, so that the next audit records a gap there.
func NoteUnsent(book *ledger.Book, feed string, where block.Extent) error {
	source := fmt.Sprintf("%s%d-%s", unsentSource, where.Times.Last, feed)
	book.Adopt([]ledger.Entry{{Claim: spool.Claim{Source: source, Numbers: sequence.Range{To: 1}, Extent: where}, Acknowledged: where.Times.Last}})
	return book.Save()
}

// count says how many samples of a source are lost. The fate has a place for "is" or "are".
func (l *Loss) count(source, fate, noun string) {
	if file, isFile := strings.CutPrefix(source, archive.MissingFile); isFile {
		l.what = "the cold store was restored from a copy that lacks the file " + file + ", and perhaps some before it"
		return
	}
	if rest, unsent := strings.CutPrefix(source, unsentSource); unsent {
		_, feed, _ := strings.Cut(rest, "-")
		l.what = "the broker of the feed " + feed + " lost its session, with any messages that it was to keep for the daemon"
		return
	}
	l.Samples = l.Numbers.Len()
	if l.what = fmt.Sprintf("%s %ss were "+fate, humanize.Comma(int64(l.Samples)), noun, "are"); l.Samples == 1 {
		l.what = fmt.Sprintf("1 %s was "+fate, noun, "is")
	}
	if l.Extent.Shots.Many && l.Extent.Times.First == math.MinInt64 { // such a claim has only the numbers that could be told afterwards
		l.what = "at least " + l.what
	}
}

func counter(topic string, partition int32, name string) string {
	return fmt.Sprintf("%s/p%d/%s", topic, partition, name)
}

// InPartition returns the losses that a partition's files show.
func InPartition(topic string, partition *coldindex.Partition, retired sequence.Set) []Loss {
	losses := OfAbsences(topic, partition, retired)
	for i := range partition.Progress.Gaps {
		losses = append(losses, OfGap(topic, partition.Index, &partition.Progress.Gaps[i]))
	}
	return losses
}

func (l *Loss) String() string { return l.what + Where(&l.Extent) }

// Where describes an extent in brackets, for the end of a sentence.
func Where(extent *block.Extent) string {
	var parts []string
	if keys := extent.Keys.List; len(keys) > 0 {
		const mostNamed = 4
		parts = append(parts, fmt.Sprintf("of %.200s", strings.Join(keys[:min(len(keys), mostNamed)], ", ")))
		if len(keys) > mostNamed {
			parts = append(parts, fmt.Sprintf("and %d more", len(keys)-mostNamed))
		}
	}
	span := extent.Overall()
	if span.Set && span.First > math.MinInt64 {
		parts = append(parts, "from "+block.FormatTime(span.First))
	}
	if span.Set && span.Last < math.MaxInt64 {
		parts = append(parts, "until "+block.FormatTime(span.Last))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, " ") + ")"
}
