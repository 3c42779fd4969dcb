package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// published returns the records that a publisher would make of what a bag holds.
func published(t *testing.T, letters ...*Letter) (records []*kgo.Record) {
	s, err := spool.Open(spool.Options{FS: disk.OS, Folder: t.TempDir(), MaxSize: 1 << 30, Observer: quiet{}})
	testenv.Must(t, err)
	defer s.Close()
	bag := (&Writer{Spool: s, Metrics: metrics.New()}).NewBag()
	for _, letter := range letters {
		bag.Add(letter)
	}
	bag.Flush()
	log := s.Log(topology.DeadLetterName(letters[0].Topic))
	testenv.Must(t, errors.Join(log.Sync(), bag.Sync(t.Context())))
	for reader := log.NewReader(0); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		testenv.Must(t, err)
		for _, entry := range entries {
			r := &kgo.Record{Topic: log.Topic(), Key: bytes.Clone(entry.Key), Value: bytes.Clone(entry.Value)}
			var headers map[string]string
			testenv.Must(t, json.Unmarshal(entry.Meta, &headers))
			for name, value := range headers {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
			records = append(records, r)
		}
	}
	return records
}

type quiet struct{}

func (quiet) Synced(string, int)                 {}
func (quiet) Damaged(string, int64, bool, error) {}

func TestALetterComesBackWholeFromItsRowInParquet(t *testing.T) {
	for _, input := range []string{"a,k=1 v=1", "\xff\x00 is no text"} {
		sent := &Letter{
			Topic: "m.d.a", Key: "1", Value: []byte(input), Refusal: *Refuse(UndeclaredField, "no field %q", "w"), Stored: []string{"v"},
			Origin: record.Origin{Feed: "http", Arrival: 1234, Sender: "scope", Format: record.ValueFormat, Precision: 1000, Target: "a", Field: "w", Tags: "k=1"},
		}
		stamp := record.Stamp{Source: "s", Numbers: sequence.Range{From: 7}}
		got, gotStamp := FromRow("m.d.a", Row(published(t, sent)[0], &stamp), 0)
		if !reflect.DeepEqual(got, sent) || gotStamp != stamp || stamp.Numbers.Len() != 1 || !got.Replayable() {
			t.Errorf("%+v came back as %+v, with the stamp %+v", sent, got, gotStamp)
		}
	}
}

func TestALargeInputIsKeptInPartsAndListedOnce(t *testing.T) {
	sent := &Letter{Value: bytes.Repeat([]byte("0123456789"), record.MaxValueSize/4), Refusal: *Refuse(TooLarge, "long"), Origin: record.Origin{Format: record.JSONFormat}}
	var joined []byte
	listing := NewListing(topology.Unrouted)
	for i, r := range published(t, sent) {
		part := fromRecord("", r)
		if part.Part != i+1 || part.Replayable() {
			t.Errorf("record %d is part %d, and replayable: %t", i, part.Part, part.Replayable())
		}
		joined = append(joined, part.Value...)
		listing.Add(part, false)
	}
	if !bytes.Equal(joined, sent.Value) || len(listing.Latest) != 1 || len(listing.Latest[0].Input) != shownBytes {
		t.Errorf("%d of %d bytes were kept, and listed as %+v", len(joined), len(sent.Value), listing)
	}
}

func TestAListingCountsByReasonAndShowsTheLatest(t *testing.T) {
	listing := NewListing("dlq.m.d.a")
	for i := range 25 {
		reason := []Reason{WrongType, Syntax}[i%2]
		listing.Add(&Letter{Value: fmt.Append(nil, i), Refusal: *Refuse(reason, "line %d", i), Origin: record.Origin{Sender: "scope"}}, i < 3)
	}
	want := []Tally{{Syntax, 12, 1, "line 23"}, {WrongType, 13, 2, "line 24"}}
	if oldest := listing.Latest[0]; !slices.Equal(listing.Reasons, want) || len(listing.Latest) != shownLetters || oldest.Input != "5" || oldest.Sender != "scope" {
		t.Errorf("the listing is %+v", listing)
	}
}

func TestLettersThatFindNoRoomAreCountedUnlessTheBagInsists(t *testing.T) {
	s, err := spool.Open(spool.Options{FS: disk.OS, Folder: t.TempDir(), MaxSize: 1000, Observer: quiet{}})
	testenv.Must(t, err)
	defer s.Close()
	writer, lost := &Writer{Spool: s, Metrics: metrics.New()}, []float64{}
	for _, insist := range []bool{false, false, true} { // an empty log takes any batch
		bag := writer.NewBag()
		bag.Insist = insist
		bag.Add(&Letter{Value: make([]byte, 500), Origin: record.Origin{Feed: "f"}})
		bag.Flush()
		lost = append(lost, metrics.By(writer.Metrics.Lost, "reason")["dead_letter_no_room"])
	}
	if !slices.Equal(lost, []float64{0, 1, 1}) {
		t.Errorf("the count of lost letters went %v", lost)
	}
}
