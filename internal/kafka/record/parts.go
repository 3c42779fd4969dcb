package record

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/spool"
)

// A sample that is too large for one record is sent as parts of its Arrow stream, which all have the sample's stamp.
// A publisher that is interrupted begins again with the first part.
const (
	partType = "application/octet-stream"
	// partHeader has the place of the part's first byte in the stream, and sizeHeader the size of the stream.
	partHeader, sizeHeader = "ingestd-part", "ingestd-size"
)

// PartPatience is how long tiering waits for a sample's next part. A publisher that has taken half as long sends the sample again.
const PartPatience = 10 * time.Minute

// Parts yields the records for a sample's stream, each with up to so many bytes of it.
func Parts(key, stream []byte, stamp Stamp, partSize int) iter.Seq[*kgo.Record] {
	return func(yield func(*kgo.Record) bool) {
		for at := 0; at < len(stream); at += partSize {
			r := &kgo.Record{Key: key, Value: stream[at:min(at+partSize, len(stream))], Headers: append(stamp.Headers(partType),
				kgo.RecordHeader{Key: partHeader, Value: strconv.AppendInt(nil, int64(at), 10)},
				kgo.RecordHeader{Key: sizeHeader, Value: strconv.AppendInt(nil, int64(len(stream)), 10)})}
			if DeclareSecondVersion(r); !yield(r) {
				return
			}
		}
	}
}

// IsPart reports whether a record has only a part of a sample.
func IsPart(r *kgo.Record) bool { return Header(r, partHeader) != "" }

// Assembler joins the parts of one partition's samples. Those of several sources may alternate.
type Assembler struct {
	// Room, if set, is asked before the unfinished samples take so many bytes together.
	Room func(bytes int64) error

	unfinished []*Unfinished // the earliest first
	spare      []byte
}

// Unfinished is a sample whose parts have begun.
type Unfinished struct {
	// First and Latest are the offsets of its parts so far.
	First, Latest int64
	// Before is what Add was given with its first part.
	Before *Place

	stamp  Stamp
	key    string
	size   int
	stream []byte
}

// ErrBadPart is the error for a part that no daemon can have written.
var ErrBadPart = errors.New("the record is a part of a sample, and its headers give no valid place and size")

// Add takes a part. If that completes a sample, it returns the record that the sample would have been, which lasts
// until Forget. A part is passed over if one before it is missing.
func (a *Assembler) Add(r *kgo.Record, stamp Stamp, before *Place) (whole *kgo.Record, err error) {
	at, atErr := strconv.Atoi(Header(r, partHeader))
	size, sizeErr := strconv.Atoi(Header(r, sizeHeader))
	if cmp.Or(atErr, sizeErr) != nil || at < 0 || size > spool.MaxEntrySize || at > size || len(r.Value) > size-at || stamp.Numbers.Len() != 1 {
		return nil, ErrBadPart
	}
	found := slices.IndexFunc(a.unfinished, func(u *Unfinished) bool { return u.stamp == stamp && u.size == size && u.key == string(r.Key) })
	if found < 0 && at == 0 {
		if err := a.begin(&Unfinished{First: r.Offset, Before: before, stamp: stamp, key: string(r.Key), size: size}); err != nil {
			return nil, err
		}
		found = len(a.unfinished) - 1
	}
	if found < 0 || at > len(a.unfinished[found].stream) {
		return nil, nil
	}
	u := a.unfinished[found]
	repeated := min(len(u.stream)-at, len(r.Value))
	if u.stream, u.Latest = append(u.stream, r.Value[repeated:]...), r.Offset; len(u.stream) < size {
		return nil, nil
	}
	whole = new(*r)
	whole.Value, whole.Headers = u.stream, stamp.Headers(Arrow)
	return whole, nil
}

func (a *Assembler) begin(u *Unfinished) error {
	const mostUnfinished = 64 // far more than there are daemons
	if len(a.unfinished) == mostUnfinished {
		a.unfinished = slices.Delete(a.unfinished, 0, 1)
	}
	total := int64(u.size)
	for _, other := range a.unfinished {
		total += int64(other.size)
	}
	if a.Room != nil {
		if err := a.Room(total); err != nil {
			return err
		}
	}
	u.stream, a.spare = memory.Grow(a.spare[:0], u.size), nil
	a.unfinished = append(a.unfinished, u)
	return nil
}

// Forget is for a record whose samples have been taken. It drops the parts of that sample.
func (a *Assembler) Forget(taken Stamp) {
	a.unfinished = slices.DeleteFunc(a.unfinished, func(u *Unfinished) bool {
		done := u.stamp == taken
		if done {
			a.spare = u.stream
		}
		return done
	})
}

// Unfinished returns the samples that have not been forgotten, the earliest first. The caller must not change them.
func (a *Assembler) Unfinished() []*Unfinished { return a.unfinished }
