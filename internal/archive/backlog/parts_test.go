package backlog_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/backlog"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

var camera = &topology.Schema{Key: "k", Fields: []topology.Field{{Name: "image", Type: topology.Uint8, Shape: []int{topology.AnyLength}}}}

func imageAt(second, size int) []byte {
	image := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(second)}).Read(image)
	return image
}

func partsOf(at int, source string, number, size, partSize int) []*kgo.Record {
	b := block.New(camera, block.Series{Key: "k"})
	b.Rows, b.Times = 1, []int64{int64(at) * second}
	b.Columns[0].AppendCell(imageAt(at, size))
	stamp := record.Stamp{Source: source, Numbers: sequence.Range{From: uint64(number), To: uint64(number + 1)}}
	return slices.Collect(record.Parts([]byte("k"), b.AppendArrow(nil), stamp, partSize))
}

func resume(t *testing.T, broker *brokertest.Broker, from coldfile.Progress) *backlog.Cursor {
	cursor, err := backlog.Resume(t.Context(), broker.Cluster, &broker.Topic(topic)[0], topology.Measurement.Defaults(topic), from)
	testenv.Must(t, err)
	return cursor
}

// filmer checks each image and notes its second. It stops a scan before the image after the most.
func filmer(t *testing.T, seconds *[]int, most int) backlog.Visitor {
	return backlog.Visitor{
		Unusable: func(_ int64, letter *deadletter.Letter) error { return fmt.Errorf("unusable: %s", letter.Detail) },
		Samples: func(parts []block.Chunk) error {
			if most--; most < 0 {
				return kafka.ErrStop
			}
			at, image := int(parts[0].Time(0)/second), parts[0].Columns[0].Cell(0)
			if *seconds = append(*seconds, at); !bytes.Equal(image, imageAt(at, len(image))) {
				t.Errorf("the image of the second %d has changed", at)
			}
			return nil
		},
	}
}

func TestEachSampleInPartsIsTakenOnceWhereverScansEnd(t *testing.T) {
	testenv.Seeds(t, 20, func(t *testing.T, random *rand.Rand) {
		const sources, each = 3, 6
		var sending [sources][]*kgo.Record
		var want, got []int
		for at := range sources * each {
			source := at % sources
			attempt := func() []*kgo.Record { return partsOf(at, fmt.Sprint(source), at/sources, 2000, 300+random.IntN(900)) }
			for random.IntN(3) == 0 { // its publisher is interrupted, perhaps only after the last part
				parts := attempt()
				sending[source] = append(sending[source], parts[:1+random.IntN(len(parts))]...)
			}
			sending[source], want = append(sending[source], attempt()...), append(want, at)
		}
		broker, progress := brokertest.Start(t), coldfile.Progress{}
		broker.AddTopic(topic, 1)
		tier := func() {
			cursor := resume(t, broker, progress)
			testenv.Must(t, cursor.Scan(t.Context(), filmer(t, &got, 1+random.IntN(3))))
			progress = cursor.Progress
		}
		for slices.ContainsFunc(sending[:], func(left []*kgo.Record) bool { return len(left) > 0 }) {
			if left := &sending[random.IntN(sources)]; len(*left) > 0 {
				broker.Produce(topic, (*left)[0])
				*left = (*left)[1:]
			}
			if random.IntN(8) == 0 {
				tier()
			}
		}
		for range want {
			tier()
		}
		if slices.Sort(got); !slices.Equal(got, want) || len(progress.Gaps) > 0 || progress.Next != broker.Topic(topic)[0].End {
			t.Errorf("got the seconds %v, and ended at %+v", got, progress)
		}
	})
}

func TestAnUnfinishedSampleIsAbsentAndHoldsTheCursorUntilItIsGivenUp(t *testing.T) {
	broker := brokertest.Start(t)
	broker.AddTopic(topic, 1)
	first, unfinished := partsOf(0, "a", 0, 2000, 1000), partsOf(1, "a", 1, 2000, 1000)
	broker.Produce(topic, slices.Concat(first, unfinished[:2], partsOf(2, "b", 0, 2000, 1000))...)
	var got []int
	held := resume(t, broker, coldfile.Progress{})
	testenv.Must(t, held.Scan(t.Context(), filmer(t, &got, 9)))
	if fmt.Sprint(got) != "[0 2]" || held.Next != int64(len(first)) || held.Last.Offset != held.Next-1 {
		t.Fatalf("got the seconds %v, and ended at %d", got, held.Next)
	}
	passed := resume(t, broker, held.Progress)
	passed.GivenUp = held.Unfinished
	testenv.Must(t, passed.Scan(t.Context(), filmer(t, &got, 9)))
	broker.Produce(topic, unfinished[2:]...) // too late, and so its daemon sends it again
	broker.Produce(topic, unfinished...)
	last := resume(t, broker, passed.Progress)
	testenv.Must(t, last.Scan(t.Context(), filmer(t, &got, 9)))
	if passed.Unfinished != nil || fmt.Sprint(got) != "[0 2 1]" {
		t.Errorf("got the seconds %v", got)
	}
}

func TestOneFrameOfAFilmIsFetchedWithoutTheOthers(t *testing.T) {
	broker, index := brokertest.Start(t), backlog.NewIndex(nil)
	broker.AddTopic(topic, 1)
	for at := range 5 {
		for _, part := range partsOf(at, "a", at, 1100<<10, 500<<10) {
			broker.Produce(topic, part)
		}
	}
	for _, want := range []string{"[0 1 2 3 4]", "[3]"} {
		var got []int
		needed := func(e *block.Extent) bool { return e.Times.First == 3*second }
		testenv.Must(t, resume(t, broker, coldfile.Progress{}).ScanNeeded(t.Context(), index, needed, filmer(t, &got, 9)))
		if fmt.Sprint(got) != want {
			t.Errorf("fetched the seconds %v, want %s", got, want)
		}
	}
}
