// Package record is the form of samples in Kafka: the headers that number them,
// and the values of measurement and state records.
package record

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka"
)

// Version is the newest format of records, described in docs/formats.md. A record declares this version only if a reader of
// version 1 would misread it.
const Version = 2

// MaxValueSize leaves room for the key and the headers inside Kafka's default limit.
const MaxValueSize = 900 << 10

// Content types.
const (
	Arrow   = "application/vnd.apache.arrow.stream"
	Parquet = "application/vnd.apache.parquet"
	JSON    = "application/json"
)

// ContentTypeHeader says how to read a record's value.
const ContentTypeHeader = "content-type"

const (
	formatHeader  = "ingestd-format"
	sourceHeader  = "ingestd-source"
	seqHeader     = "ingestd-seq"
	samplesHeader = "ingestd-samples"
	coversHeader  = "ingestd-covers"
)

const longestSource = 128

var firstVersion, secondVersion = []byte("1"), []byte("2")

// ErrForeign is ReadStamp's error for a record that ingestd did not write. Its only other error is formatversion.ErrNewer.
var ErrForeign = errors.New("the record lacks ingestd's headers, so something else wrote it")

// Stamp says which samples a record holds.
type Stamp struct {
	Source  string
	Numbers sequence.Range
	// Skipped is how many numbers right before these belong to no record, because their updates were stale. Only the first
	// release, which had no ledger, skipped numbers.
	Skipped uint64
	Proof   Proof
}

// Covered is the numbers that a reader need not wait for once it has the record.
func (s Stamp) Covered() sequence.Range {
	return sequence.Range{From: s.Numbers.From - s.Skipped, To: s.Numbers.To}
}

// Headers returns the headers that every record of ingestd starts with.
func (s Stamp) Headers(contentType string) []kgo.RecordHeader {
	headers := new(HeaderBuffer).Of(s, contentType)
	if s.Skipped > 0 {
		headers = append(headers, kgo.RecordHeader{Key: coversHeader, Value: strconv.AppendUint(nil, s.Skipped, 10)})
	}
	return headers
}

// HeaderBuffer is reusable memory for a record's headers.
type HeaderBuffer [6]kgo.RecordHeader

// Of is Stamp.Headers for a stamp that skips nothing, with a result that lasts until the next call.
func (h *HeaderBuffer) Of(s Stamp, contentType string) []kgo.RecordHeader {
	h[0].Key, h[0].Value = ContentTypeHeader, append(h[0].Value[:0], contentType...)
	if h[1].Key, h[1].Value = formatHeader, firstVersion; contentType == Parquet {
		h[1].Value = secondVersion
	}
	h[2].Key, h[2].Value = sourceHeader, append(h[2].Value[:0], s.Source...)
	h[3].Key, h[3].Value = seqHeader, strconv.AppendUint(h[3].Value[:0], s.Numbers.From, 10)
	h[4].Key, h[4].Value = samplesHeader, strconv.AppendUint(h[4].Value[:0], s.Numbers.Len(), 10)
	if s.Proof == (Proof{}) {
		return h[:5]
	}
	h[5].Key, h[5].Value = proofHeader, s.appendProof(h[5].Value[:0])
	return h[:]
}

// DeclareSecondVersion marks a record that a reader of version 1 would misread.
func DeclareSecondVersion(r *kgo.Record) {
	for i := range r.Headers {
		if r.Headers[i].Key == formatHeader {
			r.Headers[i].Value = secondVersion
		}
	}
}

// Header returns the value of a record's header, or "".
func Header(r *kgo.Record, name string) string { return string(headerBytes(r, name)) }

func headerBytes(r *kgo.Record, name string) []byte {
	for _, header := range r.Headers {
		if header.Key == name {
			return header.Value
		}
	}
	return nil
}

// ReadStamp reads what Headers wrote.
func ReadStamp(r *kgo.Record) (Stamp, error) {
	number := func(name string) (uint64, error) { return strconv.ParseUint(Header(r, name), 10, 63) }
	version, versionErr := number(formatHeader)
	if versionErr == nil && version > Version {
		return Stamp{}, formatversion.Newer(fmt.Sprintf("the record at offset %d of partition %d", r.Offset, r.Partition), int(version), Version)
	}
	first, firstErr := number(seqHeader)
	samples, _ := number(samplesHeader) // only a shortcut: Decode counts them too
	skipped, _ := number(coversHeader)  // most records have none
	source := Header(r, sourceHeader)
	if firstErr != nil || source == "" || len(source) > longestSource || !utf8.ValidString(source) ||
		samples > math.MaxUint32 || skipped > first {
		return Stamp{}, ErrForeign
	}
	stamp := Stamp{Source: source, Numbers: sequence.Range{From: first, To: first + samples}, Skipped: skipped}
	if proof := headerBytes(r, proofHeader); proof != nil {
		if err := stamp.readProof(proof); err != nil {
			return Stamp{}, err
		}
	}
	return stamp, nil
}

// Place names one record of a partition, so that it can be told later whether the broker still has it.
type Place struct {
	TopicID string `json:"topic_id"`
	Offset  int64  `json:"offset"`
	Source  string `json:"source"`
	Seq     uint64 `json:"seq"`
}

// PlaceOf returns the place of a record that was produced to or fetched from a partition.
func PlaceOf(partition *kafka.Partition, r *kgo.Record) Place {
	stamp, _ := ReadStamp(r) // a foreign record is known by its offset alone
	return Place{partition.TopicID(), r.Offset, stamp.Source, stamp.Numbers.From}
}

// Holds reports whether a partition is still the log that it was up to that place. It is not if the topic was recreated or
// the broker lost its last records.
func (p Place) Holds(ctx context.Context, cluster *kafka.Cluster, partition *kafka.Partition) (bool, error) {
	if p.TopicID != partition.TopicID() || p.Offset >= partition.End {
		return false, nil
	}
	if p.Offset < partition.Start {
		return true, nil
	}
	r, err := cluster.First(ctx, partition, p.Offset)
	if err != nil {
		return false, err
	}
	compactedAway := r == nil || r.Offset != p.Offset
	return compactedAway || PlaceOf(partition, r) == p, nil
}

// AllHold reports whether each of some places, by partition, holds in a topic's partitions.
func AllHold(ctx context.Context, cluster *kafka.Cluster, partitions []kafka.Partition, places map[int32]Place) (bool, error) {
	for index, place := range places {
		if index < 0 || int(index) >= len(partitions) {
			return false, nil
		}
		if held, err := place.Holds(ctx, cluster, &partitions[index]); err != nil || !held {
			return false, err
		}
	}
	return true, nil
}
